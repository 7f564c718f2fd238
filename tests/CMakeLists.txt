find_package(GTest CONFIG REQUIRED)

# Test code is not hot, and compiles in half the time unoptimised.
add_compile_options(-O0)

# verifyop_test(NAME SOURCES ... DEPS ...) makes the GoogleTest program NAME_test.
function(verifyop_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name}_test ${arg_SOURCES})
  target_compile_options(${name}_test PRIVATE ${VERIFYOP_WARNINGS})
  target_link_libraries(${name}_test PRIVATE ${arg_DEPS} GTest::gmock GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

add_subdirectory(tensor)
if(VERIFYOP_BUILD_SERVER)
  add_subdirectory(support)
  add_subdirectory(core_support)
  add_subdirectory(client)
  add_subdirectory(differential)
  add_subdirectory(end_to_end)
  add_subdirectory(engines)
  add_subdirectory(kernels)
  add_subdirectory(server)
  add_subdirectory(deploy)
  add_subdirectory(fuzz)
  add_subdirectory(soak)
  add_subdirectory(bench)
endif()
