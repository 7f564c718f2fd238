find_package(Python3 REQUIRED COMPONENTS Interpreter)
cmake_path(GET Python3_EXECUTABLE PARENT_PATH tool_directory)

# A test whose tool is missing is reported as skipped, and fails if CI is set.
add_test(NAME deploy
  COMMAND Python3::Interpreter -m pytest -q -ra -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(deploy PROPERTIES
  ENVIRONMENT VERIFYOP_FAKE_GPU=$<TARGET_FILE:verifyop_fake_gpu>
  ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${tool_directory};PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
