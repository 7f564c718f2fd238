// Runs conv_transpose.onnx on ONNX Runtime and checks the output through the C API.
//
//   check_onnxruntime conv_transpose.onnx [PROVIDER]     such as QNN, CoreML or XNNPACK

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnxruntime_c_api.h"
#include "verifyop/c_api.h"

static const OrtApi* ort;

static void ExitOnError(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "ONNX Runtime: %s\n", ort->GetErrorMessage(status));
  exit(2);
}

static OrtSession* OpenSession(const OrtEnv* env, const char* model, const char* provider) {
  OrtSessionOptions* options;
  ExitOnError(ort->CreateSessionOptions(&options));
  if (provider != NULL) {
    // Otherwise a node that the provider declines runs on the CPU, and passes.
    ExitOnError(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    // The provider converts ConvTranspose only for Core ML's ML Program format.
    const char* key = "ModelFormat";
    const char* value = "MLProgram";
    const size_t setting_count = strcmp(provider, "CoreML") == 0 ? 1 : 0;
    ExitOnError(
        ort->SessionOptionsAppendExecutionProvider(options, provider, &key, &value, setting_count));
  }
  OrtSession* session;
  ExitOnError(ort->CreateSession(env, model, options, &session));
  ort->ReleaseSessionOptions(options);
  return session;
}

static void RunModel(OrtSession* session, const verifyop_tensor* x, const verifyop_tensor* y) {
  OrtMemoryInfo* memory;
  ExitOnError(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  OrtValue* values[2];
  for (int i = 0; i < 2; ++i) {
    const verifyop_tensor* tensor = i == 0 ? x : y;
    ExitOnError(ort->CreateTensorWithDataAsOrtValue(
        memory, (void*)tensor->data, tensor->bytes, tensor->shape, tensor->rank,
        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &values[i]));
  }
  const char* names[] = {"x", "y"};
  ExitOnError(
      ort->Run(session, NULL, names, (const OrtValue* const*)values, 1, &names[1], 1, &values[1]));
  for (int i = 0; i < 2; ++i) ort->ReleaseValue(values[i]);
  ort->ReleaseMemoryInfo(memory);
}

static bool CheckOutput(const verifyop_tensor tensors[3], const char* provider) {
  verifyop_client* client = verifyop_client_new(NULL);
  verifyop_case* test_case = verifyop_case_new("onnx", "ConvTranspose");
  verifyop_case_set_ints(test_case, "strides", (int64_t[]){2}, 1);
  verifyop_case_set_device(test_case, "runtime", "onnxruntime");
  verifyop_case_set_device(test_case, "runtime_version", OrtGetApiBase()->GetVersionString());
  verifyop_case_set_device(test_case, "backend", provider != NULL ? provider : "CPU");
  verifyop_case_add_input(test_case, &tensors[0]);
  verifyop_case_add_input(test_case, &tensors[1]);
  verifyop_case_add_actual(test_case, &tensors[2]);

  verifyop_result* result = verifyop_check(client, test_case);
  puts(verifyop_result_text(result));
  const bool matches = verifyop_result_verdict(result) == VERIFYOP_MATCH;
  verifyop_result_free(result);
  verifyop_case_free(test_case);
  verifyop_client_free(client);
  return matches;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const char* provider = argv[2];
  const float x[] = {0.3F, -1.1F, 0.7F, 2.9F};
  const float w[] = {0.9F, -0.2F, 1.3F};  // The model's constant weight.
  float y[9] = {0};
  const verifyop_tensor tensors[] = {
      {.dtype = "f32", .rank = 3, .shape = (int64_t[]){1, 1, 4}, .data = x, .bytes = sizeof x},
      {.dtype = "f32", .rank = 3, .shape = (int64_t[]){1, 1, 3}, .data = w, .bytes = sizeof w},
      {.dtype = "f32", .rank = 3, .shape = (int64_t[]){1, 1, 9}, .data = y, .bytes = sizeof y},
  };

  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  ExitOnError(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "verifyop", &env));
  OrtSession* session = OpenSession(env, argv[1], provider);
  RunModel(session, &tensors[0], &tensors[2]);
  const bool matches = CheckOutput(tensors, provider);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return matches ? 0 : 1;
}
