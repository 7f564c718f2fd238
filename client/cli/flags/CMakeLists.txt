verifyop_library(flags
  SOURCES check_flags.cc command_line.cc model_flags.cc shared_flags.cc simulate_flags.cc
          sweep_flags.cc
  DEPS verifyop_check verifyop_model verifyop_model_sweep verifyop_predict_command verifyop_search
       verifyop_sweep_command)
target_link_libraries(verifyop_flags PRIVATE CLI11::CLI11)
target_compile_definitions(verifyop_flags PRIVATE VERIFYOP_VERSION="${PROJECT_VERSION}")
# CLI11 runs once, is slow to parse, and takes twice as long to compile when optimised.
target_compile_options(verifyop_flags PRIVATE -O0)
