#include "server/dialects/dialects.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/onnxruntime/operators.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

OpTable MergeOpFamilies(std::initializer_list<OpTable (*)()> families) {
  OpTable table;
  for (const auto family : families) std::ranges::move(family(), std::back_inserter(table));
  std::ranges::sort(table, {}, [](const OpDef& op) { return std::tie(op.name, op.since_opset); });
  return table;
}

// Counts insertions, deletions, substitutions and swaps of adjacent characters.
size_t ComputeEditDistance(std::string_view a, std::string_view b) {
  std::vector distances(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& distance = distances[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      distance = std::min({distances[i - 1][j] + 1, distances[i][j - 1] + 1,
                           distances[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        distance = std::min(distance, distances[i - 2][j - 2] + 1);
    }
  }
  return distances.back().back();
}

// Returns `; did you mean "strides"?` if a row's name is near `unknown_name`, else "". Ignoring
// case and underscores, two names are near if at most one character in four differs, or if one
// begins with the other and that has four characters or more.
template <typename Row>
std::string FormatNameSuggestion(std::string_view unknown_name, const std::vector<Row>& rows) {
  constexpr size_t kMaxNameLength = 64;
  if (unknown_name.size() > kMaxNameLength) return "";
  const auto normalize = [](std::string_view name) {
    return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
  };
  const std::string unknown = normalize(unknown_name);
  std::string suggestion;
  size_t min_distance = kMaxNameLength;
  for (const Row& row : rows) {
    const std::string known = normalize(row.name);
    const size_t distance = ComputeEditDistance(unknown, known);
    const bool is_prefix = std::min(known.size(), unknown.size()) >= 4 &&
                           (known.starts_with(unknown) || unknown.starts_with(known));
    if (distance >= min_distance ||
        (!is_prefix && 4 * distance > std::max(known.size(), unknown.size())))
      continue;
    min_distance = distance;
    suggestion = absl::StrCat("; did you mean ", QuoteForMessage(row.name), "?");
  }
  return suggestion;
}

template <typename Row>
std::string JoinRowNames(const std::vector<Row>& rows) {
  if (rows.empty()) return "none";
  return absl::StrJoin(rows, ", ", [](std::string* out, const Row& row) { *out += row.name; });
}

// A vendor's operator may omit its domain, unless a standard operator has the same name.
absl::StatusOr<std::vector<std::string>> ListOnnxRowNames(std::string_view name) {
  return std::vector{std::string(name), absl::StrCat(kOnnxRuntimePrefix, name)};
}

absl::StatusOr<std::span<const OpDef>> FindRows(const Dialect& dialect, std::string_view op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, dialect.list_row_names
                                                                  ? dialect.list_row_names(op)
                                                                  : std::vector{std::string(op)});
  for (const std::string& name : names) {
    const std::span<const OpDef> rows =
        std::ranges::equal_range(dialect.ops, name, {}, &OpDef::name);
    if (!rows.empty()) return rows;
  }
  return std::span<const OpDef>();
}

}  // namespace

const std::vector<Dialect>& GetDialects() {
  static const auto* const kDialects = new std::vector<Dialect>{
      {.name = "coreml",
       .ops = MergeOpFamilies({MakeCoreMlElementwiseOps, MakeCoreMlMovementOps,
                               MakeCoreMlConvMatMulOps, MakeCoreMlReductionNormOps,
                               MakeCoreMlSpatialOps, MakeCoreMlSamplingOps,
                               MakeCoreMlCompressionOps, MakeCoreMlConstantStateOps,
                               MakeCoreMlRecurrentOps, MakeCoreMlSelectionOps}),
       .returns_scalars_as_vectors = true},
      {.name = "ggml",
       .ops = MergeOpFamilies({MakeGgmlAttentionOps, MakeGgmlConvolutionOps, MakeGgmlElementwiseOps,
                               MakeGgmlHyperConnectionOps, MakeGgmlIndexingOps, MakeGgmlMatMulOps,
                               MakeGgmlMovementOps, MakeGgmlRecurrentOps, MakeGgmlRopeOps,
                               MakeGgmlReductionNormOps}),
       .ignores_leading_unit_axes = true},
      {.name = "keras",
       .ops = MergeOpFamilies({MakeKerasElementwiseOps, MakeKerasConvMatMulOps,
                               MakeKerasReductionNormOps, MakeKerasSpatialOps})},
      {.name = "mlx",
       .ops = MergeOpFamilies({MakeMlxElementwiseOps, MakeMlxFastOps, MakeMlxMovementOps,
                               MakeMlxProductOps, MakeMlxQuantizedOps, MakeMlxReductionOps,
                               MakeMlxSpectralOps}),
       .broadcasts_single_element_lists = true,
       .propagates_nan = true,
       .list_row_names = ListMlxRowNames},
      {.name = "onnx",
       .ops = MergeOpFamilies({MakeOnnxAttentionOps,     MakeOnnxCastOps,
                               MakeOnnxElementwiseOps,   MakeOnnxIndexingOps,
                               MakeOnnxMovementOps,      MakeOnnxNormOps,
                               MakeOnnxPoolingOps,       MakeOnnxConvMatMulOps,
                               MakeOnnxQuantizedOps,     MakeOnnxReductionOps,
                               MakeOnnxResizingOps,      MakeOnnxConvVariantOps,
                               MakeOnnxLossOps,          MakeOnnxNgramOps,
                               MakeOnnxLinearAlgebraOps, MakeOnnxLinearAttentionOps,
                               MakeOnnxPackingOps,       MakeOnnxRecurrentOps,
                               MakeOnnxRegionOps,        MakeOnnxSelectionOps,
                               MakeOnnxSignalOps,        MakeOnnxRuntimeOps}),
       .max_opset = 29,
       .list_row_names = ListOnnxRowNames},
      {.name = "tensorflow",
       .ops = MergeOpFamilies({MakeTensorFlowElementwiseOps, MakeTensorFlowMovementOps,
                               MakeTensorFlowReductionNormOps, MakeTensorFlowSpatialOps,
                               MakeTensorFlowIndexingOps, MakeTensorFlowSelectionOps,
                               MakeTensorFlowComplexOps})},
      {.name = "tflite",
       .ops =
           MergeOpFamilies({MakeTfLiteAliasOps, MakeTfLiteSpecificOps, MakeTfLiteSpatialOps,
                            MakeTfLiteLookupOps, MakeTfLiteRecurrentOps, MakeTfLiteStableHloOps}),
       .quantizes_outputs = true},
      {.name = "torch",
       .ops = MergeOpFamilies({MakeTorchElementwiseOps, MakeTorchMovementOps,
                               MakeTorchConvMatMulOps, MakeTorchReductionOps, MakeTorchNormOps,
                               MakeTorchSpatialOps, MakeTorchIndexingOps, MakeTorchFactoryOps,
                               MakeTorchLinearAlgebraOps, MakeTorchRecurrentOps,
                               MakeTorchSpecialOps, MakeTorchSpectralOps, MakeTorchBackwardOps}),
       .broadcasts_single_element_lists = true,
       .propagates_nan = true,
       .list_row_names = ListTorchRowNames},
  };
  return *kDialects;
}

absl::StatusOr<const Dialect*> FindDialect(std::string_view name) {
  const auto found = std::ranges::find(GetDialects(), name, &Dialect::name);
  if (found != GetDialects().end()) return &*found;
  return UnimplementedError("dialect ", QuoteForMessage(name), " is not one of ",
                            JoinRowNames(GetDialects()), FormatNameSuggestion(name, GetDialects()));
}

absl::StatusOr<const OpDef*> FindOp(const Dialect& dialect, std::string_view op, int opset) {
  if (dialect.max_opset == 0 && opset != 0)
    return InvalidArgumentError("opset is ", opset, ", but ", dialect.name, " has no opsets");
  if (opset < 0) return InvalidArgumentError("opset is ", opset, ", but must not be negative");
  ABSL_ASSIGN_OR_RETURN(const std::span<const OpDef> rows, FindRows(dialect, op));
  if (rows.empty())
    return UnimplementedError("op ", QuoteForMessage(op), " is not known in ", dialect.name,
                              FormatNameSuggestion(op, dialect.ops));
  const auto next_row = std::ranges::upper_bound(rows, opset, {}, &OpDef::since_opset);
  if (next_row == rows.begin()) {
    return UnimplementedError("opset is ", opset, ", but ", op, " is known from opset ",
                              next_row->since_opset);
  }
  // A new opset mostly adds operators, dtypes and attributes, and an unknown attribute is an error.
  // When it changes a meaning, that is nearly always one of the newer definitions.
  constexpr int kStableOpsetCount = 10;
  const OpDef& row = *std::prev(next_row);
  if (opset > dialect.max_opset && row.since_opset > dialect.max_opset - kStableOpsetCount) {
    return UnimplementedError(
        "opset is ", opset, ", but the newest known opset is ", dialect.max_opset, ", and ", op,
        " could have changed since: its definition dates only from opset ", row.since_opset,
        ". Use a newer verifyop, or an opset up to ", dialect.max_opset);
  }
  return &row;
}

absl::StatusOr<Attributes> ResolveAttributes(const OpDef& op, const Attributes& requested) {
  for (const auto& [name, value] : requested) {
    if (std::ranges::contains(op.attributes, name, &AttributeDef::name)) continue;
    const std::string suggestion = FormatNameSuggestion(name, op.attributes);
    return InvalidArgumentError(
        "attribute ", QuoteForMessage(name), " is not known",
        suggestion.empty() ? "; it takes " + JoinRowNames(op.attributes) : suggestion);
  }
  Attributes resolved;
  for (const AttributeDef& def : op.attributes) {
    Attribute value = def.default_value;
    const auto found = requested.find(def.name);
    if (found != requested.end() && !std::holds_alternative<std::monostate>(found->second)) {
      ABSL_ASSIGN_OR_RETURN(value, def.CoerceValue(found->second));
    } else if (def.required) {
      return InvalidArgumentError("attributes.", def.name, " is required");
    }
    if (!std::holds_alternative<std::monostate>(value))
      resolved.emplace(def.name, std::move(value));
  }
  return resolved;
}

}  // namespace verifyop::core
