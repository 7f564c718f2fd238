verifyop_library(judge
  SOURCES
    allowance_check.cc
    diff.cc
    expectation.cc
    judge.cc
    picture.cc
    reference.cc
    residual.cc
    simulated_output.cc
    source_comparison.cc
    systematic_error.cc
    ties.cc
    verdict_rules.cc
    whole_tensor_check.cc
  DEPS verifyop_program)
