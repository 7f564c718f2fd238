verifyop_library(core_support SOURCES checks.cc DEPS verifyop_diagnose verifyop_onednn)
