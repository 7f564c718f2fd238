# The toolchain of the server and the command: CMake 4.4, and GCC 16 or Clang 22 (macOS, sanitizers).

cmake_minimum_required(VERSION 4.4)

if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
   AND NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR
    "The server and the command need GCC 16 or Clang 22; found ${CMAKE_CXX_COMPILER_ID} "
    "${CMAKE_CXX_COMPILER_VERSION}. ./dev installs a compiler. -DVERIFYOP_BUILD_SERVER=OFF builds "
    "only the client libraries, which need C++20.")
endif()
