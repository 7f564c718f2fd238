// Tests the C API from C. Requires VERIFYOP_SERVER; argv[1] is the directory for recorded cases.

#include "verifyop/c_api.h"

#include <stdio.h>
#include <string.h>

static int failures = 0;

#define EXPECT(condition)                                     \
  do {                                                        \
    if (!(condition)) {                                       \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
      ++failures;                                             \
    }                                                         \
  } while (0)

static const float kExpected[] = {1, 10, 102, 20, 203, 30, 300};
static const float kStrideIgnored[] = {1, 12, 123, 230, 300, 0, 0};

static verifyop_case* NewCase(const float* output) {
  static const float padded_x[] = {1, -1, 2, -1, 3};
  static const float w[] = {1, 10, 100};
  const int64_t shape[] = {1, 1, 3};
  verifyop_case* test_case = verifyop_case_new("onnx", "ConvTranspose");
  verifyop_case_set_ints(test_case, "strides", (int64_t[]){2}, 1);
  verifyop_case_set_int(test_case, "group", 1);
  verifyop_case_set_string(test_case, "auto_pad", "VALID");
  verifyop_case_set_device(test_case, "model", "from C");
  verifyop_case_add_input(test_case, &(verifyop_tensor){.dtype = "f32",
                                                        .rank = 3,
                                                        .shape = shape,
                                                        .strides = (int64_t[]){6, 6, 2},
                                                        .data = padded_x,
                                                        .bytes = sizeof padded_x});
  verifyop_case_add_input(
      test_case,
      &(verifyop_tensor){.dtype = "f32", .rank = 3, .shape = shape, .data = w, .bytes = sizeof w});
  verifyop_case_add_input(test_case, NULL);
  verifyop_case_add_actual(test_case, &(verifyop_tensor){.dtype = "f32",
                                                         .rank = 3,
                                                         .shape = (int64_t[]){1, 1, 7},
                                                         .data = output,
                                                         .bytes = sizeof kExpected});
  return test_case;
}

static verifyop_result* CheckAndFree(const verifyop_client* client, verifyop_case* test_case) {
  verifyop_result* result = verifyop_check(client, test_case);
  verifyop_case_free(test_case);
  return result;
}

static void ExpectError(verifyop_result* result, const char* expected_error) {
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_ERROR);
  EXPECT(strstr(verifyop_result_text(result), expected_error) != NULL);
  verifyop_result_free(result);
}

static void TestPackedBlockedInput(const verifyop_client* client) {
  const int64_t shape[] = {3};
  const verifyop_tensor input = {.dtype = "i4",
                                 .rank = 1,
                                 .shape = shape,
                                 .data = "\xE1\x03",
                                 .bytes = 2,
                                 .scale_count = 2,
                                 .scales = (double[]){0.5, 2}};
  const float y[] = {0.5F, -1, 6};
  verifyop_case* test_case = verifyop_case_new("tflite", "DEQUANTIZE");
  verifyop_case_add_blocked_input(test_case, &input, 2);
  verifyop_case_add_actual(
      test_case,
      &(verifyop_tensor){.dtype = "f32", .rank = 1, .shape = shape, .data = y, .bytes = sizeof y});
  verifyop_result* result = CheckAndFree(client, test_case);
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_MATCH);
  verifyop_result_free(result);
}

static void TestVerdicts(const verifyop_client* client) {
  verifyop_tensor reference;
  verifyop_result* result = CheckAndFree(client, NewCase(kExpected));
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_MATCH);
  EXPECT(verifyop_result_finding_kind(result, 0) == NULL);
  EXPECT(!verifyop_result_reference(result, 0, &reference));
  verifyop_result_free(result);

  verifyop_case* test_case = NewCase(kStrideIgnored);
  verifyop_case_want_references(test_case);
  result = CheckAndFree(client, test_case);
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_MISMATCH);
  EXPECT(strcmp(verifyop_result_finding_kind(result, 0), "ATTRIBUTE") == 0);
  EXPECT(strstr(verifyop_result_finding_summary(result, 0), "strides") != NULL);
  EXPECT(strstr(verifyop_result_text(result), "from C") != NULL);
  EXPECT(strstr(verifyop_result_json(result), "\"verdict\": \"MISMATCH\"") != NULL);
  EXPECT(verifyop_result_reference(result, 0, &reference) && strcmp(reference.dtype, "f32") == 0 &&
         reference.bytes == sizeof kExpected && ((const float*)reference.data)[4] == kExpected[4]);
  verifyop_result_free(result);
}

static void TestInvalidArguments(const verifyop_client* client) {
  verifyop_case* test_case = NewCase(kExpected);
  verifyop_case_set_precision(test_case, "half");
  ExpectError(CheckAndFree(client, test_case), "unknown precision \"half\"");
  test_case = NewCase(kExpected);
  verifyop_case_add_approximation(test_case, "winograd");
  verifyop_case_add_approximation(test_case, "fft");
  ExpectError(CheckAndFree(client, test_case), "unknown approximation \"fft\"");
  test_case = NewCase(kExpected);
  verifyop_case_set_float(test_case, "alpha", 1);
  ExpectError(CheckAndFree(client, test_case), "alpha");
  ExpectError(CheckAndFree(client, NewCase(NULL)), "actual[0]: the data pointer is null");
  ExpectError(CheckAndFree(client, NULL), "the case is null");
  ExpectError(CheckAndFree(NULL, NewCase(kExpected)), "the client is null");
  ExpectError(NULL, "ERROR");
}

static void TestRecording(const char* root) {
  verifyop_case* test_case = NewCase(kStrideIgnored);
  verifyop_result* result = verifyop_record(root, test_case);
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_NOT_JUDGED);
  EXPECT(strstr(verifyop_result_text(result), "0001-ConvTranspose") != NULL);
  verifyop_result_free(result);
  verifyop_case_free(test_case);
}

// Sweep callback. If `has_fault` is non-null, skips the tail elements after the last full vector of
// 4.
static int RunLeakyRelu(verifyop_trial* trial, void* has_fault) {
  verifyop_tensor x = {0};
  EXPECT(verifyop_trial_input_count(trial) == 1 && verifyop_trial_input(trial, 0, &x));
  EXPECT(strcmp(verifyop_trial_op(trial), "LeakyRelu") == 0 &&
         !verifyop_trial_is_constant(trial, 0));
  EXPECT(verifyop_trial_onnx_model(trial, NULL) != NULL &&
         verifyop_trial_output(trial, 1, NULL) == NULL);
  if (x.rank == 5) {
    verifyop_trial_explain(trial, "too many axes");
    return VERIFYOP_DECLINED;
  }
  const float alpha = (float)verifyop_trial_number(trial, "alpha", 0, 0.01);
  const size_t size = x.bytes / sizeof(float);
  float* y = verifyop_trial_output(trial, 0, NULL);
  for (size_t i = 0; i < (has_fault != NULL && size > 4 ? size / 4 * 4 : size); ++i) {
    const float value = ((const float*)x.data)[i];
    y[i] = value < 0 ? alpha * value : value;
  }
  return VERIFYOP_DONE;
}

// Sweep callback that fails `*remaining_runs` runs, and then stops the sweep.
static int CrashThenStop(verifyop_trial* trial, void* remaining_runs) {
  verifyop_trial_explain(trial, "unplugged");
  return (*(int*)remaining_runs)-- > 0 ? VERIFYOP_CRASHED : VERIFYOP_STOPPED;
}

static void TestIncompleteSweep(const verifyop_client* client) {
  const verifyop_sweep_options options = {.dialect = "onnx",
                                          .ops = (const char*[]){"LeakyRelu", "Range"},
                                          .op_count = 2,
                                          .cases = 3,
                                          .save_dir = "stopped"};
  ExpectError(verifyop_sweep(client, &options, RunLeakyRelu, NULL), "judged no case of Range");

  int remaining_runs = 1;
  verifyop_result* result = verifyop_sweep(client, &options, CrashThenStop, &remaining_runs);
  EXPECT(strcmp(verifyop_result_finding_kind(result, 0), "CRASH") == 0);
  EXPECT(strstr(verifyop_result_text(result), "Saved as stopped/") != NULL);
  ExpectError(result, "unplugged");
}

static void TestSweep(const verifyop_client* client) {
  const verifyop_sweep_options options = {.dialect = "onnx",
                                          .ops = (const char*[]){"LeakyRelu"},
                                          .op_count = 1,
                                          .cases = 20,
                                          .save_dir = "swept"};
  verifyop_result* result = verifyop_sweep(client, &options, RunLeakyRelu, NULL);
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_MATCH);
  EXPECT(strstr(verifyop_result_json(result), "too many axes") != NULL);
  verifyop_result_free(result);

  result = verifyop_sweep(client, &options, RunLeakyRelu, &failures);
  EXPECT(verifyop_result_verdict(result) == VERIFYOP_MISMATCH);
  EXPECT(strstr(verifyop_result_text(result), "LeakyRelu(f32[5])") != NULL);
  EXPECT(strcmp(verifyop_result_finding_kind(result, 0), "UNWRITTEN") == 0);
  EXPECT(verifyop_result_finding_kind(result, 1) == NULL);
  verifyop_result_free(result);
  ExpectError(verifyop_sweep(client, &options, NULL, NULL), "is null");
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  verifyop_client* client = verifyop_client_new(NULL);
  TestVerdicts(client);
  TestPackedBlockedInput(client);
  TestInvalidArguments(client);
  TestRecording(argv[1]);
  TestSweep(client);
  TestIncompleteSweep(client);
  verifyop_client_free(client);
  return failures > 0;
}
