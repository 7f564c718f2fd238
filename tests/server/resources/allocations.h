// Counts the program's allocations, by replacing operator new.

#ifndef VERIFYOP_TESTS_SERVER_RESOURCES_ALLOCATIONS_H_
#define VERIFYOP_TESTS_SERVER_RESOURCES_ALLOCATIONS_H_

#include <cstdint>

namespace verifyop::core {

// Measures from its construction on. Only one may exist at a time.
class AllocationMeter {
 public:
  AllocationMeter();

  int64_t GetAllocationCount() const;
  // Returns the peak of the heap plus that of the large tensor buffers.
  int64_t GetPeakBytes() const;

 private:
  int64_t initial_count_;
  int64_t initial_bytes_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_SERVER_RESOURCES_ALLOCATIONS_H_
