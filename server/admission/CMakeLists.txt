# Free of gRPC and absl::Mutex, so that ThreadSanitizer can check it.
find_package(Threads REQUIRED)
verifyop_library(admission
  SOURCES admission.cc budget.cc watchdog.cc worker_pool.cc
  DEPS verifyop_base Threads::Threads)
