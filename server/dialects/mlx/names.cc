// MLX's modules and aliases.

#include <map>

#include "absl/strings/strip.h"
#include "server/dialects/mlx/operators.h"

namespace verifyop::core {

absl::StatusOr<std::vector<std::string>> ListMlxRowNames(std::string_view name) {
  // clang-format off
  static const auto* const kAliases = new std::map<std::string_view, std::string_view>{
      {"acos", "arccos"}, {"acosh", "arccosh"}, {"asin", "arcsin"}, {"asinh", "arcsinh"},
      {"atan", "arctan"}, {"atan2", "arctan2"}, {"atanh", "arctanh"},
      {"bitwise_left_shift", "left_shift"}, {"bitwise_right_shift", "right_shift"},
      {"concat", "concatenate"}, {"conjugate", "conj"}, {"permute_dims", "transpose"},
      {"pow", "power"}};
  // clang-format on
  for (const std::string_view module_name : {"mlx.", "core.", "mx."})
    absl::ConsumePrefix(&name, module_name);
  // A row has its module's name if mlx.core has a different function of the same name.
  std::vector<std::string> names = {std::string(name)};
  for (const std::string_view module_name : {"fast.", "fft.", "linalg.", "nn."})
    absl::ConsumePrefix(&name, module_name);
  names.emplace_back(kAliases->contains(name) ? kAliases->at(name) : name);
  return names;
}

}  // namespace verifyop::core
