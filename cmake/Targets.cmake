# Settings and helpers that every directory's target shares.

set(CMAKE_CXX_STANDARD 23)
# For the libraries that are compiled into device tests, where the NDK or Xcode sets the standard.
set(VERIFYOP_CLIENT_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Parsing and instantiating Abseil, gRPC and the standard library takes longer than compiling a
# typical source file, so a target's files are compiled together. Their file-local names must differ.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
# The few loops that gain from -O3 ask for vectorisation themselves.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(VERIFYOP_WARNINGS -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

# The loader searches the libraries in link order for each symbol, and Abseil alone is 80 of them.
# A program that links libstdc++ first starts a few milliseconds sooner.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(VERIFYOP_LOAD_FIRST stdc++)
endif()

# verifyop_library(NAME SOURCES ... DEPS ...) makes the static library verifyop_NAME.
function(verifyop_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_library(verifyop_${name} STATIC ${arg_SOURCES})
  target_include_directories(verifyop_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(verifyop_${name} PRIVATE ${VERIFYOP_WARNINGS})
  target_link_libraries(verifyop_${name} PUBLIC ${arg_DEPS})
endfunction()
