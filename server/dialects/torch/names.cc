// PyTorch's namespaces, overloads and aliases.

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

// Returns the row of an operator that has another name, with the same arguments.
std::string_view ResolveAlias(std::string_view name) {
  // clang-format off
  static const auto* const kAliases = new std::map<std::string_view, std::string_view>{
      {"_adaptive_avg_pool2d", "adaptive_avg_pool2d"},
      {"_adaptive_avg_pool3d", "adaptive_avg_pool3d"}, {"_clone_dim_order", "clone"},
      {"_conj", "conj"}, {"_conj_physical", "conj"},
      {"_embedding_bag_forward_only", "_embedding_bag"}, {"_log_softmax", "log_softmax"},
      {"_native_batch_norm_legit", "native_batch_norm"},
      {"_native_batch_norm_legit_no_training", "native_batch_norm"}, {"_softmax", "softmax"},
      {"_to_copy", "to"}, {"_to_dim_order_copy", "to"}, {"_unsafe_view", "view"},
      {"absolute", "abs"}, {"alias", "clone"}, {"arccos", "acos"}, {"arccosh", "acosh"},
      {"arcsin", "asin"}, {"arcsinh", "asinh"}, {"arctan", "atan"}, {"arctan2", "atan2"},
      {"arctanh", "atanh"}, {"col2im", "fold"}, {"concat", "cat"}, {"concatenate", "cat"},
      {"conj_physical", "conj"}, {"detach", "clone"}, {"divide", "div"}, {"expit", "sigmoid"},
      {"gammainc", "igamma"}, {"gammaincc", "igammac"}, {"gammaln", "lgamma"},
      {"greater", "gt"}, {"greater_equal", "ge"}, {"grid_sampler_2d", "grid_sampler"},
      {"grid_sampler_3d", "grid_sampler"}, {"less", "lt"}, {"less_equal", "le"},
      {"lift_fresh", "clone"}, {"linalg_vector_norm", "vector_norm"}, {"log_sigmoid", "logsigmoid"},
      {"max.other", "maximum"}, {"min.other", "minimum"}, {"modified_bessel_i0", "i0"},
      {"modified_bessel_i1", "i1"}, {"multiply", "mul"}, {"negative", "neg"}, {"not_equal", "ne"},
      {"psi", "digamma"}, {"sgn", "sign"}, {"subtract", "sub"}, {"true_divide", "div"}};
  // clang-format on
  return kAliases->contains(name) ? kAliases->at(name) : name;
}

// Returns why no reference exists for the operator `name`, or "".
std::string_view GetUnsupportedReason(std::string_view name) {
  constexpr auto kReasons = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"rand randn randperm", "its result is random"},
      {"empty empty_strided", "its result is uninitialised"},
      {"sym_is_contiguous sym_storage_offset sym_stride",
       "its result depends on the memory layout"},
  });
  for (const auto& [names, reason] : kReasons) {
    if (std::ranges::contains(std::vector<std::string_view>(absl::StrSplit(names, ' ')), name))
      return reason;
  }
  return "";
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListTorchRowNames(std::string_view name) {
  for (const std::string_view prefix : {"torch.", "ops.", "nn.functional."})
    absl::ConsumePrefix(&name, prefix);
  bool is_aten = false;
  for (const std::string_view prefix : {"aten.", "aten::", "dim_order_ops.", "dim_order_ops::"})
    is_aten = absl::ConsumePrefix(&name, prefix) || is_aten;
  for (const std::string_view prefix : {"fft.", "fft_", "special.", "special_"})
    absl::ConsumePrefix(&name, prefix);
  const std::string qualified = absl::StrReplaceAll(name, {{"linalg.", "linalg_"}});
  auto [base, overload] = std::pair<std::string_view, std::string_view>(
      absl::StrSplit(qualified, absl::MaxSplits('.', 1)));
  absl::ConsumeSuffix(&overload, "_out");
  if (const std::string_view reason = GetUnsupportedReason(base); !reason.empty())
    return UnimplementedError("torch ", base, " has no reference, because ", reason);

  std::vector<std::string> names;
  const auto add_rows = [&](std::string_view op) {
    const std::string with_overload = absl::StrCat(op, ".", overload);
    const std::string_view row = ResolveAlias(op);
    names.push_back("aten." + with_overload);
    names.emplace_back(ResolveAlias(with_overload));
    if (is_aten || !overload.empty()) names.push_back(absl::StrCat("aten.", row));
    names.emplace_back(row);
    names.push_back(absl::StrCat("aten.", row));
  };
  // An in-place variant, and the copying variant of a view, return the same values.
  add_rows(base);
  if (absl::ConsumeSuffix(&base, "_")) {
    if (overload == "Scalar") overload = "Tensor_Scalar";  // pow_.Scalar has a scalar exponent.
    add_rows(base);
  }
  if (absl::ConsumeSuffix(&base, "_copy")) add_rows(base);
  return names;
}

}  // namespace verifyop::core
