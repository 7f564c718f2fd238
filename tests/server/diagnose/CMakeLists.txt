verifyop_test(diagnose
  SOURCES false_findings_test.cc findings_test.cc formula_findings_test.cc integer_findings_test.cc
  DEPS verifyop_core_support)
