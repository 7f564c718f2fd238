#include "client/cli/checker.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/cases/case_directory.h"
#include "client/cli/reports/saving.h"
#include "client/cpp/save.h"

namespace verifyop::cli {
namespace {

// Ranks the data sets of a directory; the highest is reported. A known failure ranks just above
// MATCH, so that it cannot hide another failure.
int GetSeverity(const CaseOutcome& outcome) {
  return outcome.known ? 1 : 2 * GetSeverity(outcome.result.verdict);
}

std::vector<int> ListOmittedOutputs(const Case& test_case, const Result& result) {
  std::vector<int> indices;
  if (test_case.actual.empty()) return indices;  // The verdict is NOT_JUDGED.
  for (size_t i = test_case.actual.size(); i < result.outputs.size(); ++i)
    indices.push_back(static_cast<int>(i));
  return indices;
}

CaseOutcome MakeSkippedOutcome(const Job& job, const Case& test_case, std::string reason) {
  return {.name = job.name,
          .result = {.verdict = Verdict::kNotJudged,
                     .op = test_case.op.dialect + " " + test_case.op.name,
                     .device = test_case.device},
          .skip_reason = std::move(reason)};
}

}  // namespace

std::string GetCaseBaseName(const std::string& path) {
  std::error_code ignored;
  const auto directory =
      (std::filesystem::absolute(path, ignored) / "").lexically_normal().parent_path();
  return Recorder::SafeName(
      (directory.filename() == "case.json" ? directory.parent_path() : directory)
          .filename()
          .string());
}

CaseChecker::CaseChecker(const CheckFlags& flags, Client client,
                         std::optional<KnownFailureList> known_failures,
                         ReferenceWriter reference_writer)
    : flags_(flags),
      client_(std::move(client)),
      known_failures_(std::move(known_failures)),
      reference_writer_(std::move(reference_writer)) {
  if (!flags.save_failures.empty()) failure_recorder_.emplace(flags.save_failures);
}

CaseOutcome CaseChecker::Run(const Job& job) {
  const auto start = std::chrono::steady_clock::now();
  const absl::StatusOr<std::vector<Case>> cases = LoadJobCases(job.name);
  if (!cases.ok()) return {job.name, {.error = std::string(cases.status().message())}};
  CaseOutcome worst;
  std::string save_error;
  for (size_t i = 0; i < cases->size(); ++i) {
    CaseOutcome outcome = CheckCase(job, (*cases)[i], cases->size() > 1 ? static_cast<int>(i) : -1);
    if (save_error.empty()) save_error = outcome.result.save_error;
    if (i == 0 || GetSeverity(outcome) > GetSeverity(worst)) worst = std::move(outcome);
  }
  worst.result.save_error = std::move(save_error);
  worst.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return worst;
}

absl::StatusOr<std::vector<Case>> CaseChecker::LoadJobCases(const std::string& name) const {
  std::vector<Case> cases;
  if (!flags_.case_flags.op.empty()) {
    ABSL_ASSIGN_OR_RETURN(cases.emplace_back(), files::LoadCaseFromFlags(flags_.case_flags));
  } else if (name.ends_with(".onnx")) {
    ABSL_ASSIGN_OR_RETURN(cases.emplace_back(), files::LoadCaseFromModel(name, flags_.case_flags));
  } else {
    ABSL_ASSIGN_OR_RETURN(cases, files::LoadCases(name));
  }
  for (Case& test_case : cases) {
    test_case.device = Merged(flags_.device, test_case.device);
    if (flags_.precision != Precision::kOfTensors) test_case.precision = flags_.precision;
    test_case.approximations.insert(flags_.approximations.begin(), flags_.approximations.end());
    if (flags_.tolerance()) test_case.tolerance = flags_.tolerance();
  }
  return cases;
}

CaseOutcome CaseChecker::CheckCase(const Job& job, const Case& test_case, int data_set) {
  if (test_case.inputs.empty() && test_case.actual.empty()) {
    if (std::optional<std::string> reason = files::ReadSkipReason(job.name)) {
      CaseOutcome outcome = MakeSkippedOutcome(job, test_case, *std::move(reason));
      if (known_failures_) known_failures_->Apply(outcome);
      return outcome;
    }
  }
  CaseOutcome outcome = {
      .name = job.name,
      .result = client_.Check(test_case, {.want_references = !job.reference_directory.empty(),
                                          .want_pictures = !flags_.report.empty(),
                                          .purpose = flags_.purpose}),
      .data_set = data_set};
  outcome.omitted_outputs = ListOmittedOutputs(test_case, outcome.result);
  if (known_failures_) known_failures_->Apply(outcome);
  Result& result = outcome.result;
  if (failure_recorder_ && result.verdict != Verdict::kError && IsFailure(result.verdict)) {
    SaveWithReferences(client_, test_case, GetCaseBaseName(job.name), *failure_recorder_, result);
  }
  if (!job.reference_directory.empty()) {
    const absl::Status saved = reference_writer_.Write(
        result, job.name,
        job.reference_directory / (data_set < 0 ? "" : absl::StrCat("test_data_set_", data_set)));
    if (!saved.ok()) result.save_error = saved.message();
  }
  return outcome;
}

}  // namespace verifyop::cli
