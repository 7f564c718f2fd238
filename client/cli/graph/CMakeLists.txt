find_package(ONNX CONFIG REQUIRED)

verifyop_library(graph
  SOURCES graph.cc model_file.cc onnx_branches.cc onnx_control_flow.cc onnx_expose.cc
          onnx_functions.cc onnx_node_writer.cc onnx_reader.cc onnx_submodel.cc onnx_weights.cc
          subgraph.cc
  DEPS verifyop_client verifyop_tensor_files)
target_link_libraries(verifyop_graph PRIVATE ONNX::onnx protobuf::libprotobuf)
target_sources(verifyop_graph PRIVATE named_arguments.cc tensor_values.cc weight_files.cc)

# The code that is generated from the schemas goes with the API's, which the linters skip.
find_package(flatbuffers CONFIG REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/proto)
add_custom_command(
  OUTPUT ${generated}/tflite_generated.h ${generated}/tflite_bfbs_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --gen-object-api --bfbs-gen-embed --no-warnings
          -o ${generated} tflite.fbs
  DEPENDS tflite.fbs
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(
  OUTPUT ${generated}/coreml.pb.cc ${generated}/coreml.pb.h
  COMMAND ${VERIFYOP_PROTOC} --cpp_out=${generated} coreml.proto
  DEPENDS coreml.proto ${VERIFYOP_PROTO_TOOLS}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_library(verifyop_model_schemas STATIC ${generated}/coreml.pb.cc ${generated}/tflite_generated.h)
set_target_properties(verifyop_model_schemas PROPERTIES UNITY_BUILD OFF)
target_link_libraries(verifyop_model_schemas PUBLIC flatbuffers::flatbuffers verifyop_proto)
target_link_libraries(verifyop_graph PRIVATE verifyop_model_schemas)

# Each schema's header is parsed once.
get_target_property(common_sources verifyop_graph SOURCES)
set(coreml_sources coreml_package.cc coreml_reader.cc)
set(tflite_sources tflite_expose.cc tflite_file.cc tflite_options.cc tflite_reader.cc tflite_submodel.cc)
target_sources(verifyop_graph PRIVATE ${coreml_sources} ${tflite_sources})
set_target_properties(verifyop_graph PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(group common coreml tflite)
  set_source_files_properties(${${group}_sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
