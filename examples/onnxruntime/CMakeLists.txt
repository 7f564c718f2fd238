cmake_minimum_required(VERSION 3.24)
project(check_onnxruntime C)

find_package(verifyop REQUIRED COMPONENTS c)
find_path(ORT_HEADERS onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

add_executable(check_onnxruntime check_onnxruntime.c)
target_include_directories(check_onnxruntime SYSTEM PRIVATE ${ORT_HEADERS})
target_link_libraries(check_onnxruntime PRIVATE verifyop::c ${ORT_LIBRARY})
