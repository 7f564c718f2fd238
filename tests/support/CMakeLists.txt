find_package(CURL REQUIRED)
verifyop_library(test_support
  SOURCES process.cc test_server.cc
  DEPS verifyop_subprocess)
target_link_libraries(verifyop_test_support PRIVATE CURL::libcurl)
target_compile_definitions(verifyop_test_support
  PRIVATE VERIFYOP_SERVER_PATH="$<TARGET_FILE:verifyop-server>")
add_dependencies(verifyop_test_support verifyop-server)

add_library(verifyop_fake_gpu MODULE fake_gpu.cc)
target_link_libraries(verifyop_fake_gpu PRIVATE verifyop_ops)
