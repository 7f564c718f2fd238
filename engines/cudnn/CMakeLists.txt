verifyop_library(gpu_mappings
  SOURCES
    mappings/conv.cc
    mappings/elementwise.cc
    mappings/mapping.cc
    mappings/matmul.cc
    mappings/normalize.cc
    mappings/pool.cc
    mappings/reduce.cc
    mappings/running_sum.cc
    mappings/softmax.cc
  DEPS verifyop_ops)

verifyop_library(gpu_engine
  SOURCES engine.cc resident_tensors.cc
  DEPS verifyop_gpu_mappings verifyop_program)
set_target_properties(verifyop_gpu_engine PROPERTIES EXCLUDE_FROM_ALL ON)

option(VERIFYOP_BUILD_CUDNN "Build the GPU module, which needs CUDA, cuDNN and cudnn-frontend" OFF)
if(VERIFYOP_BUILD_CUDNN)
  add_subdirectory(module)
endif()
