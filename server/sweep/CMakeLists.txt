find_package(ONNX CONFIG REQUIRED)

verifyop_library(sweep
  SOURCES cases.cc causes.cc choices.cc case_builder.cc experiments.cc investigation.cc observation.cc
          onnx_model.cc shrink.cc sweep_target.cc sweep.cc templates.cc values.cc
          generators/complete.cc generators/indexing.cc generators/movement.cc generators/conv_matmul.cc
          generators/ggml.cc
          generators/quantized.cc generators/generators.cc generators/reductions_norms.cc generators/window_generator.cc
          generators/onnx_conversions.cc generators/onnxruntime.cc generators/spatial.cc generators/windows.cc
          generators/onnx_operators.cc generators/onnx_sequences.cc generators/coreml.cc generators/tflite.cc
          generators/array_operators.cc generators/array_products.cc
  DEPS verifyop_verify absl::crc32c)
target_link_libraries(verifyop_sweep PRIVATE ONNX::onnx protobuf::libprotobuf)
# Only values.cc is hot.
target_compile_options(verifyop_sweep PRIVATE -O1)
set_source_files_properties(values.cc PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(onnx_model.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
