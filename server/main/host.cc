#include "server/main/host.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "engines/buffers.h"
#include "server/admission/admission.h"

#ifdef VERIFYOP_TCMALLOC
#include <gperftools/malloc_extension.h>
#endif

namespace verifyop::server {
namespace {

size_t GetTcmallocProperty([[maybe_unused]] const char* name) {
  size_t value = 0;
#ifdef VERIFYOP_TCMALLOC
  MallocExtension::instance()->GetNumericProperty(name, &value);
#endif
  return value;
}

}  // namespace

int64_t GetUsableMemoryBytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

int GetUsableCoreCount() {
  int64_t cores = omp_get_max_threads();
  if (int64_t quota = 0, period = 0; std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(cores);
}

int64_t GetResidentMemoryBytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

int64_t GetAllocatedMemoryBytes() {
  return static_cast<int64_t>(core::GetUsedBufferBytes() +
                              GetTcmallocProperty("generic.current_allocated_bytes"));
}

int64_t GetCachedMemoryBytes() {
  size_t bytes = core::GetCachedBufferBytes();
  for (const char* name :
       {"tcmalloc.pageheap_free_bytes", "tcmalloc.central_cache_free_bytes",
        "tcmalloc.transfer_cache_free_bytes", "tcmalloc.thread_cache_free_bytes"})
    bytes += GetTcmallocProperty(name);
  return static_cast<int64_t>(bytes);
}

void TuneProcess(int64_t max_memory) {
  // The lanes share the cores, so LLVM's idle OpenMP threads must not spin for
  // their usual 200 ms.
  setenv("KMP_BLOCKTIME", "0", /*overwrite=*/0);
  // Faulting in new pages takes longer than receiving a tensor, so freed memory is retained:
  // `retained_bytes` in large buffers, and the same amount in the allocator.
  const auto retained_bytes = static_cast<size_t>(std::min(max_memory / 16, 512 * kMiB));
  core::SetBufferCacheLimit(retained_bytes);
#ifdef VERIFYOP_TCMALLOC
  MallocExtension* allocator = MallocExtension::instance();
  allocator->SetMemoryReleaseRate(0);
  std::thread([allocator, retained_bytes] {
    while (true) {
      std::this_thread::sleep_for(std::chrono::milliseconds(250));
      const size_t free_bytes = GetTcmallocProperty("tcmalloc.pageheap_free_bytes");
      if (free_bytes > retained_bytes) allocator->ReleaseToSystem(free_bytes - retained_bytes);
    }
  }).detach();
#endif
}

}  // namespace verifyop::server
