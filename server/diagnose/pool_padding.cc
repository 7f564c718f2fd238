// ATTRIBUTE: a max pool that reads its padding as zeros.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "engines/ops/pool.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/program_edit.h"

namespace verifyop::core {
namespace {

// Returns whether the window of output element `index` extends beyond the input.
bool OverlapsPadding(const PoolParams& params, int64_t index) {
  const size_t first_axis = params.x.size() - params.windows.size();
  for (size_t i = params.windows.size(); i-- > 0; index /= params.output_sizes[i]) {
    const Window& window = params.windows[i];
    const int64_t position = index % params.output_sizes[i];
    if (window.GetInputIndex(position, 0) < 0 ||
        window.GetInputIndex(position, window.kernel - 1) >= params.x[first_axis + i])
      return true;
  }
  return false;
}

}  // namespace

void ExplainByPoolPadding(DiagnosisContext& context) {
  const auto is_max_pool = [](const ProgramStep& step) {
    const auto* pool = GetPrimitiveAs<Pool>(step);
    return pool != nullptr && pool->params().pooling == PoolKind::kMax;
  };
  const auto edit = [](StepEditor& editor) {
    return editor.AddTransform(
        editor.AddOriginal(),
        [&params = GetPrimitiveAs<Pool>(editor.step())->params()](int64_t index, double y) {
          return OverlapsPadding(params, index) ? std::max(y, 0.0) : y;
        });
  };
  for (const StepGroup& group : FindStepGroups(context, is_max_pool)) {
    if (context.AddIfConfirmed(TestStepEdit(context, group, edit),
                               {FindingKind::kAttribute,
                                DescribeStepFault(group, "the max pool's padding read as zeros"),
                                {{"attribute", "padding value"}, {"used", 0.0}}}))
      return;
  }
}

}  // namespace verifyop::core
