verifyop_library(search
  SOURCES fault_isolation.cc fault_report.cc graph_units.cc model_search.cc
          search.cc submodel_judge.cc submodel_runner.cc
  DEPS verifyop_model verifyop_sweep_command)
