// LAYOUT: a strided view that the device read or wrote as if it were dense.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

constexpr const char* kMakeContiguousAdvice =
    "Make the view contiguous before this operator. If the output is then right, the kernel "
    "ignores strides.";

bool TryDenseReads(DiagnosisContext& context, std::span<const DataInput> views) {
  std::optional<ModifiedRun> run = ModifiedRun::Create(context, [&](Request& request) {
    for (const DataInput& view : views) {
      RequestTensor& input = request.inputs[view.key];
      input.tensor =
          Tensor::Borrow(input.view_buffer.dtype(), input.tensor.shape(), input.view_buffer.data());
    }
  });
  const auto describe = [&](std::string* out, const DataInput& view) {
    absl::StrAppend(out, "the strides ",
                    ToString(context.request().inputs.at(view.key).view_strides), " of ",
                    view.description);
  };
  return context.AddIfConfirmed(
      run ? run->TestAgainstOutput() : std::nullopt,
      {FindingKind::kLayout,
       absl::StrCat("The output is the result with ", absl::StrJoin(views, " and ", describe),
                    " ignored: the device read the buffer as if it were dense."),
       {{"input", int64_t{views.front().index}},
        {"strides", context.request().inputs.at(views.front().key).view_strides}},
       kMakeContiguousAdvice});
}

// The elements of the view that lie beyond the dense result hold unknown values.
void TryDenseWrite(DiagnosisContext& context) {
  const RequestTensor& actual = context.verification().lowered.actual[context.output_index()];
  if (!actual.view_buffer.present() || actual.view_strides.size() != context.shape().size()) return;
  const Hypothesis buffer = MakeEmbeddedHypothesis(
      context.expected().WithShape({context.expected().size()}), {0}, actual.view_buffer.shape());
  const auto view = [&](const Tensor& tensor) {
    return MakeStridedView(tensor, context.shape(), actual.view_strides);
  };
  std::optional<PredictionFit> fit = context.TestHypothesis({view(buffer.predicted)});
  if (!fit) fit = context.TestHypothesis({view(buffer.predicted), view(buffer.coverage_mask)});
  context.AddIfConfirmed(
      fit, {FindingKind::kLayout,
            absl::StrCat("The output is the reference with the output's strides ",
                         ToString(actual.view_strides),
                         " ignored: the device wrote the buffer as if it were dense."),
            {{"strides", actual.view_strides}},
            kMakeContiguousAdvice});
}

}  // namespace

void ExplainByViewStrides(DiagnosisContext& context) {
  std::vector<DataInput> views = ListDataInputs(context);
  std::erase_if(views, [&](const DataInput& input) {
    return !context.request().inputs.at(input.key).view_buffer.present();
  });
  TryDenseWrite(context);
  for (const DataInput& view : views) {
    if (TryDenseReads(context, {&view, 1})) return;
  }
  if (views.size() > 1) TryDenseReads(context, views);
}

}  // namespace verifyop::core
