verifyop_library(gpu
  SOURCES gpu.cc
  DEPS verifyop_log verifyop_base verifyop_engines ${CMAKE_DL_LIBS})
