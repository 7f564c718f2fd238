// The C API functions that build a verifyop_case.

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "client/c/convert.h"
#include "client/c/handles.h"

namespace {

using verifyop::Case;
using verifyop::c::CopyToVector;
using verifyop::c::FindNameIndex;
using verifyop::c::ToStdString;
using verifyop::c::ToTensor;

template <typename EditFunction>
void EditCase(verifyop_case* handle, const EditFunction& edit) noexcept {
  if (handle == nullptr || !handle->error.empty()) return;
  try {
    edit(handle->test_case);
  } catch (const std::exception& exception) {
    handle->error = exception.what();
  }
}

template <typename MakeValue>
void SetAttribute(verifyop_case* handle, const char* name, const MakeValue& value) noexcept {
  EditCase(handle, [&](Case& test_case) { test_case.op.attributes[ToStdString(name)] = value(); });
}

}  // namespace

verifyop_case* verifyop_case_new(const char* dialect, const char* op) {
  auto* handle = new (std::nothrow) verifyop_case;
  EditCase(handle,
           [&](Case& test_case) { test_case.op = {ToStdString(dialect), ToStdString(op)}; });
  return handle;
}

void verifyop_case_free(verifyop_case* test_case) { delete test_case; }

void verifyop_case_set_int(verifyop_case* test_case, const char* name, int64_t value) {
  SetAttribute(test_case, name, [&] { return value; });
}

void verifyop_case_set_float(verifyop_case* test_case, const char* name, double value) {
  SetAttribute(test_case, name, [&] { return value; });
}

void verifyop_case_set_bool(verifyop_case* test_case, const char* name, bool value) {
  SetAttribute(test_case, name, [&] { return value; });
}

void verifyop_case_set_string(verifyop_case* test_case, const char* name, const char* value) {
  SetAttribute(test_case, name, [&] { return ToStdString(value); });
}

void verifyop_case_set_ints(verifyop_case* test_case, const char* name, const int64_t* values,
                            size_t count) {
  SetAttribute(test_case, name, [&] { return CopyToVector(values, count); });
}

void verifyop_case_set_floats(verifyop_case* test_case, const char* name, const double* values,
                              size_t count) {
  SetAttribute(test_case, name, [&] { return CopyToVector(values, count); });
}

void verifyop_case_set_tensor(verifyop_case* test_case, const char* name,
                              const verifyop_tensor* value) {
  SetAttribute(test_case, name, [&] { return ToTensor(value); });
}

void verifyop_case_add_input(verifyop_case* test_case, const verifyop_tensor* input) {
  EditCase(test_case, [&](Case& edited) { edited.inputs.push_back(ToTensor(input)); });
}

void verifyop_case_add_blocked_input(verifyop_case* test_case, const verifyop_tensor* input,
                                     int64_t block_size) {
  EditCase(test_case, [&](Case& edited) {
    verifyop::Tensor tensor = ToTensor(input);
    if (!tensor.quantization) throw std::invalid_argument("a blocked input needs scales");
    tensor.quantization->block_size = block_size;
    edited.inputs.push_back(std::move(tensor));
  });
}

void verifyop_case_add_actual(verifyop_case* test_case, const verifyop_tensor* output) {
  EditCase(test_case, [&](Case& edited) { edited.actual.push_back(ToTensor(output)); });
}

void verifyop_case_set_opset(verifyop_case* test_case, int opset) {
  EditCase(test_case, [&](Case& edited) { edited.op.opset = opset; });
}

void verifyop_case_set_precision(verifyop_case* test_case, const char* precision) {
  EditCase(test_case, [&](Case& edited) {
    edited.precision = static_cast<verifyop::Precision>(
        FindNameIndex(precision, verifyop::kPrecisionNames, "precision"));
  });
}

void verifyop_case_add_approximation(verifyop_case* test_case, const char* approximation) {
  EditCase(test_case, [&](Case& edited) {
    edited.approximations.insert(verifyop::c::ToApproximation(approximation));
  });
}

void verifyop_case_set_tolerance(verifyop_case* test_case, double atol, double rtol) {
  EditCase(test_case, [&](Case& edited) { edited.tolerance = {atol, rtol}; });
}

void verifyop_case_set_device(verifyop_case* test_case, const char* label, const char* value) {
  EditCase(test_case, [&](Case& edited) {
    for (const auto& [name, field] : verifyop::kDeviceFields) {
      if (name != ToStdString(label)) continue;
      edited.device.*field = ToStdString(value);
      return;
    }
    throw std::invalid_argument("unknown device label \"" + ToStdString(label) + '"');
  });
}

void verifyop_case_want_references(verifyop_case* test_case) {
  if (test_case != nullptr) test_case->options.want_references = true;
}
