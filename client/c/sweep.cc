// verifyop_sweep and the verifyop_trial accessors.

#include <algorithm>
#include <cstddef>
#include <exception>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "client/c/convert.h"
#include "client/c/handles.h"
#include "verifyop/case_json.h"

struct verifyop_trial {
  verifyop::Trial& trial;
  std::string json;
  std::string detail;
};

namespace {

using verifyop::Ran;
using verifyop::SweepReport;

verifyop::SweepOptions ToSweepOptions(const verifyop_sweep_options& c_options) {
  using verifyop::c::FindNameIndex;
  using verifyop::c::ToStdString;
  verifyop::SweepOptions options = {
      .dialect = ToStdString(c_options.dialect),
      .cases = c_options.cases,
      .seed = c_options.seed,
      .opset = c_options.opset,
      .precision = static_cast<verifyop::Precision>(
          FindNameIndex(c_options.precision, verifyop::kPrecisionNames, "precision")),
      .device = {ToStdString(c_options.device_model), ToStdString(c_options.os_version),
                 ToStdString(c_options.runtime), ToStdString(c_options.runtime_version),
                 ToStdString(c_options.backend)},
      .save_dir = ToStdString(c_options.save_dir)};
  for (const char* op : verifyop::c::CopyToVector(c_options.ops, c_options.op_count))
    options.ops.push_back(ToStdString(op));
  if (c_options.dtype != nullptr) options.dtype = verifyop::c::ToDType(c_options.dtype);
  return options;
}

// Stores `report` as a verifyop_result, so that the result accessors also work for a sweep.
void ConvertReportToResult(const SweepReport& report, verifyop_result& result_handle) {
  verifyop::Result& result = result_handle.result;
  result.error = report.error;
  if (report.error.empty())
    result.verdict = report.passed() ? verifyop::Verdict::kMatch : verifyop::Verdict::kMismatch;
  for (const verifyop::SweptOp& op : report.ops) {
    for (const verifyop::SweepFailure& failure : op.failures) {
      std::string summary;
      for (const std::string& line : Details(failure)) summary += line + "\n";
      result.findings.push_back({failure.kind, summary});
    }
  }
  result_handle.text = Describe(report);
  result_handle.json = ToJson(report);
}

bool ExportTensor(const std::vector<verifyop::Tensor>& tensors, size_t index,
                  verifyop_tensor* c_tensor) {
  if (c_tensor == nullptr || index >= tensors.size()) return false;
  *c_tensor = verifyop::c::ToCTensor(tensors[index]);
  return HasValues(tensors[index]);
}

const verifyop::Attribute::Value* FindAttribute(const verifyop_trial* handle, const char* name) {
  if (handle == nullptr) return nullptr;
  const auto found = handle->trial.item.op.attributes.find(verifyop::c::ToStdString(name));
  return found == handle->trial.item.op.attributes.end() ? nullptr : &found->second.value;
}

}  // namespace

verifyop_result* verifyop_sweep(const verifyop_client* client,
                                const verifyop_sweep_options* options, verifyop_backend backend,
                                void* context) {
  return verifyop_sweep_with_approximations(client, options, nullptr, 0, backend, context);
}

verifyop_result* verifyop_sweep_with_approximations(const verifyop_client* client,
                                                    const verifyop_sweep_options* options,
                                                    const char* const* approximations,
                                                    size_t approximation_count,
                                                    verifyop_backend backend, void* context) {
  return verifyop::c::MakeResultHandle([&](verifyop_result& result_handle) {
    if (client == nullptr || options == nullptr || backend == nullptr)
      throw std::invalid_argument("verifyop_sweep: client, options or backend is null");
    const auto run = [&](verifyop::Trial& trial) {
      verifyop_trial handle = {trial, verifyop::json::CaseObject(trial.item)};
      const int status = backend(&handle, context);
      if (status < VERIFYOP_DONE || status > VERIFYOP_STOPPED)
        return Ran::Stopped("the back end returned " + std::to_string(status));
      return Ran{static_cast<Ran::Status>(status + 1), handle.detail};
    };
    verifyop::SweepOptions sweep_options = ToSweepOptions(*options);
    for (const char* name : verifyop::c::CopyToVector(approximations, approximation_count))
      sweep_options.approximations.insert(verifyop::c::ToApproximation(name));
    ConvertReportToResult(client->client.Sweep(sweep_options, run), result_handle);
  });
}

const char* verifyop_trial_op(const verifyop_trial* trial) {
  return trial != nullptr ? trial->trial.item.op.name.c_str() : "";
}

const char* verifyop_trial_json(const verifyop_trial* trial) {
  return trial != nullptr ? trial->json.c_str() : "{}";
}

double verifyop_trial_number(const verifyop_trial* trial, const char* name, size_t index,
                             double fallback) {
  const verifyop::Attribute::Value* value = FindAttribute(trial, name);
  if (const auto* number = std::get_if<int64_t>(value)) return static_cast<double>(*number);
  if (const auto* real = std::get_if<double>(value)) return *real;
  if (const auto* flag = std::get_if<bool>(value)) return *flag ? 1 : 0;
  if (const auto* ints = std::get_if<std::vector<int64_t>>(value);
      ints != nullptr && index < ints->size())
    return static_cast<double>((*ints)[index]);
  const auto* reals = std::get_if<std::vector<double>>(value);
  return reals != nullptr && index < reals->size() ? (*reals)[index] : fallback;
}

const char* verifyop_trial_string(const verifyop_trial* trial, const char* name,
                                  const char* fallback) {
  const auto* text = std::get_if<std::string>(FindAttribute(trial, name));
  return text != nullptr ? text->c_str() : fallback;
}

size_t verifyop_trial_input_count(const verifyop_trial* trial) {
  return trial != nullptr ? trial->trial.item.inputs.size() : 0;
}

bool verifyop_trial_input(const verifyop_trial* trial, size_t index, verifyop_tensor* input) {
  return trial != nullptr && ExportTensor(trial->trial.item.inputs, index, input);
}

bool verifyop_trial_is_constant(const verifyop_trial* trial, size_t input) {
  return trial != nullptr &&
         std::ranges::count(trial->trial.constant_inputs, static_cast<int>(input)) > 0;
}

void* verifyop_trial_output(verifyop_trial* trial, size_t index, verifyop_tensor* output) {
  if (trial == nullptr || index >= trial->trial.buffers.size()) return nullptr;
  ExportTensor(trial->trial.item.actual, index, output);
  return trial->trial.buffers[index];
}

void verifyop_trial_replace_output(verifyop_trial* trial, size_t index,
                                   const verifyop_tensor* output) {
  if (trial == nullptr || index >= trial->trial.item.actual.size()) return;
  try {
    trial->trial.item.actual[index] = verifyop::c::ToTensor(output);
  } catch (const std::exception&) {
    trial->trial.item.actual[index] = {};  // The server rejects a run that lacks an output.
  }
}

const void* verifyop_trial_onnx_model(const verifyop_trial* trial, size_t* bytes) {
  const bool has_model = trial != nullptr && !trial->trial.onnx_model.empty();
  if (bytes != nullptr) *bytes = has_model ? trial->trial.onnx_model.size() : 0;
  return has_model ? trial->trial.onnx_model.data() : nullptr;
}

void verifyop_trial_explain(verifyop_trial* trial, const char* text) {
  if (trial != nullptr) trial->detail = verifyop::c::ToStdString(text);
}
