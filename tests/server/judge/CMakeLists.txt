verifyop_test(judge SOURCES ties_test.cc verdict_rules_test.cc DEPS verifyop_core_support)
