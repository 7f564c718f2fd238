// connection_probe.cc, for the C API.

#include <stdio.h>
#include <stdlib.h>

#include "verifyop/c_api.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int64_t count = strtoll(argv[1], NULL, 10);
  float* zeros = calloc(count, sizeof(float));
  const verifyop_tensor tensor = {
      .dtype = "f32", .rank = 1, .shape = &count, .data = zeros, .bytes = count * sizeof(float)};
  verifyop_case* test_case = verifyop_case_new("onnx", "Neg");
  verifyop_case_add_input(test_case, &tensor);
  verifyop_case_add_actual(test_case, &tensor);
  verifyop_client* client = verifyop_client_new(NULL);
  verifyop_result* result = verifyop_check(client, test_case);
  puts(verifyop_result_verdict(result) == VERIFYOP_MATCH ? "MATCH" : verifyop_result_text(result));
  verifyop_result_free(result);
  verifyop_client_free(client);
  verifyop_case_free(test_case);
  free(zeros);
  return 0;
}
