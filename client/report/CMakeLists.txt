find_package(nlohmann_json CONFIG REQUIRED GLOBAL)

verifyop_library(case_report
  SOURCES drawing.cc heat_map.cc html.cc outcome.cc
  DEPS verifyop_base verifyop_client nlohmann_json::nlohmann_json)
