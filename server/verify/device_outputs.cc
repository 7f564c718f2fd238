#include "server/verify/device_outputs.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/ops/quantized_blocks.h"
#include "engines/ops/top_k.h"
#include "engines/program/run.h"
#include "server/dialects/steps/blocks.h"

namespace verifyop::core {
namespace {

ProgramStep& SkipReshapeSteps(Program& program, int index) {
  while (program.step(index).primitive != nullptr && program.step(index).primitive->is_reshape())
    index = program.step(index).inputs[0];
  return program.step(index);
}

}  // namespace

absl::Status UnpackDeviceOutput(RequestTensor& actual) {
  const BlockFormat format = actual.quantization.block_format;
  const Tensor blocks = actual.tensor;
  if (format == BlockFormat::kNone || !blocks.present()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Shape shape,
                        GetUnpackedShape(blocks.shape(), blocks.dtype(), format));
  const auto unpack = std::make_shared<UnpackBlocks>(
      blocks.size() / GetBlockFormatInfo(format).bytes_per_block, format);
  actual.tensor =
      blocks.has_values()
          ? ComputeReferenceLazily(unpack, {blocks}).WithDType(DType::kF32).WithShape(shape)
          : Tensor::MakePlaceholder(DType::kF32, shape);
  actual.quantization = {};
  actual.uncertainty = {};
  return absl::OkStatus();
}

void SortUnorderedIndices(const Value& output, Program& program, Tensor& actual) {
  ProgramStep& step = SkipReshapeSteps(program, output.step);
  const auto top_k = std::dynamic_pointer_cast<const TopK>(step.primitive);
  if (top_k == nullptr || top_k->params().sorted || !top_k->params().indices) return;
  const Tensor x = SkipReshapeSteps(program, step.inputs[0]).input_tensor;
  if (!x.has_values() || !actual.has_values() || actual.shape() != output.shape) return;
  TopKParams params = top_k->params();
  params.sorted = true;
  step.primitive = std::make_shared<TopK>(top_k->rows(), params);

  const int64_t length = top_k->rows().length;
  std::vector<double> indices = actual.ToVector();
  for (int64_t row = 0; row < top_k->rows().count; ++row) {
    // An index that is out of range goes last, so that it displaces no correct one.
    const auto get_rank = [&](double index) {
      if (!(index >= 0 && index < static_cast<double>(length))) return std::tuple(2, 0.0, 0.0);
      const double value = x.At(row * length + static_cast<int64_t>(index));
      if (std::isnan(value))
        return std::tuple(params.largest || params.nan_ranks_first ? -1 : 1, 0.0, index);
      return std::tuple(0, params.largest ? -value : value, index);
    };
    std::ranges::sort(std::span(indices).subspan(row * params.k, params.k), {}, get_rank);
  }
  actual = Tensor::FromValues(actual.dtype(), actual.shape(), indices);
}

}  // namespace verifyop::core
