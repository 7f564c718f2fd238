// The client for C, Swift, Objective-C and JNI.
//
// Strings are UTF-8. Arguments are copied, except a tensor's `data`, which must stay valid for as
// long as its case is checked or recorded. An error in building a case is reported by
// verifyop_check. Clients are thread-safe; a case may be checked from several threads, but must be
// built from one. Every function accepts a null handle.

#ifndef VERIFYOP_C_API_H_
#define VERIFYOP_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct verifyop_client verifyop_client;
typedef struct verifyop_case verifyop_case;
typedef struct verifyop_result verifyop_result;

typedef enum verifyop_verdict {
  VERIFYOP_ERROR,  // The case could not be checked.
  VERIFYOP_MATCH,  // The only verdict that passes a test.
  VERIFYOP_IMPRECISE,
  VERIFYOP_MISMATCH,
  VERIFYOP_INCONCLUSIVE,
  VERIFYOP_NOT_JUDGED,
} verifyop_verdict;

// Set unused fields to zero.
typedef struct verifyop_tensor {
  // "f64", "f32", "f16", "bf16", "i2" to "i64", "u2" to "u64", "bool", "c64", "c128", "f8e4m3fn",
  // "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0", "f6e2m3", "f6e3m2" or "f4e2m1". Elements of
  // fewer than 8 bits take one byte each or, if `bytes` is smaller, are packed as in ONNX.
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;  // In elements. Null means densely packed.
  const void* data;        // Null, with no dtype, for an output of which only the shape is known.
  size_t bytes;
  // A quantized value is scale * (stored - zero_point), with one scale or one for each index of
  // `quantized_axis`.
  size_t scale_count;
  const double* scales;
  const int64_t* zero_points;
  int64_t quantized_axis;
  const char* block_format;  // Instead of scales: a ggml format such as "q4_k", in rows of "u8".
} verifyop_tensor;

// A null or 0 field defaults to the environment variable named beside it.
typedef struct verifyop_client_options {
  const char* server;      // VERIFYOP_SERVER, else 127.0.0.1:50051, or port 50080 without gRPC
  const char* token;       // VERIFYOP_TOKEN or VERIFYOP_TOKEN_FILE
  const char* ca_file;     // VERIFYOP_CA
  const char* cert_file;   // VERIFYOP_CERT
  const char* key_file;    // VERIFYOP_KEY
  const char* save_dir;    // VERIFYOP_SAVE_DIR
  double timeout_seconds;  // VERIFYOP_TIMEOUT
} verifyop_client_options;

// `options` may be null.
verifyop_client* verifyop_client_new(const verifyop_client_options* options);
void verifyop_client_free(verifyop_client* client);

verifyop_case* verifyop_case_new(const char* dialect, const char* op);
void verifyop_case_free(verifyop_case* test_case);

// Set the attribute `name`, spelled as in the framework.
void verifyop_case_set_int(verifyop_case* test_case, const char* name, int64_t value);
void verifyop_case_set_float(verifyop_case* test_case, const char* name, double value);
void verifyop_case_set_bool(verifyop_case* test_case, const char* name, bool value);
void verifyop_case_set_string(verifyop_case* test_case, const char* name, const char* value);
void verifyop_case_set_ints(verifyop_case* test_case, const char* name, const int64_t* values,
                            size_t count);
void verifyop_case_set_floats(verifyop_case* test_case, const char* name, const double* values,
                              size_t count);
void verifyop_case_set_tensor(verifyop_case* test_case, const char* name,
                              const verifyop_tensor* value);

// Append an input or a device output, in the framework's order. A null tensor marks an omitted one.
void verifyop_case_add_input(verifyop_case* test_case, const verifyop_tensor* input);
void verifyop_case_add_actual(verifyop_case* test_case, const verifyop_tensor* output);
// Appends a quantized input in which each run of `block_size` indices of `quantized_axis` shares a
// scale. `scales` is row-major in the input's shape, with one index of that axis for each block.
void verifyop_case_add_blocked_input(verifyop_case* test_case, const verifyop_tensor* input,
                                     int64_t block_size);

void verifyop_case_set_opset(verifyop_case* test_case, int opset);
// "f64", "f32", "tf32", "f16_acc32", "f16" or "bf16".
void verifyop_case_set_precision(verifyop_case* test_case, const char* precision);
// Declares a lossy algorithm: "winograd", "table_activations" or "polynomial_exp".
void verifyop_case_add_approximation(verifyop_case* test_case, const char* approximation);
void verifyop_case_set_tolerance(verifyop_case* test_case, double atol, double rtol);
// `label` is "model", "os_version", "runtime", "runtime_version" or "backend". A case that has
// neither a model nor an OS version gets those of this device.
void verifyop_case_set_device(verifyop_case* test_case, const char* label, const char* value);
// Requests the reference tensors, which the reply otherwise omits.
void verifyop_case_want_references(verifyop_case* test_case);

verifyop_result* verifyop_check(const verifyop_client* client, const verifyop_case* test_case);

// Writes the case to a new directory under `root`, for `verifyop check`. On success the verdict is
// VERIFYOP_NOT_JUDGED and the text is the directory's path; otherwise the verdict is
// VERIFYOP_ERROR.
verifyop_result* verifyop_record(const char* root, const verifyop_case* test_case);

// Pointers from the following accessors stay valid until `result` is freed.
verifyop_verdict verifyop_result_verdict(const verifyop_result* result);
// The verdict, the findings and the numbers, or the error, ready to print.
const char* verifyop_result_text(const verifyop_result* result);
// The server's reply as JSON.
const char* verifyop_result_json(const verifyop_result* result);
// Findings are ordered best first. Both return null if `index` is out of range.
const char* verifyop_result_finding_kind(const verifyop_result* result, size_t index);
const char* verifyop_result_finding_summary(const verifyop_result* result, size_t index);
// Returns the detection limit of output number `output`, or NaN if it was not judged: an evenly
// spread error with a larger RMS, relative to the reference's, is not a MATCH.
double verifyop_result_detection_limit(const verifyop_result* result, size_t output);
// Stores the CPU reference for output number `output` in `reference`. Returns false unless
// verifyop_case_want_references was called.
bool verifyop_result_reference(const verifyop_result* result, size_t output,
                               verifyop_tensor* reference);
void verifyop_result_free(verifyop_result* result);

// One case of a sweep. The handle, and every pointer read from it, is valid until the back end
// returns.
typedef struct verifyop_trial verifyop_trial;

typedef enum verifyop_ran {
  VERIFYOP_DONE,
  VERIFYOP_DECLINED,  // The back end does not support this case.
  VERIFYOP_CRASHED,
  VERIFYOP_HUNG,
  VERIFYOP_STOPPED,  // The test harness failed, which ends the sweep.
} verifyop_ran;

// Runs a trial on the device, and returns a verifyop_ran.
typedef int (*verifyop_backend)(verifyop_trial* trial, void* context);

// Set unused fields to zero.
typedef struct verifyop_sweep_options {
  const char* dialect;
  const char* const* ops;  // Empty selects all operators.
  size_t op_count;
  int cases;  // Per operator. 0 means 200 if `ops` are named, else 25.
  uint64_t seed;
  int opset;
  const char* precision;
  const char* dtype;     // Of the float tensors. By default what `precision` stores, or f32.
  const char* save_dir;  // By default the client's, or else "verifyop-failures".
  const char* device_model;
  const char* os_version;
  const char* runtime;
  const char* runtime_version;
  const char* backend;
} verifyop_sweep_options;

// Runs the server's cases through `backend`, on this thread. Failures are shrunk and saved, and
// each is one finding of the result. The verdict is VERIFYOP_MATCH if there are none,
// VERIFYOP_MISMATCH if there are, and VERIFYOP_ERROR if the sweep stopped or judged no case.
verifyop_result* verifyop_sweep(const verifyop_client* client,
                                const verifyop_sweep_options* options, verifyop_backend backend,
                                void* context);
// Like verifyop_sweep, for a back end that uses the `approximation_count` lossy algorithms in
// `approximations`. The names are those of verifyop_case_add_approximation.
verifyop_result* verifyop_sweep_with_approximations(const verifyop_client* client,
                                                    const verifyop_sweep_options* options,
                                                    const char* const* approximations,
                                                    size_t approximation_count,
                                                    verifyop_backend backend, void* context);

const char* verifyop_trial_op(const verifyop_trial* trial);
// The trial as a case.json, with all its attributes.
const char* verifyop_trial_json(const verifyop_trial* trial);
// Returns the numeric attribute `name`, or element `index` if it is a list. An attribute at its
// default value is not set, and yields `fallback`.
double verifyop_trial_number(const verifyop_trial* trial, const char* name, size_t index,
                             double fallback);
const char* verifyop_trial_string(const verifyop_trial* trial, const char* name,
                                  const char* fallback);
size_t verifyop_trial_input_count(const verifyop_trial* trial);
// Stores a view of input `index` in `input`. Returns false if that input is omitted.
bool verifyop_trial_input(const verifyop_trial* trial, size_t index, verifyop_tensor* input);
// Returns whether input number `input` would be a constant in a model, as weights are.
bool verifyop_trial_is_constant(const verifyop_trial* trial, size_t input);
// Returns the buffer for output `index`, prefilled with a marker, or null if `index` is out of
// range. Describes the buffer in `output`, which may be null.
void* verifyop_trial_output(verifyop_trial* trial, size_t index, verifyop_tensor* output);
// Replaces output `index`, for a back end that allocates its own outputs. The data must stay valid
// until the back end's next call.
void verifyop_trial_replace_output(verifyop_trial* trial, size_t index,
                                   const verifyop_tensor* output);
// ONNX only: a model with the inputs "input_N", the constant ones as initializers, and the outputs
// "actual_N".
const void* verifyop_trial_onnx_model(const verifyop_trial* trial, size_t* bytes);
// Sets the reason that the trial was declined or failed.
void verifyop_trial_explain(verifyop_trial* trial, const char* text);

#ifdef __cplusplus
}
#endif

#endif  // VERIFYOP_C_API_H_
