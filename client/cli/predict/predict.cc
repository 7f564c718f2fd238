#include "client/cli/predict/predict.h"

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/model/model_run.h"
#include "client/cli/predict/prediction_summary.h"
#include "client/cli/reports/saving.h"

namespace verifyop::cli {
namespace {

// The whole prediction is one case, whose verdict gives the exit status.
GateCase MakePredictionCase(const PredictionSummary& summary) {
  constexpr size_t kMaxLines = 8;
  const Verdict verdict = !summary.unpredicted_outputs.empty() ? Verdict::kError
                          : summary.survives()                 ? Verdict::kMatch
                          : summary.overflows.empty()          ? Verdict::kImprecise
                                                               : Verdict::kMismatch;
  Result result = {.verdict = verdict,
                   .precision = summary.precision,
                   .detail_lines = {FormatPredictionConclusion(summary)}};
  for (const ReportSection& section : MakePredictionSections(summary, kMaxLines)) {
    result.detail_lines.push_back(section.heading);
    for (const std::string& line : section.lines) result.detail_lines.push_back("  " + line);
  }
  return {{absl::StrCat(summary.model, " in ", Name(summary.precision)), std::move(result)}};
}

}  // namespace

absl::StatusOr<int> RunPrediction(const ModelFlags& flags, const Client& client) {
  absl::StatusOr<LoadedModel> model = LoadModel(flags, client);
  if (!model.ok()) return ReportModelError(flags, model.status());
  const GraphChecker checker(model->graph, flags, client, model->bound_dumps);
  if (const std::vector<std::string>& problems = model->bound_dumps.problems; !problems.empty())
    return ReportModelError(flags, absl::InvalidArgumentError(problems.front()));
  const absl::StatusOr<PredictionSummary> summary = PredictModel(checker);
  if (!summary.ok()) return ReportModelError(flags, summary.status());

  std::fputs((flags.json ? FormatPredictionJson(*summary) : FormatPredictionText(*summary)).c_str(),
             stdout);
  if (!flags.json_path.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(flags.json_path, FormatPredictionJson(*summary)));
  }
  if (!flags.report.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(flags.report, FormatPredictionHtml(*summary)));
  }
  return model->gate.Finish(std::vector{MakePredictionCase(*summary)});
}

}  // namespace verifyop::cli
