add_executable(soak soak.cc)
target_compile_options(soak PRIVATE ${VERIFYOP_WARNINGS})
target_link_libraries(soak PRIVATE verifyop_client verifyop_test_support)
