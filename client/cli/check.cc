#include "client/cli/check.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/cases/case_search.h"
#include "client/cli/checker.h"
#include "client/cli/in_order.h"
#include "client/cli/reports/junit.h"
#include "client/cli/reports/saving.h"
#include "client/cli/reports/terminal.h"
#include "client/cli/session.h"
#include "client/cli/tensor_files/tensor_entry.h"
#include "client/report/html.h"
#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

// Keeps the report of a large run small.
constexpr int kMaxPictures = 40;

absl::Status CheckUsage(const CheckFlags& flags) {
  const files::CaseFlags& case_flags = flags.case_flags;
  if (case_flags.op.empty() == flags.cases.empty()) {
    return InvalidArgumentError(
        "name either cases or an --op; `verifyop check --help` has examples");
  }
  const bool one_model = flags.cases.size() == 1 && flags.cases.front().ends_with(".onnx");
  if (case_flags.op.empty() && !one_model &&
      !(case_flags.inputs.empty() && case_flags.actual.empty())) {
    return InvalidArgumentError("--input and --actual go with --op or with one .onnx file");
  }
  return absl::OkStatus();
}

std::vector<Job> PlanJobs(const CheckFlags& flags) {
  std::vector<Job> jobs;
  if (!flags.case_flags.op.empty()) jobs.push_back({flags.case_flags.op});
  for (const std::string& argument : flags.cases) {
    for (std::string& name : files::FindCases(argument)) jobs.push_back({std::move(name)});
  }
  if (flags.save_reference.empty()) return jobs;
  std::set<std::string> used_names;  // In lower case, since some file systems ignore case.
  std::map<std::string, int> last_suffixes;
  for (Job& job : jobs) {
    const std::string base_name = GetCaseBaseName(job.name);
    int& suffix = last_suffixes.try_emplace(base_name, 1).first->second;
    std::string name = base_name;
    while (!used_names.insert(absl::AsciiStrToLower(name)).second)
      name = absl::StrCat(base_name, "-", ++suffix);
    job.reference_directory =
        std::filesystem::path(flags.save_reference) / (jobs.size() > 1 ? name : "");
  }
  return jobs;
}

// Returns the canonical paths of the tensor files that `jobs` and `flags` name.
std::set<std::filesystem::path> ListInputFiles(const std::vector<Job>& jobs,
                                               const files::CaseFlags& flags) {
  std::set<std::filesystem::path> paths;
  for (const Job& job : jobs) paths.insert_range(files::ListCaseFiles(job.name));
  for (const auto* tensor_flags : {&flags.inputs, &flags.actual}) {
    for (const std::string& flag : *tensor_flags) {
      paths.insert_range(
          files::ListNamedFiles(files::ParseTensorFlag(flag).value_or(files::Json()), "."));
    }
  }
  return paths;
}

// An exception such as std::bad_alloc must fail only this `job`.
CaseOutcome RunCatchingExceptions(CaseChecker& checker, const Job& job) {
  try {
    return checker.Run(job);
  } catch (const std::exception& exception) {
    return {job.name, {.error = exception.what()}};
  }
}

// Frees the tensors of `result`, which no report needs, to bound the memory of a long run.
void ReleaseTensors(Result& result, bool keep_pictures) {
  result.reply.reset();
  for (Output& output : result.outputs) {
    output.cpu = output.gpu = {};
    if (!keep_pictures) output.picture.reset();
  }
}

}  // namespace

absl::StatusOr<int> RunCheck(const CheckFlags& flags, const ClientOptions& connection) {
  ABSL_RETURN_IF_ERROR(CheckUsage(flags));
  std::optional<KnownFailureList> known_failures;
  if (!flags.gate.known_failures_path.empty()) {
    ABSL_ASSIGN_OR_RETURN(known_failures, KnownFailureList::Read(flags.gate.known_failures_path));
  }
  const std::vector<Job> jobs = PlanJobs(flags);
  ABSL_ASSIGN_OR_RETURN(const Session session, OpenSession(connection));
  CaseChecker checker(
      flags, session.client, std::move(known_failures),
      ReferenceWriter(flags.save_reference.empty() ? std::set<std::filesystem::path>()
                                                   : ListInputFiles(jobs, flags.case_flags)));

  TerminalReporter terminal(jobs.size(), flags.json);
  std::vector<CaseOutcome> outcomes;
  int failure_count = 0;
  RunInOrder(
      jobs.size(), flags.jobs,
      [&](size_t index) { return RunCatchingExceptions(checker, jobs[index]); },
      [&](CaseOutcome outcome) {
        terminal.Print(outcome);
        const bool draw = outcome.result.matches() ? jobs.size() <= kMaxPictures / 2
                                                   : failure_count++ < kMaxPictures;
        ReleaseTensors(outcome.result, draw);
        outcomes.push_back(std::move(outcome));
      });
  terminal.Finish(outcomes);

  absl::Status write_status;
  if (!flags.report.empty())
    write_status.Update(WriteReport(flags.report, FormatHtmlReport(outcomes)));
  if (!flags.gate.junit_path.empty())
    write_status.Update(WriteReport(flags.gate.junit_path, FormatJunitReport(outcomes)));
  ABSL_RETURN_IF_ERROR(write_status);
  return GetExitStatus(outcomes);
}

}  // namespace verifyop::cli
