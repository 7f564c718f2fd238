verifyop_library(sweep_command
  SOURCES command_backend.cc process.cc sweep.cc sweep_gate.cc
  DEPS verifyop_reports verifyop_subprocess)
