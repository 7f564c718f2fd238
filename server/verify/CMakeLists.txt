verifyop_library(verify
  SOURCES
    device_outputs.cc
    lower_nodes.cc
    lower_request.cc
    output_reference.cc
    parameters.cc
    parts.cc
    references.cc
    request.cc
    resources.cc
    verify.cc
  DEPS verifyop_dialects verifyop_judge verifyop_report)
