find_package(nlohmann_json CONFIG REQUIRED)
verifyop_library(log
  SOURCES log.cc
  DEPS absl::log_globals absl::log_initialize absl::log_sink_registry absl::time)
target_link_libraries(verifyop_log PRIVATE nlohmann_json::nlohmann_json)
