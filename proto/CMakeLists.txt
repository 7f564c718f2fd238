set(CMAKE_CXX_STANDARD ${VERIFYOP_CLIENT_CXX_STANDARD})

set(protos verifyop/v1/op verifyop/v1/result verifyop/v1/sweep verifyop/v1/verifier)
list(TRANSFORM protos APPEND .proto OUTPUT_VARIABLE proto_files)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE message_sources)
list(TRANSFORM protos APPEND .pb.h OUTPUT_VARIABLE headers)
set(sources ${message_sources} verifyop/v1/sweep.grpc.pb.cc verifyop/v1/verifier.grpc.pb.cc)
list(APPEND headers verifyop/v1/sweep.grpc.pb.h verifyop/v1/verifier.grpc.pb.h)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${VERIFYOP_PROTOC} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${proto_files}
  COMMAND ${VERIFYOP_PROTOC} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=${VERIFYOP_GRPC_PLUGIN} verifyop/v1/sweep.proto
          verifyop/v1/verifier.proto
  DEPENDS ${proto_files}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(verifyop_proto STATIC ${sources})
# protoc gives the file-local variables of each message file the same names.
set_source_files_properties(${message_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(verifyop_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(verifyop_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
# Packaged Abseil is a release build, and code that includes it does not link without this.
target_compile_definitions(verifyop_proto PUBLIC NDEBUG)
