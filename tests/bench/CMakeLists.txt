# The C client is compiled in, because its shared library has its own copy of the protos.
add_executable(time_checks time_checks.cc $<TARGET_OBJECTS:verifyop_c>)
target_include_directories(time_checks PRIVATE ${PROJECT_SOURCE_DIR}/client/c/include)
target_compile_options(time_checks PRIVATE ${VERIFYOP_WARNINGS})
target_link_libraries(time_checks PRIVATE verifyop_cases verifyop_client verifyop_proto)
