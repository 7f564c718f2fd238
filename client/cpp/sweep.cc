#include "client/cpp/sweep.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "client/cpp/reply.h"
#include "client/cpp/request.h"
#include "client/cpp/save.h"
#include "verifyop/v1/sweep.pb.h"

namespace verifyop::client {
namespace {

using SweepReply = std::shared_ptr<const v1::SweepResponse>;

void EncodeTemplate(const SweepTemplate& sweep_template, v1::SweepTemplate& wire) {
  const auto encode_tensor = [](const Tensor& tensor, v1::Tensor& destination) {
    destination = MakeUnaryRequest(MakeRequest({.actual = {tensor}}, {}, {})).actual(0);
    if (tensor.content != Tensor::Content::kAbsent)
      destination.set_dtype(static_cast<v1::DataType>(tensor.dtype));
  };
  *wire.mutable_op() = MakeRequest({.op = sweep_template.op}, {}, {}).header.op();
  for (const SweepTemplate::Input& input : sweep_template.inputs) {
    v1::TemplateInput& entry = *wire.add_inputs();
    encode_tensor(input.tensor, *entry.mutable_tensor());
    entry.set_constant(input.constant);
    entry.set_min_value(input.min_value);
    entry.set_max_value(input.max_value);
  }
  for (const Tensor& output : sweep_template.outputs) encode_tensor(output, *wire.add_outputs());
}

// Returns why a tensor of `templates` is unsafe to read, or nullopt.
std::optional<std::string> FindTemplateProblem(const std::vector<SweepTemplate>& templates) {
  for (const SweepTemplate& sweep_template : templates) {
    Case test_case = {.op = sweep_template.op, .actual = sweep_template.outputs};
    for (const SweepTemplate::Input& input : sweep_template.inputs)
      test_case.inputs.push_back(input.tensor);
    if (const std::optional<std::string> problem = CaseProblem(test_case))
      return "a template of " + sweep_template.op.name + ": " + *problem;
  }
  return std::nullopt;
}

v1::SweepRequest MakeInitialRequest(const SweepOptions& options, const Device& device) {
  v1::SweepRequest request;
  v1::SweepPlan& plan = *request.mutable_plan();
  plan.set_dialect(options.dialect);
  plan.mutable_ops()->Assign(options.ops.begin(), options.ops.end());
  plan.set_cases(options.cases);
  plan.set_seed(options.seed);
  plan.set_opset(options.opset);
  plan.set_precision(static_cast<v1::Precision>(options.precision));
  for (const Approximation approximation : options.approximations)
    plan.add_approximations(static_cast<v1::Approximation>(approximation));
  if (options.dtype) plan.set_dtype(static_cast<v1::DataType>(*options.dtype));
  for (const SweepTemplate& sweep_template : options.templates)
    EncodeTemplate(sweep_template, *plan.add_templates());
  *request.mutable_device() = MakeRequest({}, device, {}).header.device();
  return request;
}

std::optional<Quantization> DecodeQuantization(const v1::Tensor& tensor) {
  if (!tensor.has_quantization()) return std::nullopt;
  const v1::Quantization& wire = tensor.quantization();
  return Quantization{{wire.scales().begin(), wire.scales().end()},
                      {wire.zero_points().begin(), wire.zero_points().end()},
                      wire.axis(),
                      static_cast<BlockFormat>(wire.block_format()),
                      wire.block_size()};
}

Trial DecodeTrial(const SweepReply& reply, const Device& device) {
  const v1::SweepCase& next = reply->next();
  Trial trial = {.item = {.op = client::Decode(next.op()),
                          .precision = static_cast<Precision>(next.precision()),
                          .device = device},
                 .constant_inputs = {next.constant_inputs().begin(), next.constant_inputs().end()},
                 .onnx_model = next.onnx_model()};
  for (const v1::Tensor& input : next.inputs())
    trial.item.inputs.emplace_back(client::Decode(input, reply)).quantization =
        DecodeQuantization(input);
  for (const v1::Tensor& output : next.outputs()) {
    const auto dtype = static_cast<DType>(output.dtype());
    const Shape shape(output.shape().begin(), output.shape().end());
    const auto buffer = std::make_shared<std::vector<char>>(
        ElementCount(shape) * SizeOf(dtype), next.markers().at(trial.buffers.size()));
    trial.buffers.push_back(buffer->data());
    Tensor& prefilled =
        trial.item.actual.emplace_back(dtype, buffer->data(), buffer->size(), shape);
    prefilled.quantization = DecodeQuantization(output);
    prefilled.owner = buffer;
  }
  return trial;
}

Ran RunCatchingExceptions(const Backend& backend, Trial& trial) {
  try {
    return backend(trial);
  } catch (const std::exception& exception) {
    return Ran::Crashed(std::string("The back end threw: ") + exception.what());
  }
}

// Returns a packed copy that owns its data, since the back end may reuse its buffers in the next
// trial.
Tensor DeepCopyTensor(const Tensor& tensor) {
  Tensor copy = Packed(tensor);
  if (!HasValues(copy)) return copy;
  const auto* begin = static_cast<const char*>(copy.data);
  const auto bytes = std::make_shared<const std::vector<char>>(begin, begin + copy.bytes);
  copy.data = bytes->data();
  copy.owner = bytes;
  return copy;
}

SweepCounts DecodeCounts(const v1::SweepCounts& wire) {
  return {wire.passed(),   wire.failed(),        wire.declined(),        wire.inconclusive(),
          wire.skipped(),  wire.exact(),         wire.extra_runs(),      wire.reduced(),
          wire.measured(), wire.log_error_sum(), wire.judged_templates()};
}

void AccumulateCounts(const SweepCounts& increment, SweepCounts& total) {
  for (const auto field : {&SweepCounts::passed, &SweepCounts::failed, &SweepCounts::declined,
                           &SweepCounts::inconclusive, &SweepCounts::skipped, &SweepCounts::exact,
                           &SweepCounts::extra_runs, &SweepCounts::reduced, &SweepCounts::measured,
                           &SweepCounts::judged_templates})
    total.*field += increment.*field;
  total.log_error_sum += increment.log_error_sum;
}

// A trial, how its run ended and, once the server has judged it, its result.
struct TrialRecord {
  Trial trial;
  Ran run_result;
  Result result;
  // Where it is saved until its operator is finished. Empty if saving failed.
  std::optional<std::filesystem::path> checkpoint;
};

void RemoveCheckpoint(const std::filesystem::path& checkpoint) {
  if (checkpoint.empty()) return;
  std::error_code ignored;
  std::filesystem::remove_all(checkpoint, ignored);
  std::filesystem::remove(checkpoint.parent_path(), ignored);  // Fails unless it is empty.
}

bool HasJudgedCase(const SweepCounts& counts) { return counts.passed + counts.failed > 0; }

// Returns an error message if `report` has no judged case, or none of an operator or a template in
// `options`.
std::string CheckCoverage(const SweepReport& report, const SweepOptions& options) {
  std::string unjudged_ops;
  for (const SweptOp& op : report.ops) {
    const auto template_count = std::ranges::count_if(
        options.templates, [&](const SweepTemplate& entry) { return entry.op.name == op.op; });
    const auto unjudged_count = template_count - op.counts.judged_templates;
    std::string unjudged;
    if (unjudged_count > 0 && op.omitted_cases == 0) {
      unjudged = std::to_string(unjudged_count) + " of the " + std::to_string(template_count) +
                 " distinct " + op.op + " nodes";
    } else if (!options.ops.empty() && !HasJudgedCase(op.counts)) {
      unjudged = op.op;
    }
    if (!unjudged.empty()) unjudged_ops += (unjudged_ops.empty() ? "" : ", ") + unjudged;
  }
  if (!unjudged_ops.empty()) return "the sweep judged no case of " + unjudged_ops;
  return HasJudgedCase(report.counts) ? "" : "the sweep judged no case, so it shows nothing";
}

class SweepRunner {
 public:
  SweepRunner(Connection& connection, const SweepOptions& options, const Backend& backend)
      : connection_(connection),
        options_(options),
        backend_(backend),
        device_(ResolveDevice(options.device, connection.options())),
        request_(MakeInitialRequest(options, device_)) {}

  SweepReport Run() && {
    for (bool done = false; !done && report_.error.empty();) {
      const auto reply = std::make_shared<v1::SweepResponse>();
      report_.error = connection_.Sweep(request_, *reply);
      if (!report_.error.empty()) break;
      *request_.mutable_state() = reply->state();
      if (reply->has_evidence()) RetainLastTrial(reply);
      if (reply->has_finished()) FinishOp(reply->finished());
      UpdateCheckpoints();
      request_.clear_status();
      request_.clear_actual();
      if (reply->has_next()) RunNextTrial(reply);
      done = reply->done();
    }
    if (report_.error.empty()) {
      report_.error = CheckCoverage(report_, options_);
    } else {
      FinishInterruptedOp();
    }
    return std::move(report_);
  }

 private:
  void RunNextTrial(const SweepReply& reply) {
    last_trial_ = {DecodeTrial(reply, device_)};
    last_trial_.trial.item.approximations = options_.approximations;
    current_op_ = reply->next().op().op();
    // Pass a copy to the back end, so that only its changes to the outputs take effect.
    Trial trial_copy = last_trial_.trial;
    last_trial_.run_result = RunCatchingExceptions(backend_, trial_copy);
    const Ran& run_result = last_trial_.run_result;
    if (run_result.status == Ran::Status::kStopped)
      report_.error =
          run_result.detail.empty() ? "the back end stopped the sweep" : run_result.detail;
    if (run_result.status == Ran::Status::kDeclined && decline_reason_.empty())
      decline_reason_ = run_result.detail;
    request_.set_status(static_cast<v1::RunStatus>(run_result.status));
    std::vector<Tensor>& actual = last_trial_.trial.item.actual;
    const std::vector<Tensor> expected_outputs = std::exchange(actual, {});
    if (run_result.status != Ran::Status::kDone) return;
    if (const std::optional<std::string> validation_error =
            CaseProblem({.actual = trial_copy.item.actual})) {
      report_.error = *validation_error;
      return;
    }
    for (const Tensor& output : trial_copy.item.actual) actual.push_back(DeepCopyTensor(output));
    for (size_t i = 0; i < std::min(actual.size(), expected_outputs.size()); ++i)
      actual[i].quantization = expected_outputs[i].quantization;
    request_.mutable_actual()->Swap(
        MakeUnaryRequest(MakeRequest({.actual = actual}, {}, {})).mutable_actual());
  }

  void RetainLastTrial(const SweepReply& reply) {
    const v1::SweepEvidence& wire = reply->evidence();
    TrialRecord& record = failure_records_[wire.failure_id()];
    obsolete_checkpoints_.push_back(record.checkpoint.value_or(""));
    record = std::move(last_trial_);
    Case& test_case = record.trial.item;
    if (wire.has_verdict()) {
      record.result =
          client::Decode(std::shared_ptr<const v1::VerifyOpResponse>(reply, &wire.verdict()));
      test_case.precision = record.result.precision;
      if (wire.exact()) test_case.tolerance = Tolerance();
    } else {
      record.result.error = record.run_result.detail;
    }
    record.result.op = test_case.op.dialect + " " + test_case.op.name;
    record.result.device = device_;
  }

  // Keeps the current operator's failures on disk, in case this process crashes or is killed.
  void UpdateCheckpoints() {
    std::set<int> current_ids;
    for (const v1::SweepState::Cause& cause : request_.state().causes()) {
      current_ids.insert(cause.failure().id());
      TrialRecord& record = failure_records_[cause.failure().id()];
      if (!record.checkpoint)
        record.checkpoint =
            SaveSweepFailure(cause.failure(), GetSaveRoot() / "unfinished").result.saved_to;
    }
    std::erase_if(failure_records_, [&](const auto& entry) {
      if (current_ids.contains(entry.first)) return false;
      obsolete_checkpoints_.push_back(entry.second.checkpoint.value_or(""));
      return true;
    });
    for (const auto& checkpoint : std::exchange(obsolete_checkpoints_, {}))
      RemoveCheckpoint(checkpoint);
  }

  void FinishOp(const v1::SweptOp& wire) {
    SweptOp& op = report_.ops.emplace_back(SweptOp{wire.op(),
                                                   DecodeCounts(wire.counts()),
                                                   {},
                                                   std::exchange(decline_reason_, {}),
                                                   wire.omitted_cases()});
    for (const v1::SweepFailure& failure : wire.failures()) {
      op.failures.push_back(SaveSweepFailure(failure, GetSaveRoot()));
      // If it could not be saved, the checkpoint is the only copy.
      if (!op.failures.back().result.save_error.empty()) failure_records_.erase(failure.id());
    }
    request_.mutable_state()->clear_causes();
    UpdateCheckpoints();
    AccumulateCounts(op.counts, report_.counts);
    if (options_.on_op) options_.on_op(op);
  }

  // Reports the current operator from the last state, since the server may be unreachable.
  void FinishInterruptedOp() {
    const v1::SweepState& state = request_.state();
    if (DecodeCounts(state.counts()).cases() == 0) return;
    v1::SweptOp op;
    op.set_op(current_op_);
    *op.mutable_counts() = state.counts();
    for (const v1::SweepState::Cause& cause : state.causes()) *op.add_failures() = cause.failure();
    FinishOp(op);
  }

  std::filesystem::path GetSaveRoot() const {
    const std::string& root =
        options_.save_dir.empty() ? connection_.options().save_dir : options_.save_dir;
    return root.empty() ? "verifyop-failures" : root;
  }

  SweepFailure SaveSweepFailure(const v1::SweepFailure& wire, const std::filesystem::path& root) {
    const TrialRecord& record = failure_records_[wire.id()];
    SweepFailure failure = {
        wire.kind(),       wire.smallest_case(), {wire.needs().begin(), wire.needs().end()},
        wire.first_case(), wire.cases(),         wire.fully_shrunk(),
        record.result};
    Recorder recorder(root);
    std::string description;
    for (const std::string& line : Details(failure)) description += line + "\n";
    description += "The sweep's seed was " + std::to_string(options_.seed) + ".\n";
    const Attachments attachments = {{"sweep.txt", description},
                                     {"model.onnx", record.trial.onnx_model},
                                     {"device.log", record.run_result.log}};
    SaveFailure(record.trial.item, record.trial.item.op.name + "-" + failure.kind, recorder,
                failure.result, attachments);
    return failure;
  }

  Connection& connection_;
  const SweepOptions& options_;
  const Backend& backend_;
  const Device device_;
  v1::SweepRequest request_;
  TrialRecord last_trial_;
  std::map<int, TrialRecord> failure_records_;  // By failure id, for the current operator.
  std::vector<std::filesystem::path> obsolete_checkpoints_;
  std::string current_op_;
  std::string decline_reason_;
  SweepReport report_;
};

}  // namespace

SweepReport RunSweep(Connection& connection, const SweepOptions& options, const Backend& backend) {
  if (!backend) return {.error = "the sweep has no back end to run its cases"};
  if (const auto problem = FindTemplateProblem(options.templates)) return {.error = *problem};
  return SweepRunner(connection, options, backend).Run();
}

}  // namespace verifyop::client
