// The lossy algorithms that a device can declare.

#ifndef VERIFYOP_TENSOR_APPROXIMATION_H_
#define VERIFYOP_TENSOR_APPROXIMATION_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>

namespace verifyop {

// An algorithm whose error exceeds rounding by design. Values match the proto enum.
enum class Approximation : uint8_t {
  kWinograd = 1,      // Winograd or FFT convolutions, in the claimed precision.
  kTableActivations,  // Lookup tables for sigmoid, tanh, GELU and similar activations.
  kPolynomialExp,     // Short polynomials for exp, log, tanh and erf.
};

using ApproximationSet = std::set<Approximation>;

inline constexpr std::array<std::string_view, 3> kApproximationNames = {
    "winograd", "table_activations", "polynomial_exp"};

constexpr std::string_view Name(Approximation approximation) {
  return kApproximationNames[static_cast<size_t>(approximation) - 1];
}

constexpr std::optional<Approximation> FindApproximation(std::string_view name) {
  for (size_t i = 0; i < kApproximationNames.size(); ++i) {
    if (kApproximationNames[i] == name) return static_cast<Approximation>(i + 1);
  }
  return std::nullopt;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_APPROXIMATION_H_
