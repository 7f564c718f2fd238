find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)

verifyop_library(engines
  SOURCES arithmetic.cc blocks.cc buffers.cc cancellation.cc tensor.cc widen.cc
  DEPS verifyop_base verifyop_tensor absl::fixed_array absl::no_destructor OpenMP::OpenMP_CXX)
# Nothing reads errno or floating-point traps, and keeping them stops vectorisation.
# Contraction is off so that the definitions give the same bits on every processor.
target_compile_options(verifyop_engines PUBLIC -fno-math-errno -fno-trapping-math -ffp-contract=off)

add_subdirectory(ops)
add_subdirectory(program)
add_subdirectory(onednn)
add_subdirectory(cudnn)
