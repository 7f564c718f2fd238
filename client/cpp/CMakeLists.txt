include(${PROJECT_SOURCE_DIR}/cmake/ClientLibrary.cmake)

if(gRPC_FOUND)
  verifyop_client_library(client grpc)
else()
  verifyop_client_library(client http)
endif()
add_library(verifyop::client ALIAS verifyop_client)
