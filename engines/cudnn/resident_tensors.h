// Keeps the results of a program's steps on the GPU, so that later steps need not upload them.

#ifndef VERIFYOP_ENGINES_CUDNN_RESIDENT_TENSORS_H_
#define VERIFYOP_ENGINES_CUDNN_RESIDENT_TENSORS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "engines/cudnn/device.h"

namespace verifyop::core {

// Thread-safe. It must be owned by a shared_ptr.
class ResidentTensors : public std::enable_shared_from_this<ResidentTensors> {
 public:
  explicit ResidentTensors(int64_t max_bytes) : free_bytes_(max_bytes) {}

  // Returns `tensor`, which is a download of `array`. If the limit allows, `array` is kept for as
  // long as the result or a copy of it exists.
  Tensor Keep(const Tensor& tensor, DeviceArray array);
  std::optional<DeviceArray> Find(const Tensor& tensor);

 private:
  std::mutex mutex_;
  std::map<const void*, DeviceArray> arrays_;  // By the address of the host's copy.
  int64_t free_bytes_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_RESIDENT_TENSORS_H_
