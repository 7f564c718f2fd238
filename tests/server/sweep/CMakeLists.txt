verifyop_test(sweep SOURCES sweep_test.cc DEPS verifyop_core_support verifyop_sweep)
