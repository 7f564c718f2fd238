verifyop_test(admission SOURCES admission_test.cc DEPS verifyop_admission)
