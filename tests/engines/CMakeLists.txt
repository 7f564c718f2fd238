verifyop_test(engines
  SOURCES
    block_formats_test.cc
    buffers_test.cc
    chunks_test.cc
    copy_test.cc
    primitives_test.cc
    program_part_test.cc
    conv_matmul_test.cc
    fast_paths_test.cc
    slices_test.cc
    special_functions_test.cc
  DEPS verifyop_core_support)

add_subdirectory(cudnn)
