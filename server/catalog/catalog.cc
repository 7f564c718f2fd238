#include "server/catalog/catalog.h"

#include <cstddef>
#include <map>
#include <mutex>
#include <variant>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/onednn/engine.h"
#include "engines/program/run.h"
#include "server/dialects/dialects.h"
#include "server/sweep/cases.h"

namespace verifyop::core {
namespace {

OpInfo MakeOpInfo(const Dialect& dialect, const OpDef& op) {
  OpInfo info = {.dialect = dialect.name,
                 .op = op.name,
                 .inputs = op.inputs,
                 .since_opset = op.since_opset,
                 .shape_only_inputs = op.shape_only_inputs,
                 .role = op.role};
  for (const AttributeDef& def : op.attributes) {
    const bool has_default = !std::holds_alternative<std::monostate>(def.default_value);
    info.attributes.push_back({def.name, std::string(Name(def.type)),
                               has_default ? ToString(def.default_value) : "", def.required,
                               def.choices});
  }
  return info;
}

// String attributes, such as a resize's mode, select among primitives, so each choice adds samples.
size_t GetSampleCount(const OpDef& op) {
  constexpr size_t kBaseCount = 4;
  constexpr size_t kCountPerChoice = 8;
  size_t count = kBaseCount;
  for (const AttributeDef& def : op.attributes) count += kCountPerChoice * def.choices.size();
  return count;
}

// Returns the libraries that have a kernel for a step of one of the sample cases of `op`.
std::vector<std::string> DeriveEngines(const Dialect& dialect, const OpDef& op) {
  const size_t sample_count = GetSampleCount(op);
  sweep::SweepTarget target = {
      .dialect = dialect.name,
      .def = op,
      .opset = op.since_opset,
      .quantized = dialect.quantizes_outputs && op.role == OpRole::kQuantize};
  bool on_cpu = false;
  bool on_gpu = false;
  for (; target.seed < sample_count && !(on_cpu && on_gpu); ++target.seed) {
    const Program program = sweep::LowerSampleCase(target);
    for (const ProgramStep& step : program.steps()) {
      if (!MayRunOnEngine(step)) continue;
      on_cpu = on_cpu || OneDnnSupports(*step.primitive);
      on_gpu = on_gpu || FindGpuMapping(*step.primitive) != nullptr;
    }
  }
  std::vector<std::string> engines;
  if (on_cpu) engines.emplace_back("oneDNN");
  if (on_gpu) engines.emplace_back("CUDA");
  return engines;
}

std::vector<std::string> GetEngines(const Dialect& dialect, const OpDef& op) {
  static std::mutex mutex;
  static absl::NoDestructor<std::map<const OpDef*, std::vector<std::string>>> cache;
  const std::scoped_lock lock(mutex);
  if (!cache->contains(&op)) cache->emplace(&op, DeriveEngines(dialect, op));
  return cache->at(&op);
}

}  // namespace

absl::StatusOr<std::vector<OpInfo>> ListOps(std::string_view dialect, bool omit_engines) {
  if (!dialect.empty()) {
    ABSL_RETURN_IF_ERROR(FindDialect(dialect).status());
  }
  std::vector<OpInfo> ops;
  for (const Dialect& candidate : GetDialects()) {
    if (!dialect.empty() && candidate.name != dialect) continue;
    for (const OpDef& op : candidate.ops) {
      ops.push_back(MakeOpInfo(candidate, op));
      if (!omit_engines) ops.back().engines = GetEngines(candidate, op);
    }
  }
  return ops;
}

}  // namespace verifyop::core
