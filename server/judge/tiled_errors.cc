// Carries error bounds through streamed steps, one row tile at a time.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/cancellation.h"
#include "engines/program/row_tiles.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// Thread-safe.
class ExpectedOutput::TiledErrors {
 public:
  TiledErrors(const ExpectedOutput& whole, int step)
      : reference_(whole.reference_),
        criteria_(whole.criteria_),
        step_errors_(whole.errors_),
        tiling_(reference_->program, reference_->program.steps()[step], reference_->values),
        tiles_(tiling_.tile_count()) {}

  void Read(int64_t first, std::span<double> errors) {
    while (!errors.empty()) {
      const int64_t index = tiling_.FindTile(first);
      CachedTile& tile = tiles_[index];
      std::call_once(tile.estimated, [&] {
        absl::StatusOr<Tensor> estimate =
            EstimateTile(tiling_.MakeTile(index, PartScope::kStreamedSteps));
        PollCancellation();
        if (!estimate.ok()) throw std::bad_alloc();  // The only other way for an engine to fail.
        tile.errors = *std::move(estimate);
      });
      const int64_t offset = first - tiling_.GetRows(index).GetTensorIndex(0);
      const int64_t count = std::min<int64_t>(std::ssize(errors), tile.errors.size() - offset);
      tile.errors.Read(offset, errors.first(count));
      errors = errors.subspan(count);
      first += count;
    }
  }

 private:
  struct CachedTile {
    std::once_flag estimated;
    Tensor errors;
  };

  absl::StatusOr<Tensor> EstimateTile(const ProgramPart& tile) const {
    RunOptions options = reference_->options;
    options.audit = false;
    ABSL_ASSIGN_OR_RETURN(ExecutionTrace trace, RunProgram(tile.program, options));
    const DType dtype = trace.values.back().dtype();
    ABSL_ASSIGN_OR_RETURN(ReferencePtr reference,
                          ReferenceResult::Make(tile.program, std::move(trace.values), options));
    ExpectedOutput part(std::move(reference), tile.program.steps().back().result, criteria_);
    for (const auto& [step, box] : tile.input_boxes)
      part.errors_[step] = tile.SelectInput(step, step_errors_);
    ABSL_RETURN_IF_ERROR(part.EstimateBounds());
    return part.errors_.back().ConvertTo(dtype);
  }

  ReferencePtr reference_;
  ComparisonCriteria criteria_;
  std::vector<Tensor> step_errors_;
  RowTiling tiling_;
  std::vector<CachedTile> tiles_;
};

Tensor ExpectedOutput::EstimateErrorInTiles(const ProgramStep& step) const {
  return Tensor::MakeLazy(
      step.result.shape,
      [tiled = std::make_shared<TiledErrors>(*this, step.result.step)](
          int64_t first, std::span<double> errors) { tiled->Read(first, errors); });
}

}  // namespace verifyop::core
