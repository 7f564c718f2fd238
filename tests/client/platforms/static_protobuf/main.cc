// Uses a statically linked protobuf, as a runtime may, and then the C API.

#include <cstdint>
#include <cstdio>

#include "google/protobuf/struct.pb.h"
#include "verifyop/c_api.h"

int main() {
  google::protobuf::Struct message;
  (*message.mutable_fields())["key"].set_number_value(1);
  std::puts(message.ShortDebugString().c_str());

  const float one = 1;
  const int64_t size = 1;
  const verifyop_tensor tensor = {"f32", 1, &size, nullptr, &one, sizeof one};
  verifyop_client* client = verifyop_client_new(nullptr);
  verifyop_case* test_case = verifyop_case_new("onnx", "MatMul");
  verifyop_case_add_input(test_case, &tensor);
  verifyop_case_add_input(test_case, &tensor);
  verifyop_result* result = verifyop_check(client, test_case);
  std::puts(verifyop_result_json(result));
  verifyop_result_free(result);
  verifyop_case_free(test_case);
  verifyop_client_free(client);
}
