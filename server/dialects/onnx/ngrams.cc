// ONNX: TfIdfVectorizer on integers.

#include <algorithm>
#include <map>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cancellation.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/selection.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// The output column of each n-gram.
using NgramColumns = std::map<Floats, int64_t>;

absl::StatusOr<NgramColumns> ReadNgramPool(const OpLowering& op) {
  const Ints pool = op.GetIntList("pool_int64s");
  const Ints columns = op.GetIntList("ngram_indexes");
  const Ints starts = Concat(op.GetIntList("ngram_counts"), {std::ssize(pool)});
  if (starts[0] < 0 || !std::ranges::is_sorted(starts))
    return op.InvalidAttributeError("ngram_counts", "it must hold ascending indices of the pool");
  NgramColumns ngrams;
  size_t count = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t i = starts[length - 1]; i + length <= starts[length]; i += length, ++count) {
      if (count < columns.size())
        ngrams.emplace(Floats(pool.begin() + i, pool.begin() + i + length), columns[count]);
    }
  }
  if (count == 0 || count != columns.size() || !IsValidShape({std::ranges::min(columns)}) ||
      !IsValidShape({std::ranges::max(columns)}))
    return op.InvalidAttributeError("ngram_indexes", "it must hold a column for each n-gram");
  return ngrams;
}

struct NgramLimits {
  int64_t min_length;
  int64_t max_length;
  int64_t max_stride;
};

// Returns the nonzero counts of the rows of `x`, by row-major index in a result of `width` columns.
std::map<int64_t, double> CountNgrams(const Tensor& x, const NgramColumns& ngrams,
                                      const NgramLimits& limits, int64_t width) {
  const int64_t length = x.shape().back();
  const Floats items = x.ToVector();
  std::map<int64_t, double> counts;
  for (int64_t start = 0; start < x.size(); ++start) {
    const int64_t row = start / length;
    for (int64_t stride = 1; stride <= limits.max_stride; ++stride) {
      CountWork(limits.max_length);
      Floats ngram;
      for (int64_t i = start; i < (row + 1) * length && std::ssize(ngram) < limits.max_length;
           i += stride) {
        ngram.push_back(items[i]);
        // A single item is the same at every stride, and counts once.
        if (std::ssize(ngram) < limits.min_length || (ngram.size() == 1 && stride > 1)) continue;
        if (const auto found = ngrams.find(ngram); found != ngrams.end())
          ++counts[row * width + found->second];
      }
    }
  }
  return counts;
}

LoweringResult LowerTfIdfVectorizer(OpLowering& op) {
  constexpr int64_t kMaxNgramWorkPerItem = 256;
  const Value& x = op.input(0);
  if (!IsInteger(x.dtype) || x.rank() < 1 || x.rank() > 2)
    return InvalidArgumentError(op.DescribeInput(0), " must be a vector or matrix of integers");
  ABSL_ASSIGN_OR_RETURN(const NgramColumns ngrams, ReadNgramPool(op));
  NgramLimits limits;
  ABSL_ASSIGN_OR_RETURN(limits.min_length, op.GetSize("min_gram_length", 1));
  ABSL_ASSIGN_OR_RETURN(limits.max_length, op.GetSize("max_gram_length", limits.min_length));
  ABSL_ASSIGN_OR_RETURN(const int64_t max_skip_count, op.GetSize("max_skip_count", 0));
  limits.max_stride = max_skip_count + 1;
  if (limits.max_length > kMaxNgramWorkPerItem / limits.max_stride) {
    return InvalidArgumentError("max_gram_length * (max_skip_count + 1) must be at most ",
                                kMaxNgramWorkPerItem);
  }
  Shape shape = x.shape;
  shape.back() = std::ranges::max(op.GetIntList("ngram_indexes")) + 1;
  if (!IsValidShape(shape))
    return InvalidArgumentError("the result's shape ", ToString(shape), " overflows");
  ABSL_ASSIGN_OR_RETURN(const Tensor data, op.ReadData(x));
  const auto get_count = [counts = data.present() ? CountNgrams(data, ngrams, limits, shape.back())
                                                  : std::map<int64_t, double>(),
                          is_binary = op.AttributeEquals("mode", "IDF")](int64_t index) {
    const auto found = counts.find(index);
    return found == counts.end() ? 0 : is_binary ? 1 : found->second;
  };
  const double work = static_cast<double>(x.size()) *
                      static_cast<double>(64 * limits.max_length * limits.max_stride);
  ElementwiseOperand weights = 1.0;
  if (op.HasAttribute("weights") && !op.AttributeEquals("mode", "TF")) {
    const auto& values = std::get<Floats>(op.GetAttribute("weights"));
    const Ints columns = op.GetIntList("ngram_indexes");
    if (values.size() != columns.size())
      return op.InvalidAttributeError("weights", "it must have a value for each n-gram");
    std::map<int64_t, double> by_column;
    for (size_t i = 0; i < values.size(); ++i) by_column[columns[i]] = values[i];
    weights = AddLazyConstant(op, {shape.back()}, DType::kF64, [by_column](int64_t column) {
      return by_column.contains(column) ? by_column.at(column) : 0;
    });
  }
  return Apply(op, ElementwiseFunction::kMul,
               {AddSelectedIndices(op, shape, get_count, work), weights}, DType::kF32);
}

}  // namespace

OpTable MakeOnnxNgramOps() {
  const AttributeDefs attributes = {
      {"max_gram_length", kInt, kRequired}, {"max_skip_count", kInt, kRequired},
      {"min_gram_length", kInt, kRequired}, {"mode", kString, kRequired, {"TF", "IDF", "TFIDF"}},
      {"ngram_counts", kInts, kRequired},   {"ngram_indexes", kInts, kRequired},
      {"pool_int64s", kInts, kRequired},    {"weights", kFloats}};
  return {{"TfIdfVectorizer", {"X"}, attributes, LowerTfIdfVectorizer, 9}};
}

}  // namespace verifyop::core
