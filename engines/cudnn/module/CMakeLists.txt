# FindCUDAToolkit insists on nvcc, which nothing here needs.
set(roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
set(wheels)
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  file(GLOB targets ${prefix}/targets/*)
  file(GLOB site_packages ${prefix}/lib/python3*/site-packages)
  list(PREPEND roots ${targets})
  list(APPEND wheels ${site_packages})
endforeach()

set(headers)
foreach(header cuda_runtime_api cublas_v2 cudnn cudnn_frontend nvrtc)
  find_path(VERIFYOP_${header}_DIR ${header}.h HINTS ${roots} ${wheels} PATH_SUFFIXES include REQUIRED)
  list(APPEND headers ${VERIFYOP_${header}_DIR})
endforeach()
set(libraries)
foreach(library cudart cublas cudnn nvrtc)
  find_library(VERIFYOP_${library}_LIBRARY ${library} HINTS ${roots} PATH_SUFFIXES lib lib64 REQUIRED)
  list(APPEND libraries ${VERIFYOP_${library}_LIBRARY})
endforeach()

verifyop_library(cuda
  SOURCES conv_plan.cc cuda_device.cc cuda_stream.cc kernel_library.cc staging.cc
  DEPS verifyop_gpu_engine ${libraries})
target_include_directories(verifyop_cuda SYSTEM PUBLIC ${headers})
target_compile_definitions(verifyop_cuda PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)

add_library(verifyop_cudnn MODULE module.cc)
target_link_libraries(verifyop_cudnn PRIVATE verifyop_cuda)
target_link_options(verifyop_cudnn PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
