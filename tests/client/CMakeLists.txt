verifyop_test(client
  SOURCES client_test.cc garbled_files_test.cc path_pattern_index_test.cc
          recorder_test.cc subgraph_test.cc sweep_test.cc text_dump_test.cc text_formats_test.cc
  DEPS verifyop_cases verifyop_client verifyop_reports verifyop_test_support)
verifyop_test(model_formats SOURCES model_formats_test.cc DEPS verifyop_graph verifyop_test_support)

add_executable(c_api_test c_api_test.c)
target_compile_options(c_api_test PRIVATE -Wall -Wextra -Wpedantic)
target_link_libraries(c_api_test PRIVATE verifyop_c)

# The clients as a build without gRPC has them.
find_path(VERIFYOP_JSON_HEADERS nlohmann/json.hpp REQUIRED)
set(VERIFYOP_HTTP_INCLUDE_DIRS ${VERIFYOP_HTTPLIB_HEADERS} ${VERIFYOP_JSON_HEADERS})
verifyop_client_library(http_client http)
get_target_property(c_sources verifyop_c SOURCES)
list(TRANSFORM c_sources PREPEND ${PROJECT_SOURCE_DIR}/client/c/)
verifyop_library(http_c SOURCES ${c_sources} DEPS verifyop_http_client)
target_include_directories(verifyop_http_c PUBLIC ${PROJECT_SOURCE_DIR}/client/c/include)
add_executable(c_api_test_http c_api_test.c)
target_link_libraries(c_api_test_http PRIVATE verifyop_http_c)

foreach(program connection_probe print_results)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE verifyop_client)
  add_executable(${program}_http ${program}.cc)
  target_link_libraries(${program}_http PRIVATE verifyop_http_client)
endforeach()
add_executable(connection_probe_c connection_probe.c)
target_link_libraries(connection_probe_c PRIVATE verifyop_c)

# The command and the Python package are tested with files that NumPy, onnx and safetensors write.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(schema ${PROJECT_SOURCE_DIR}/client/python/verifyop/schema.binpb)
file(GLOB protos ${PROJECT_SOURCE_DIR}/proto/verifyop/v1/*.proto)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${VERIFYOP_PROTOC} --include_imports --descriptor_set_out=${schema} verifyop/v1/sweep.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto)
add_custom_target(python_schema ALL DEPENDS ${schema})
add_test(NAME client_python
  COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
set_tests_properties(client_python PROPERTIES ENVIRONMENT
  "VERIFYOP_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/client/python")

# The examples that need nothing else. The recorder's is held to what an embedded toolchain offers.
add_executable(gtest_example ${PROJECT_SOURCE_DIR}/examples/gtest/conv_transpose_test.cc)
target_link_libraries(gtest_example PRIVATE verifyop_client GTest::gmock_main)
add_executable(recorder_example ${PROJECT_SOURCE_DIR}/examples/recorder/record.cc)
target_compile_options(recorder_example PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(recorder_example PRIVATE verifyop_recorder)
foreach(example gtest_example recorder_example)
  set_target_properties(${example} PROPERTIES CXX_STANDARD 17)
  target_compile_options(${example} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
endforeach()
