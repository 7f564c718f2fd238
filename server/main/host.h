// The memory and CPU resources that the host or container makes available to this process.

#ifndef VERIFYOP_SERVER_MAIN_HOST_H_
#define VERIFYOP_SERVER_MAIN_HOST_H_

#include <cstdint>

namespace verifyop::server {

int64_t GetUsableMemoryBytes();
int GetUsableCoreCount();

// Returns the resident set size of this process, or 0 where it is unknown.
int64_t GetResidentMemoryBytes();

// Return the bytes that the process has allocated and not freed, and the freed bytes that it keeps
// for reuse. Without tcmalloc, both count only large tensor buffers.
int64_t GetAllocatedMemoryBytes();
int64_t GetCachedMemoryBytes();

// Sets up the allocator and OpenMP for a server. Call it before any thread starts; it may start
// one.
void TuneProcess(int64_t max_memory);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_HOST_H_
