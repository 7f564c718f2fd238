verifyop_test(gpu_engine
  SOURCES emulated_device.cc gpu_engine_test.cc gpu_operators_test.cc
  DEPS verifyop_core_support verifyop_gpu_engine verifyop_sweep)
if(TARGET verifyop_cuda)
  target_sources(gpu_engine_test PRIVATE cuda_test.cc)
  target_link_libraries(gpu_engine_test PRIVATE verifyop_cuda)
endif()
