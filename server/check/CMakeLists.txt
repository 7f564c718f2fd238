verifyop_library(check_pipeline SOURCES check.cc conversion.cc DEPS verifyop_diagnose verifyop_verify)
