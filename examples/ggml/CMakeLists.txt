cmake_minimum_required(VERSION 3.24)
project(record_ggml CXX)

find_package(verifyop REQUIRED COMPONENTS recorder)
find_package(ggml 1 REQUIRED)

add_library(graph_recorder STATIC graph_recorder.cc node_op.cc)
target_link_libraries(graph_recorder PUBLIC verifyop::recorder ggml::ggml ggml::ggml-base)

add_executable(record_ggml main.cc)
target_link_libraries(record_ggml PRIVATE graph_recorder)

find_package(llama)
if(llama_FOUND)
  add_executable(record_llama record_llama.cc)
  target_link_libraries(record_llama PRIVATE graph_recorder llama)
endif()
