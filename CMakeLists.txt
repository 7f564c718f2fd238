cmake_minimum_required(VERSION 3.24)
project(verifyop VERSION 0.1.0 LANGUAGES C CXX)

option(VERIFYOP_BUILD_SERVER "Build the server, which needs oneDNN" ON)
option(VERIFYOP_BUILD_TESTS "Build the tests" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Targets.cmake)

add_subdirectory(base)
add_subdirectory(tensor)
add_subdirectory(proto)
add_subdirectory(client)
if(VERIFYOP_BUILD_SERVER)
  add_subdirectory(engines)
  add_subdirectory(server)
endif()
if(VERIFYOP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
