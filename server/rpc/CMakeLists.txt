find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
verifyop_library(rpc
  SOURCES call.cc checker.cc enum_values.cc from_proto.cc grpc_call.cc server.cc service.cc
          sweep_handler.cc sweep_proto.cc to_proto.cc tokens.cc verifier_handlers.cc wire.cc
  DEPS verifyop_admission verifyop_catalog verifyop_check_pipeline verifyop_gpu verifyop_log
       verifyop_metrics verifyop_proto verifyop_store verifyop_sweep gRPC::grpc++_reflection
       OpenMP::OpenMP_CXX OpenSSL::Crypto)
set_target_properties(verifyop_rpc PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
