verifyop_library(program
  SOURCES
    approximations.cc
    audit.cc
    integers.cc
    program.cc
    recurrence.cc
    row_tiles.cc
    run.cc
    simulated_formulas.cc
    simulated_kernels.cc
    simulated_recurrence.cc
    simulation.cc
    slices.cc
    streaming.cc
    tiles.cc
  DEPS verifyop_ops)
