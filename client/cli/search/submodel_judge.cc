#include "client/cli/search/submodel_judge.h"

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "client/cli/graph/subgraph.h"

namespace verifyop::cli {

RunJudgement SubmodelJudge::Judge(const SubmodelRun& run) const {
  if (run.crashed_or_hung()) return {.failure = MakeCrashCheck(run)};
  TensorValueMap known_values = run.inputs;
  std::set<std::string> output_names;
  std::map<size_t, std::string> outputs_by_node;
  for (const auto& [name, output] : run.outputs) {
    known_values[name] = AddDumpUncertainty(output, checker_.flags().precision);
    output_names.insert(name);
    outputs_by_node[checker_.graph().producers.at(name)] = name;
  }
  RunJudgement judgement;
  for (const auto& [node, name] : outputs_by_node) {
    OutputCheck output = {checker_.PrepareCheck({known_values}, {node}, run.outputs),
                          units_.FindAncestors(name, run.units, output_names)};
    checker_.SendCheck(output.check, {.purpose = Purpose::kReplay, .omit_findings = true});
    const Verdict verdict = output.check.result.verdict;
    if (verdict == Verdict::kMismatch || verdict == Verdict::kImprecise) {
      judgement.failure = std::move(output);
      break;
    }
    if (verdict == Verdict::kError) StopIfServerIsDown();
    if (runner_.GetStopReason()) break;
    (verdict == Verdict::kMatch ? judgement.passed : judgement.undecided)
        .push_back(std::move(output));
  }
  return judgement;
}

OutputCheck SubmodelJudge::MakeCrashCheck(const SubmodelRun& run) const {
  const size_t last = checker_.graph().producers.at(run.submodel.outputs.back().tensor);
  SubgraphCheck check = checker_.PrepareCheck({run.inputs}, {last}, {});
  const Op& op = check.subgraph.status.ok() ? check.test_case.op : checker_.graph().nodes[last].op;
  check.result = {
      .verdict = Verdict::kMismatch,
      .findings = {{run.ran.status == Ran::Status::kHung ? "HANG" : "CRASH", run.ran.detail}},
      .op = op.dialect + " " + op.name,
      .device = checker_.flags().device};
  return {std::move(check), run.units};
}

void SubmodelJudge::Diagnose(SubgraphCheck& check) const {
  if (!check.has_dumped_values || !check.judged()) return;
  Result undiagnosed = std::move(check.result);
  checker_.SendCheck(check, {.purpose = checker_.flags().purpose});
  if (check.judged()) return;
  check.result = std::move(undiagnosed);
  StopIfServerIsDown();
}

SubgraphCheck SubmodelJudge::MakeUnitsCheck(const UnitSet& units, Result result) const {
  // A control-flow node stands for the inlined nodes between its inputs and its outputs.
  const Graph& graph = checker_.graph();
  TensorValueMap inputs;
  for (const std::string& name : units_.ListInputs(units)) inputs[name] = Tensor();
  for (const auto& [name, weight] : graph.weights) inputs[name] = Tensor();
  std::set<size_t> end_nodes;
  for (const size_t unit : units) {
    for (const std::string& name : units_.graph().nodes[unit].outputs) {
      if (!name.empty()) end_nodes.insert(graph.producers.at(name));
    }
  }
  return {.subgraph = ExtractSubgraph(graph, {inputs}, {end_nodes.begin(), end_nodes.end()}),
          .result = std::move(result)};
}

void SubmodelJudge::StopIfServerIsDown() const {
  if (runner_.GetStopReason()) return;
  OpList ops = client_.ListOps(checker_.graph().dialect, {.omit_engines = true});
  if (!ops.error.empty()) runner_.Stop(std::move(ops.error));
}

}  // namespace verifyop::cli
