verifyop_library(diagnose SOURCES check.cc DEPS verifyop_verify)
