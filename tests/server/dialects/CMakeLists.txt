verifyop_test(dialects
  SOURCES
    bad_input_test.cc
    coreml_test.cc
    frameworks_test.cc
    ggml_test.cc
    narrow_dtypes_test.cc
    onnx_test.cc
    conv_matmul_test.cc
    onnxruntime_test.cc
    fourier_test.cc
    recurrent_test.cc
    selection_test.cc
    sensitivity_test.cc
    tflite_test.cc
    torch_mlx_test.cc
    function_sensitivity_test.cc
  DEPS verifyop_core_support)

# To regenerate it: ./dev run ops --markdown > docs/support.md
add_test(NAME support_table
  COMMAND sh -c "\"$0\" ops --markdown | diff docs/support.md -" $<TARGET_FILE:verifyop>
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
