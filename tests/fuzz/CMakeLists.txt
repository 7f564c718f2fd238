verifyop_library(fuzzing
  SOURCES harness.cc mutator.cc stretches.cc sweep_fuzzing.cc
  DEPS verifyop_onednn verifyop_rpc)

verifyop_test(seeded_fuzz SOURCES seeded_fuzz_test.cc DEPS verifyop_fuzzing)
# Threads only slow down requests this small.
set_tests_properties(seeded_fuzz PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)

option(VERIFYOP_LIBFUZZER "Link request_fuzzer, which needs Clang" OFF)
verifyop_library(fuzzer_entry SOURCES request_fuzzer.cc DEPS verifyop_fuzzing)
if(VERIFYOP_LIBFUZZER)
  add_executable(request_fuzzer $<TARGET_OBJECTS:verifyop_fuzzer_entry>)
  target_link_libraries(request_fuzzer PRIVATE verifyop_fuzzing -fsanitize=fuzzer)
endif()
