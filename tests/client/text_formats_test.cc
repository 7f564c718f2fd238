// The ways in which programs and loggers print the tensor [[0.5, -1.25, 3.75], [0.125, -2.5, 4.5]].

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/tensor_files/formats.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"

namespace verifyop::files {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

absl::StatusOr<Tensor> ParseSampleOutput(std::string_view text) {
  return ParseTextDump(absl::StrReplaceAll(text, {{"$ROW0", "0.5, -1.25, 3.75"},
                                                  {"$ROW1", "0.125, -2.5, 4.5"},
                                                  {"$ALL", "0.5, -1.25, 3.75, 0.125, -2.5, 4.5"},
                                                  {"$COLUMN", "0.5\n-1.25\n3.75\n0.125\n-2.5\n4.5"},
                                                  {"$WRONG", "2.5, 7.5, 1.5, 0.25, 3.5, 9.5"}}),
                       {.is_output = true});
}

void ExpectSampleTensor(std::string_view name, std::string_view text, bool is_flat) {
  SCOPED_TRACE(absl::StrCat(name, ":\n", text));
  const absl::StatusOr<Tensor> tensor = ParseSampleOutput(text);
  ASSERT_TRUE(tensor.ok()) << tensor.status();
  EXPECT_THAT(test::GetValues(*tensor), ElementsAre(0.5, -1.25, 3.75, 0.125, -2.5, 4.5));
  EXPECT_EQ(tensor->flat, is_flat);
  EXPECT_TRUE(is_flat || tensor->shape == Shape({2, 3})) << ToString(tensor->shape);
}

struct DumpSample {
  std::string_view name;
  std::string_view text;
};

// clang-format off
constexpr DumpSample kShapedSamples[] = {
    {"NumPy print", "[[ 0.5   -1.25   3.75 ]\n [ 0.125 -2.5    4.5  ]]\n"},
    {"NumPy repr", "array([[ 0.5  , -1.25 ,  3.75 ],\n       [ 0.125, -2.5  ,  4.5  ]], dtype=float32)"},
    {"NumPy scientific", "[[ 5.00e-01 -1.25e+00  3.75e+00]\n [ 1.25e-01 -2.50e+00  4.50e+00]]"},
    {"NumPy matrix", "matrix([[$ROW0],\n        [$ROW1]])"},
    {"NumPy masked array", "masked_array(\n  data=[[$ROW0],\n        [$ROW1]],\n  mask=False,\n  fill_value=np.float64(1e+20),\n  dtype=float32)"},
    {"shape line", "(2, 3)\n[[$ROW0]\n [$ROW1]]"},
    {"shape on the same line", "(2, 3) [[$ROW0]\n [$ROW1]]"},
    {"shape and dtype", "y (2, 3) float32\n[[$ROW0]\n [$ROW1]]"},
    {"shape after the values", "[[$ROW0]\n [$ROW1]] (2, 3)"},
    {"shape before a flat array", "(2, 3)\n[$ALL]"},
    {"shape list before a loop", "[2, 3]\n$ALL,"},
    {"labelled shape", "output shape: [2, 3]\noutput: [$ALL]"},
    {"shape in camel case", "outputShape = {2, 3}\n$ALL"},
    {"shape with no brackets", "shape: 2 3\n$ALL"},
    {"dims", "dims=[2,3] data=[$ALL]"},
    {"shape as a product", "shape: 2x3\n$ALL"},
    {"product on its own line", "2 x 3\n$ROW0\n$ROW1"},
    {"input and output shapes", "input shape: [3, 2]\noutput shape: [2, 3]\n$ALL"},
    {"shape in the label", "output (shape 2x3): $ALL"},
    {"ONNX Runtime session.run", "[array([[$ROW0],\n       [$ROW1]], dtype=float32)]"},
    {"coremltools predict", "{'var_12': array([[$ROW0],\n       [$ROW1]], dtype=float32)}"},
    {"IPython", "In [3]: y\nOut[3]: \narray([[$ROW0],\n       [$ROW1]])"},
    {"Python prompt", ">>> y.tolist()\n[[$ROW0], [$ROW1]]\n>>> "},
    {"PyTorch", "tensor([[ 0.5000, -1.2500,  3.7500],\n        [ 0.1250, -2.5000,  4.5000]])"},
    {"PyTorch on a device", "tensor([[$ROW0],\n        [$ROW1]], device='mps:0',\n       grad_fn=<AddBackward0>)"},
    {"PyTorch parameter", "Parameter containing:\ntensor([[$ROW0],\n        [$ROW1]], requires_grad=True)"},
    {"PyTorch size", "torch.Size([2, 3]) tensor([[$ROW0],\n        [$ROW1]])"},
    {"LibTorch", " 0.5000 -1.2500  3.7500\n 0.1250 -2.5000  4.5000\n[ CPUFloatType{2,3} ]"},
    {"ExecuTorch", "Output 0: tensor(sizes=[2, 3], [$ALL])"},
    {"TensorFlow print", "tf.Tensor(\n[[ 0.5   -1.25   3.75 ]\n [ 0.125 -2.5    4.5  ]], shape=(2, 3), dtype=float32)"},
    {"TensorFlow repr", "<tf.Tensor: shape=(2, 3), dtype=float32, numpy=\narray([[$ROW0],\n       [$ROW1]], dtype=float32)>"},
    {"TensorFlow.js", "Tensor\n    [[0.5  , -1.25, 3.75],\n     [0.125, -2.5 , 4.5 ]]"},
    {"JAX", "Array([[$ROW0],\n       [$ROW1]], dtype=float32)"},
    {"MLX", "array([[$ROW0],\n       [$ROW1]], dtype=float16)"},
    {"MLMultiArray", "Float32 2 × 3 matrix\n[0.5,-1.25,3.75;\n 0.125,-2.5,4.5]"},
    {"MLMultiArray, older", "Double 2 x 3 matrix\n[0.5,-1.25,3.75;\n 0.125,-2.5,4.5]"},
    {"MLFeatureValue", "Optional(MultiArray : Float16 2 × 3 matrix\n[0.5,-1.25,3.75;\n 0.125,-2.5,4.5])"},
    {"Java deepToString", "[[$ROW0], [$ROW1]]"},
    {"C initializer", "const float y[2][3] = {{0.5f, -1.25f, 3.75f},\n  {0.125f, -2.5f, 4.5f}};"},
    {"xtensor", "{{ 0.5  , -1.25 ,  3.75 },\n { 0.125, -2.5  ,  4.5  }}"},
    {"Rust ndarray", "[[$ROW0],\n [$ROW1]], shape=[2, 3], layout=Cc (0x5), const ndim=2"},
    {"JSON", "[[0.5,-1.25,3.75],[0.125,-2.5,4.5]]"},
    {"indented JSON", "[\n  [\n    0.5,\n    -1.25,\n    3.75\n  ],\n  [\n    0.125,\n    -2.5,\n    4.5\n  ]\n]\n"},
    {"JSON object", R"({"name": "y", "shape": [2, 3], "data": [$ALL]})"},
    {"indented JSON object", "{\n  \"shape\": [\n    2,\n    3\n  ],\n  \"data\": [\n    $ALL\n  ]\n}"},
    {"NSLog of two lines", "2027-01-08 10:42:16.123 App[4321:98765] [[$ROW0],\n [$ROW1]]"},
};

constexpr DumpSample kFlatSamples[] = {
    {"loop with commas", "0.5,-1.25,3.75,0.125,-2.5,4.5,"},
    {"loop with spaces", "0.5 -1.25 3.75 0.125 -2.5 4.5 \n"},
    {"loop with newlines", "$COLUMN\n"},
    {"wrapped loop", "$ROW0, 0.125,\n-2.5, 4.5,\n"},
    {"printf %f", "0.500000 -1.250000 3.750000\n0.125000 -2.500000 4.500000"},
    {"printf %+e", "+5.000000e-01 -1.250000e+00 +3.750000e+00 +1.250000e-01 -2.500000e+00 +4.500000e+00"},
    {"two tabs for alignment", "0.5\t\t-1.25\t\t3.75\t\t\n0.125\t\t-2.5\t\t4.5\t\t\n"},
    {"label", "output: 0.5;-1.25;3.75;0.125;-2.5;4.5"},
    {"label with an index", "Output 0: $ALL"},
    {"label with a subscript", "outputs[0] = $ALL"},
    {"label with sizes", "y(2, 3): $ALL"},
    {"label with no colon", "result $ALL"},
    {"label above", "Here is the matrix m:\n  0.5 -1.25  3.75\n0.125  -2.5   4.5"},
    {"label in Windows-1252", "R\xE9sultat: $ALL"},
    {"text on the last line", "$ALL,Done after 3 runs"},
    {"log above and below", "Loading model v1.2.3...\nthreads: 4\n$ALL\nelapsed: 1.5\nInference finished in 12 ms\n3 tests passed"},
    {"passing GoogleTest", "[==========] Running 1 test from 1 test suite.\n[ RUN      ] Conv.Test\n$ALL\n[       OK ] Conv.Test (3 ms)\n[  PASSED  ] 1 test.\n"},
    {"GoogleTest printer", "  Actual: { $ALL }, whose element #1 doesn't match"},
    {"labelled count", "count: 6\n$COLUMN"},
    {"count in the label", "output (6 values): $ALL"},
    {"count line", "6\n$ALL"},
    {"count above a column", "6\n$COLUMN"},
    {"sizes line", "2 3\n$ROW0\n$ROW1"},
    {"NumPy vector and its shape", "(6,)\n[$ALL]"},
    {"only an input shape", "input shape: [3, 2]\n$ALL"},
    {"Eigen", "  0.5 -1.25  3.75\n0.125  -2.5   4.5"},
    {"OpenCV", "[$ROW0;\n $ROW1]"},
    {"MATLAB", "y =\n\n    0.5000   -1.2500    3.7500\n    0.1250   -2.5000    4.5000\n\n"},
    {"Julia", "Float32[0.5 -1.25 3.75; 0.125 -2.5 4.5]"},
    {"Kotlin contentToString", "[$ALL]"},
    {"Kotlin joinToString", "$ALL"},
    {"Kotlin literal", "floatArrayOf(0.5f, -1.25f, 3.75f, 0.125f, -2.5f, 4.5f)"},
    {"Java Arrays.toString", "output = [0.5, -1.25, 3.75, 1.25E-1, -2.5, 4.5]"},
    {"Swift optional", "Optional([$ALL])"},
    {"Swift SIMD", "SIMD8<Float>($ALL)"},
    {"MLMultiArray vector", "Float32 6 vector\n[0.5,-1.25,3.75,0.125,-2.5,4.5]"},
    {"NSArray", "(\n    \"0.5\",\n    \"-1.25\",\n    \"3.75\",\n    \"0.125\",\n    \"-2.5\",\n    \"4.5\"\n)"},
    {"Python tuple", "($ALL)"},
    {"Node.js", "Float32Array(6) [\n  $ROW0,\n  $ROW1\n]"},
    {"Go", "[0.5 -1.25 3.75 0.125 -2.5 4.5]"},
    {"Unicode minus", "0.5 −1.25 3.75 0.125 −2.5 4.5"},
    {"savetxt with a header", "# y\n5.000000000000000000e-01 -1.25 3.75\n0.125 -2.5 4.5\n"},
    {"CSV with a header", "a,b,c\r\n0.5,-1.25,3.75\r\n0.125,-2.5,4.5\r\n"},
    {"CSV with a byte order mark", "\uFEFF0.5,-1.25,3.75\r\n0.125,-2.5,4.5\r\n"},
    {"CSV with quotes", "\"0.5\",\"-1.25\",\"3.75\"\n\"0.125\",\"-2.5\",\"4.5\"\n"},
    {"CSV with empty rows", "sep=;\n0.5;-1.25;3.75\n;;\n0.125;-2.5;4.5\n;;\n"},
    {"CSV with empty last columns", "0.5,-1.25,3.75,,\n0.125,-2.5,4.5,,\n"},
    {"TSV", "0.5\t-1.25\t3.75\n0.125\t-2.5\t4.5\n"},
    {"Markdown table", "| a | b | c |\n|---|---|---|\n| 0.5 | -1.25 | 3.75 |\n| 0.125 | -2.5 | 4.5 |"},
    {"Markdown code block", "```\n[$ALL]\n```"},
    {"carriage returns", "$ROW0\r$ROW1\r"},
    {"adb shell on Windows", "$ROW0\r\r\n$ROW1\r\r\n"},
    {"blank line between channels", "$ROW0\n\n$ROW1\n\n"},
    {"rule between channels", "$ROW0\n------------------------\n$ROW1\n------------------------\n"},
    {"channel headings", "channel 0:\n$ROW0\nchannel 1:\n$ROW1"},
    {"decorated channel headings", "--- Channel 1 ---\n$ROW0\n--- Channel 2 ---\n$ROW1"},
    {"batch and channel headings", "batch 0\nc=0\n$ROW0\nbatch 1\nc=0\n$ROW1"},
    {"row labels", "row 0: $ROW0\nrow 1: $ROW1"},
    {"one array for each channel", "channel 0\n[[$ROW0]]\nchannel 1\n[[$ROW1]]"},
    {"LibTorch slices", "(1,.,.) = \n  0.5000 -1.2500  3.7500\n\n(2,.,.) = \n  0.1250 -2.5000  4.5000\n"},
    {"logcat -v long", "[ 01-08 10:42:16.123  4321: 4350 D/Dump     ]\n$ROW0, 0.125\n\n[ 01-08 10:42:16.124  4321: 4350 D/Dump     ]\n-2.5, 4.5\n\n"},
    {"logcat -v process", "D( 4321) $ROW0  (Dump)\nD( 4321) $ROW1  (Dump)\n"},
    {"logcat -v color", "\x1B[38;5;75mD/Dump    ( 4321): $ROW0\x1B[0m\n\x1B[38;5;75mD/Dump    ( 4321): $ROW1\x1B[0m\n"},
    {"logcat with another tag", "--------- beginning of main\nD/Dump: $ROW0\nI/Choreographer: Skipped 31 frames!\nD/Dump: $ROW1\n"},
    {"Android Studio, two lines", "2027-01-08 10:42:16.123  4321-4350  Dump  com.example  D  $ROW0\n                    $ROW1"},
};

// Each is put before one line and before several.
constexpr DumpSample kLogPrefixes[] = {
    {"logcat -v threadtime", "01-08 10:42:16.123  4321  4350 D Dump    : "},
    {"logcat -v threadtime,uid", "01-08 10:42:16.123 10123  4321  4350 I System.out: "},
    {"logcat -v year,usec,zone", "2027-01-08 10:42:16.123456 +0100  4321  4350 D Dump    : "},
    {"logcat -v epoch", "         1799401336.123  4321  4350 D Dump    : "},
    {"logcat -v monotonic", "   512.123  4321  4350 E Dump 2  : "},
    {"logcat -v brief", "D/Dump    ( 4321): "},
    {"logcat -v brief,uid", "D/Dump    ( root: 4321): "},
    {"logcat -v tag", "D/Dump    : "},
    {"logcat -v thread", "D( 4321: 4350) "},
    {"logcat -v time", "01-08 10:42:16.123 D/Dump    (14321): "},
    {"logcat -v raw", ""},
    {"Android Studio", "2027-01-08 10:42:16.123  4321-4350  Dump                    com.example.app                      D  "},
    {"Android Studio, compact", "10:42:16.123  D  "},
    {"Android Studio, older", "2027-01-08 10:42:16.123 4321-4350/com.example.app D/Dump: "},
    {"Flutter", "I/flutter ( 4321): "},
    {"NSLog", "2027-01-08 10:42:16.123456+0100 My App[4321:98765] "},
    {"os_log in Xcode", "2027-01-08 10:42:16.123456-0800 App[4321:98765] [inference] "},
    {"log show", "2027-01-08 10:42:16.123456+0100 0x1590e    Default     0x0                  4321   0    App: (Foundation) [com.example:inference] "},
    {"log show --style compact", "2027-01-08 10:42:16.123 Df App[4321:181cd] "},
    {"log show --style syslog", "2027-01-08 10:42:16.123456+0100  localhost App[4321]: "},
    {"iOS syslog", "Jan  8 10:42:16 iPhone App(Foundation)[4321] <Notice>: "},
    {"glog", "I20270108 10:42:16.123456  4321 conv_test.cc:57] "},
    {"Abseil", "I0000 00:00:1799401336.123456    4321 conv_test.cc:57] "},
    {"TensorFlow", "2027-01-08 10:42:16.123456: I tensorflow/lite/conv.cc:57] "},
    {"ExecuTorch", "I 00:00:00.001234 executorch:runner.cpp:57] "},
    {"ONNX Runtime", "2027-01-08 10:42:16.123456789 [I:onnxruntime:, conv.cc:57 Compute] "},
    {"LiteRT", "INFO: "},
    {"spdlog", "[2027-01-08 10:42:16.123] [console] [info] "},
    {"Python logging", "INFO:root:"},
    {"Python logging with a time", "2027-01-08 10:42:16,123 - dump - INFO - "},
    {"GitHub Actions", "2027-01-08T10:42:16.1234567Z "},
    {"time", "[10:42:16] "},
    {"source location in brackets", "[test.cc:57] "},
    {"source location", "test.cc:57: "},
};

struct InvalidDumpSample {
  std::string_view name;
  std::string_view text;
  int line_number = 0;
  std::string_view cause;
};

constexpr InvalidDumpSample kInvalidSamples[] = {
    {"expected above actual", "Expected:\n[$ALL]\nActual: [$WRONG]", 3, "second list"},
    {"actual above expected", "Actual: $WRONG\nExpected:\n$ALL", 3, "second list"},
    {"both on one line", "expected [$ALL] but got [$WRONG]", 1, "before \"but\""},
    {"actual in a sentence", "$ALL\nthe device gave $WRONG instead", 2, "second list"},
    {"actual with indices", "[$ROW0]\ny[0] = 1.5\ny[1] = 2.5\ny[2] = 3.5", 4, "second tensor"},
    {"actual with no values", "Expected:\n[$ALL]\nActual: [F@1b6d3586", 3, "no values follow \"Actual\""},
    {"two scalars", "Expected:\n0.5\nActual: 0.7", 3, "second tensor"},
    {"actual in hexadecimal", "[$ALL]\nActual: 0x3c00 0x4000 0x4200", 2, "\"0x3c00\" is not a number"},
    {"two arrays", "[$ROW0]\n[$ROW1]", 2, "second list"},
    {"two arrays and a rule", "[$ALL]\n-----\n[$WRONG]", 3, "second list"},
    {"two integer arrays", "[1, 2]\n[3, 4]", 2, "second list"},
    {"two blocks of different sizes", "$ALL\n\n$ROW0", 3, "one tensor"},
    {"two logcat tags", "D/Expected: $ALL\nD/Actual  : $WRONG", 2, "second list"},
    {"two tags in brackets", "[cpu] $ALL\n[gpu] $WRONG", 2, "second list"},
    {"tuple of tensors", "(tensor([$ROW0]), tensor([2, 0, 1]))", 1, "second list"},
    {"EXPECT_EQ", "Expected equality of these values:\n  a\n    Which is: { $ALL }\n  b\n    Which is: { $WRONG }", 5, "second list"},
    {"Pointwise", "Value of: y\nExpected: contains 6 values, where each value and its corresponding value in { $ALL } are an almost-equal pair\n  Actual: { $WRONG }", 3, "second list"},
    {"JUnit", "java.lang.AssertionError: expected:<[$ALL]> but was:<[$WRONG]>", 1, "second list"},
    {"XCTest", "XCTAssertEqual failed: (\"[$WRONG]\") is not equal to (\"[$ALL]\")", 1, "second list"},
    {"assert_allclose", " ACTUAL: array([$WRONG])\n DESIRED: array([$ALL])", 2, "second list"},
    {"timings in the log", "time: 1.5, 2.5\n$ALL", 2, "second list"},
    {"label before the first row", "y: $ROW0\n$ROW1", 2, "second list"},
    {"label before a column", "y: $COLUMN", 1, "\"0.5\" may or may not be an element"},
    {"message between rows", "$ROW0\nwarning: slow\n$ROW1", 3, "before \"warning\""},
    {"message inside brackets", "[[$ROW0]\nwarning: slow\n [$ROW1]]", 2, "\"warning\" is not a number"},
    {"lines dropped by logcat", "D/Dump: [[$ROW0]\nI/chatty: identical 2 lines\nD/Dump: [$ROW1]]", 2, "not a number"},
    {"channels out of order", "channel 1:\n$ROW1\nchannel 0:\n$ROW0", 3, "out of order"},
    {"short channel", "channel 0:\n$ROW0\nchannel 1:\n0.125, -2.5", 4, "has 2 values"},
    {"MATLAB pages", "y(:,:,1) =\n$ROW0\ny(:,:,2) =\n$ROW1", 4, "second list"},
    {"LibTorch columns", "Columns 1 to 2\n 0.5 -1.25\n 0.125 -2.5\nColumns 3 to 3\n 3.75\n 4.5", 5, "second list"},
    {"LibTorch scale", "0.01 *\n 50.0000 -125.0000\n[ CPUFloatType{1,2} ]", 1, "scale factor"},
    {"NumPy elision", "[ 0.5  -1.25 ... -2.5   4.5 ]", 1, "np.set_printoptions(threshold"},
    {"PyTorch elision", "tensor([[$ROW0],\n        ...,\n        [$ROW1]])", 2, "left out"},
    {"GoogleTest elision", "{ $ROW0, ... }", 1, "left out"},
    {"Kotlin limit", "$ROW0, ...", 1, "left out"},
    {"elided rows", "$ROW0\n...\n$ROW1", 2, "left out"},
    {"os_log truncation", "[0.5, -1.25, 3.7<…>", 1, "left out"},
    {"Out-File truncation", "{0.5, -1.25, 3.75, 0.125...}", 1, "left out"},
    {"Node.js elision", "[\n  $ROW0,\n  ... 3 more items\n]", 3, "left out"},
    {"truncated end", "D/Dump: [$ROW0,\nD/Dump: 0.125, -2.", 2, "never closed"},
    {"truncated start", "-1.25, 3.75]", 1, "never opened"},
    {"truncated first row", " [$ROW1]]", 1, "never opened"},
    {"truncated last number", "0.5000 -1.2500 3.7500\n0.1250 -2.5000 4.", 2, "may be truncated"},
    {"ragged brackets", "[[$ROW0],\n [0.125, -2.5]]", 2, "rectangular"},
    {"shape of another size", "shape: [2, 4]\n$ALL", 1, "does not agree"},
    {"shape of other brackets", "shape: [3, 2]\n[[$ROW0], [$ROW1]]", 1, "does not agree"},
    {"shape alone", "starting\nshape: [2, 3]", 2, "no values"},
    {"count before the values", "6 $ALL", 1, "\"6\" may or may not be an element"},
    {"number at the end of a label", "layer 3 $ALL", 1, "\"3\" may or may not be an element"},
    {"pandas DataFrame", "       0     1     2\n0  0.500 -1.25  3.75\n1  0.125 -2.50  4.50", 1, "indices"},
    {"pandas integer DataFrame", "   0  1\n0  7  8\n1  9  5", 1, "indices"},
    {"pandas Series", "0    0.500\n1   -1.250\n2    3.750\ndtype: float32", 1, "indices"},
    {"pandas to_csv", ",0,1,2\n0,0.5,-1.25,3.75\n1,0.125,-2.5,4.5\n", 1, "a cell is empty"},
    {"pandas to_csv, no index", "0,1,2\n0.5,-1.25,3.75\n0.125,-2.5,4.5\n", 1, "indices"},
    {"pandas to_csv, named columns", ",a,b,c\n0,0.5,-1.25,3.75\n1,0.125,-2.5,4.5\n", 2, "indices"},
    {"pandas to_json", R"({"0":{"0":0.5,"1":0.125},"1":{"0":-1.25,"1":-2.5}})", 1, "not a number"},
    {"loop with subscripts", "y[0] = 0.5\ny[1] = -1.25\n", 1, "no indices"},
    {"loop with counters", "0: 0.5\n1: -1.25\n", 1, "no indices"},
    {"rows with counters", "0: $ROW0\n1: $ROW1\n", 2, "second list"},
    {"list of NumPy scalars", "[np.float32(0.5), np.float32(-1.25)]", 1, "one list"},
    {"lldb", "(std::vector<float>) y = size=2 {\n  [0] = 0.5\n  [1] = -1.25\n}", 1, "no indices"},
    {"gdb repeats", "$1 = {0.5, -1.25, 0 <repeats 16 times>}", 1, "not a number"},
    {"R", "[1]  0.500 -1.250  3.750", 1, "second list"},
    {"Java array address", "[F@1b6d3586", 1, "no list of numbers"},
    {"decimal commas and semicolons", "0,5;-1,25;3,75", 1, "decimals with a point"},
    {"decimal commas and commas", "0,500000, -1,250000", 1, "decimals with a point"},
    {"decimal commas in brackets", "[0,5 -1,25]", 1, "decimals with a point"},
    {"decimal commas in quotes", "\"0,5\",\"-1,25\"", 1, "decimals with a point"},
    {"decimal commas in a column", "2\r\n0,5\r\n-1,25\r\n", 2, "decimals with a point"},
    {"decimal commas alone", "0,05,1,25", 1, "decimals with a point"},
    {"thousands separators", "1,234.5 2,345.5", 1, "thousands"},
    {"empty CSV cell", "0.5,,3.75", 1, "a cell is empty"},
    {"empty first cell", "0.5,-1.25\n,4.5", 2, "a cell is empty"},
    {"empty last cell", "0.5,-1.25,3.75\n0.125,-2.5,", 2, "a cell is empty"},
    {"empty TSV cell", "0.5\t\t3.75\n0.125\t-2.5\t4.5", 1, "a cell is empty"},
    {"empty first TSV cell", "0.5\t-1.25\n\t4.5", 2, "a cell is empty"},
    {"spreadsheet error", "0.5,-1.25,#DIV/0!", 1, "\"#DIV/0!\" is not a number"},
    {"JSON null", "[0.5, null, 3.75]", 1, "\"null\" is not a number"},
    {"word among numbers", "1,2,x3,4", 1, "\"x3\" is not a number"},
    {"missing separator", "0.5\n-1.25\n3.750.125", 3, "\"3.750.125\" is not a number"},
    {"old MSVC infinity", "0.5 1.#INF 3.75", 1, "\"1.#INF\" is not a number"},
    {"hexadecimal floats", "0x1p-1 -0x1.4p+0 0x1.ep+1", 1, "not a number"},
    {"complex numbers", "[0.5+1.j 3.75+0.j 4.5-2.j]", 1, "not a number"},
    {"overflow", "1.5\n1e39", 2, "does not fit f32"},
};
// clang-format on

TEST(TextFormatsTest, ReadsValuesAndShape) {
  for (const auto& [name, text] : kShapedSamples) ExpectSampleTensor(name, text, /*is_flat=*/false);
}

TEST(TextFormatsTest, ReadsFlatValues) {
  for (const auto& [name, text] : kFlatSamples) ExpectSampleTensor(name, text, /*is_flat=*/true);
}

TEST(TextFormatsTest, IgnoresLogPrefixes) {
  for (const auto& [name, prefix] : kLogPrefixes) {
    ExpectSampleTensor(name, absl::StrCat(prefix, "output: [$ALL]\n"), /*is_flat=*/true);
    ExpectSampleTensor(name, absl::StrCat(prefix, "$ROW0\n", prefix, "$ROW1\n"), /*is_flat=*/true);
    ExpectSampleTensor(name,
                       absl::StrCat(prefix, "shape: [2, 3]\n", prefix, "[[$ROW0],\n", prefix,
                                    " [$ROW1]]\n", prefix, "done in 3 ms\n"),
                       /*is_flat=*/false);
  }
}

TEST(TextFormatsTest, ErrorNamesLineAndCause) {
  for (const auto& [name, text, line_number, cause] : kInvalidSamples) {
    EXPECT_THAT(ParseSampleOutput(text).status().message(),
                AllOf(StartsWith(absl::StrCat("line ", line_number, ": ")), HasSubstr(cause)))
        << name;
  }
}

}  // namespace
}  // namespace verifyop::files
