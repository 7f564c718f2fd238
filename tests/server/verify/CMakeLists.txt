verifyop_test(verify
  SOURCES
    allowance_test.cc
    approximation_test.cc
    conversion_test.cc
    correct_kernel_test.cc
    upstream_bug_reports_test.cc
    parts_test.cc
    precision_advice_test.cc
    references_test.cc
    streaming_test.cc
    stretch_test.cc
    verdict_test.cc
    whole_tensor_test.cc
  DEPS verifyop_core_support)
