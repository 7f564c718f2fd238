# Builds the C++ client on either transport.

include(${CMAKE_CURRENT_LIST_DIR}/GenerateMessages.cmake)

set(VERIFYOP_HTTP_INCLUDE_DIRS "" CACHE STRING
    "The directories that hold httplib.h and nlohmann/json.hpp. If empty, CMake downloads both.")

# Sets `out` to the include directories of cpp-httplib and nlohmann/json, which are header-only.
function(_verifyop_download_http_headers out)
  include(FetchContent)
  # SOURCE_SUBDIR has no CMakeLists.txt, so their targets stay out of the enclosing project.
  FetchContent_Declare(verifyop_httplib SOURCE_SUBDIR headers-only
    URL https://github.com/yhirose/cpp-httplib/archive/refs/tags/v0.43.2.tar.gz
    URL_HASH SHA256=c2aba52598df7b2169a0510497fdd95c843421040b0997db82fefa22f9d50a5b)
  FetchContent_Declare(verifyop_json SOURCE_SUBDIR headers-only
    URL https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    URL_HASH SHA256=4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
  FetchContent_MakeAvailable(verifyop_httplib verifyop_json)
  set(${out} ${verifyop_httplib_SOURCE_DIR} ${verifyop_json_SOURCE_DIR}/include PARENT_SCOPE)
endfunction()

function(_verifyop_add_http_transport target)
  set(directory ${PROJECT_SOURCE_DIR}/client/cpp/http)
  if(NOT VERIFYOP_HTTP_INCLUDE_DIRS)
    _verifyop_download_http_headers(VERIFYOP_HTTP_INCLUDE_DIRS)
  endif()
  target_sources(${target} PRIVATE ${directory}/proto_json.cc ${directory}/transport.cc)
  target_include_directories(${target} SYSTEM PRIVATE ${VERIFYOP_HTTP_INCLUDE_DIRS})
  # The namespace is renamed because a runtime, such as llama.cpp, may link another version.
  target_compile_definitions(${target} PRIVATE httplib=verifyop_httplib CPPHTTPLIB_EXPECT_100_THRESHOLD=0)
  find_package(Threads REQUIRED GLOBAL)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  find_package(OpenSSL 3 QUIET GLOBAL COMPONENTS SSL)
  if(OpenSSL_FOUND)
    target_link_libraries(${target} PRIVATE OpenSSL::SSL)
    target_compile_definitions(${target} PRIVATE
      CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES)
  else()
    message(STATUS "verifyop: OpenSSL 3 was not found, so the clients have no TLS")
  endif()
endfunction()

# verifyop_client_library(NAME TRANSPORT) makes the static library verifyop_NAME. TRANSPORT is grpc or http.
function(verifyop_client_library name transport)
  set(CMAKE_CXX_STANDARD ${VERIFYOP_CLIENT_CXX_STANDARD})
  set(directory ${PROJECT_SOURCE_DIR}/client/cpp)
  set(sources client.cc connection.cc describe.cc describe_sweep.cc endpoint.cc enum_values.cc
              reply.cc request.cc result_json.cc save.cc sweep.cc)
  list(TRANSFORM sources PREPEND ${directory}/)
  verifyop_library(${name} SOURCES ${sources} DEPS verifyop_recorder)
  set(target verifyop_${name})
  set(generated_directory ${CMAKE_CURRENT_BINARY_DIR}/${name}_generated)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${directory}/include>)
  target_include_directories(${target} SYSTEM PRIVATE ${generated_directory})
  if(transport STREQUAL "grpc")
    verifyop_generate_messages(${generated_directory})
    target_sources(${target} PRIVATE ${directory}/grpc_transport.cc)
    target_link_libraries(${target} PRIVATE verifyop_proto)
  else()
    verifyop_generate_messages(${generated_directory} PLAIN)
    _verifyop_add_http_transport(${target})
  endif()
endfunction()
