verifyop_library(dialects
  SOURCES
    dialects.cc
    lowering.cc
    op_spec.cc
    table.cc
    steps/arranging.cc
    steps/attention.cc
    steps/implicit_rounding.cc
    steps/bit_cast.cc
    steps/complex.cc
    steps/elementwise.cc
    steps/formulas.cc
    steps/images.cc
    steps/indexing.cc
    steps/layout.cc
    steps/movement.cc
    steps/norms.cc
    steps/conv_matmul.cc
    steps/quantize.cc
    steps/reductions.cc
    steps/spatial.cc
    steps/einsum.cc
    steps/fourier.cc
    steps/non_max_suppression.cc
    steps/recurrent.cc
    steps/scan.cc
    steps/selection.cc
    coreml/elementwise.cc
    coreml/movement.cc
    coreml/conv_matmul.cc
    coreml/reductions_norms.cc
    coreml/spatial.cc
    ggml/elementwise.cc
    ggml/movement.cc
    ggml/conv_matmul.cc
    ggml/rope.cc
    ggml/reductions_norms.cc
    ggml/tensors.cc
    keras/elementwise.cc
    keras/layers.cc
    keras/conv_matmul.cc
    keras/reductions_norms.cc
    keras/spatial.cc
    onnx/attention.cc
    onnx/casts.cc
    onnx/elementwise.cc
    onnx/indexing.cc
    onnx/movement.cc
    onnx/norms.cc
    onnx/pooling.cc
    onnx/conv_matmul.cc
    onnx/quantized.cc
    onnx/reductions.cc
    onnx/resizing.cc
    onnx/shared.cc
    onnxruntime/attention.cc
    onnxruntime/fused.cc
    onnxruntime/group_query_attention.cc
    onnxruntime/norms.cc
    onnxruntime/operators.cc
    onnxruntime/packed_weights.cc
    onnxruntime/quantized.cc
    onnxruntime/shared.cc
    onnx/conv_variants.cc
    onnx/linear_algebra.cc
    onnx/linear_attention.cc
    onnx/losses.cc
    onnx/ngrams.cc
    onnx/packing.cc
    onnx/recurrent.cc
    onnx/regions.cc
    onnx/selection.cc
    onnx/signal.cc
    tensorflow/elementwise.cc
    tensorflow/movement.cc
    tensorflow/reductions_norms.cc
    tensorflow/spatial.cc
    tflite/tensorflow_aliases.cc
    tflite/builtins.cc
    tflite/tflite_specific.cc
    tflite/spatial.cc
    torch/elementwise.cc
    torch/movement.cc
    torch/conv_matmul.cc
    torch/reductions_norms.cc
    torch/spatial.cc
  DEPS verifyop_program)
# Tables and shape arithmetic are never hot, and compile much sooner this way.
target_compile_options(verifyop_dialects PRIVATE -O1)

# Frameworks share operator names, so each directory is a translation unit of its own.
set_target_properties(verifyop_dialects PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources verifyop_dialects SOURCES)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH directory)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP dialects_${directory})
endforeach()
