find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)
verifyop_library(metrics
  SOURCES labels.cc metrics.cc
  DEPS verifyop_base verifyop_report prometheus-cpp::pull)
target_compile_definitions(verifyop_metrics PRIVATE VERIFYOP_VERSION="${PROJECT_VERSION}")
