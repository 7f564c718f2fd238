# Sets gRPC_FOUND. If it is true, provides gRPC::grpc++, protobuf::libprotobuf, and the code
# generators for this host: VERIFYOP_PROTOC and VERIFYOP_GRPC_PLUGIN.

option(VERIFYOP_USE_HTTP "Build the client libraries on HTTP, even if gRPC is installed" OFF)

if(VERIFYOP_BUILD_SERVER OR VERIFYOP_BUILD_CLI)
  if(VERIFYOP_USE_HTTP)
    message(FATAL_ERROR "The server and the command need gRPC, so VERIFYOP_USE_HTTP needs "
                        "VERIFYOP_BUILD_SERVER=OFF and VERIFYOP_BUILD_CLI=OFF")
  endif()
  find_package(gRPC 1.51 CONFIG REQUIRED GLOBAL)
elseif(VERIFYOP_USE_HTTP)
  set(gRPC_FOUND FALSE)
else()
  find_package(gRPC 1.51 CONFIG QUIET GLOBAL)
endif()
if(NOT gRPC_FOUND)
  message(STATUS "verifyop: the clients use HTTP, by default at 127.0.0.1:50080")
  return()
endif()

if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf REQUIRED GLOBAL)
endif()
if(CMAKE_CROSSCOMPILING)
  # These must have the same versions as the target's libraries.
  find_program(VERIFYOP_PROTOC protoc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  find_program(VERIFYOP_GRPC_PLUGIN grpc_cpp_plugin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
else()
  set(VERIFYOP_PROTOC $<TARGET_FILE:protobuf::protoc>)
  set(VERIFYOP_GRPC_PLUGIN $<TARGET_FILE:gRPC::grpc_cpp_plugin>)
endif()
