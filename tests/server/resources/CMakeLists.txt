# A separate program, because it replaces operator new.
verifyop_test(resources
  SOURCES allocations.cc extreme_requests.cc resources_test.cc
  DEPS verifyop_core_support)
