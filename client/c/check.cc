// The C API functions that check or record a case, and the verifyop_result accessors.

#include <exception>
#include <limits>
#include <mutex>
#include <stdexcept>
#include <string>

#include "client/c/convert.h"
#include "client/c/handles.h"
#include "verifyop/detect_device.h"
#include "verifyop/recorder.h"

namespace {

using verifyop::Result;
using verifyop::Tensor;
using verifyop::c::MakeResultHandle;
using verifyop::c::ToStdString;

const verifyop::Case& GetCaseOrThrow(const verifyop_case* handle) {
  if (handle == nullptr) throw std::invalid_argument("the case is null");
  if (!handle->error.empty()) throw std::invalid_argument(handle->error);
  return handle->test_case;
}

const char* GetCachedText(const verifyop_result& handle, std::string& cache,
                          std::string (*format)(const Result&)) noexcept {
  const std::scoped_lock lock(handle.mutex);
  if (cache.empty()) cache = format(handle.result);
  return cache.c_str();
}

const verifyop::Finding* GetFindingOrNull(const verifyop_result* handle, size_t index) {
  const bool exists = handle != nullptr && index < handle->result.findings.size();
  return exists ? &handle->result.findings[index] : nullptr;
}

}  // namespace

verifyop_client* verifyop_client_new(const verifyop_client_options* options) {
  const verifyop_client_options effective_options =
      options != nullptr ? *options : verifyop_client_options{};
  try {
    return new verifyop_client{
        verifyop::Client({.server = ToStdString(effective_options.server),
                          .token = ToStdString(effective_options.token),
                          .ca_file = ToStdString(effective_options.ca_file),
                          .cert_file = ToStdString(effective_options.cert_file),
                          .key_file = ToStdString(effective_options.key_file),
                          .save_dir = ToStdString(effective_options.save_dir),
                          .timeout_seconds = effective_options.timeout_seconds})};
  } catch (const std::exception&) {
    return nullptr;
  }
}

void verifyop_client_free(verifyop_client* client) { delete client; }

verifyop_result* verifyop_check(const verifyop_client* client, const verifyop_case* test_case) {
  return MakeResultHandle([&](verifyop_result& handle) {
    const verifyop::Case& valid_case = GetCaseOrThrow(test_case);
    if (client == nullptr) throw std::invalid_argument("the client is null");
    handle.result = client->client.Check(valid_case, test_case->options);
  });
}

verifyop_result* verifyop_record(const char* root, const verifyop_case* test_case) {
  return MakeResultHandle([&](verifyop_result& handle) {
    verifyop::Case labeled_case = GetCaseOrThrow(test_case);
    labeled_case.device = verifyop::AddDetectedLabels(labeled_case.device);
    const verifyop::Recording recording =
        verifyop::Recorder(ToStdString(root)).Record(labeled_case);
    if (!recording.ok()) throw std::runtime_error(recording.error());
    handle.result.verdict = verifyop::Verdict::kNotJudged;
    handle.text = recording.folder().string();
  });
}

verifyop_verdict verifyop_result_verdict(const verifyop_result* result) {
  return result != nullptr ? static_cast<verifyop_verdict>(result->result.verdict) : VERIFYOP_ERROR;
}

const char* verifyop_result_text(const verifyop_result* result) {
  return result != nullptr ? GetCachedText(*result, result->text, verifyop::Describe) : "ERROR";
}

const char* verifyop_result_json(const verifyop_result* result) {
  return result != nullptr ? GetCachedText(*result, result->json, verifyop::ToJson) : "{}";
}

const char* verifyop_result_finding_kind(const verifyop_result* result, size_t index) {
  const verifyop::Finding* finding = GetFindingOrNull(result, index);
  return finding != nullptr ? finding->kind.c_str() : nullptr;
}

const char* verifyop_result_finding_summary(const verifyop_result* result, size_t index) {
  const verifyop::Finding* finding = GetFindingOrNull(result, index);
  return finding != nullptr ? finding->summary.c_str() : nullptr;
}

double verifyop_result_detection_limit(const verifyop_result* result, size_t output) {
  constexpr double kNotJudged = std::numeric_limits<double>::quiet_NaN();
  if (result == nullptr || output >= result->result.outputs.size()) return kNotJudged;
  return result->result.outputs[output].detection_limit.value_or(kNotJudged);
}

bool verifyop_result_reference(const verifyop_result* result, size_t output,
                               verifyop_tensor* reference) {
  if (result == nullptr || reference == nullptr || output >= result->result.outputs.size())
    return false;
  const Tensor& cpu = result->result.outputs[output].cpu;
  *reference = verifyop::c::ToCTensor(cpu);
  return HasValues(cpu);
}

void verifyop_result_free(verifyop_result* result) { delete result; }
