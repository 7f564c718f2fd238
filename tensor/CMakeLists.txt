add_library(verifyop_tensor INTERFACE)
target_include_directories(verifyop_tensor INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(verifyop_tensor INTERFACE cxx_std_17)
