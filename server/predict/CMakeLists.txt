verifyop_library(predict
  SOURCES contributions.cc f32_selection.cc mixed_simulator.cc node_inspection.cc predict.cc step_ranges.cc
  DEPS verifyop_verify)
