// Represents a test case as a list of named integer choices. A generator maps any such list to a
// case, so a case is shrunk by lowering the values.

#ifndef VERIFYOP_SERVER_SWEEP_CHOICES_H_
#define VERIFYOP_SERVER_SWEEP_CHOICES_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialects/op_spec.h"

namespace verifyop::core::sweep {

// SplitMix64. Unlike the standard distributions, it is the same on every platform.
constexpr uint64_t MixSeed(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

constexpr uint64_t MixSeed(uint64_t seed, std::string_view name) {
  for (const char character : name) seed = MixSeed(seed, static_cast<unsigned char>(character));
  return seed;
}

struct Choice {
  // Numbered as in the proto.
  enum class Kind : uint8_t {
    kSize = 1,  // Unbounded; multiplies the size of a tensor.
    kCount,     // A small number, such as a stride.
    kOption,    // An index into a list.
  };

  // The name without its axis index: "strides" for "strides[1]".
  std::string_view base_name() const { return std::string_view(name).substr(0, name.find('[')); }

  std::string name;
  Kind kind = Kind::kCount;
  int64_t value = 0;
  int64_t min_value = 0;      // The simplest value.
  int64_t max_value = 0;      // For kSize, bounds only random sampling.
  std::string display_value;  // The value in the framework's notation.
};

using Choices = std::vector<Choice>;
using ChoiceValues = std::map<std::string, int64_t, std::less<>>;

ChoiceValues GetChoiceValues(const Choices& choices);

// The name of the rank choice, and of the choice "base_name[axis]".
inline constexpr std::string_view kRankChoice = "rank";
std::string MakeAxisName(std::string_view base_name, size_t axis);

// Supplies the values of a generator's choices, and records them.
class ChoiceSource {
 public:
  // Samples values at random. The probability of a non-default value varies between cases, because
  // one feature can hide a fault in another.
  explicit ChoiceSource(uint64_t seed)
      : seed_(seed), enabled_eighths_(2 + 2 * (NextRandom() % 3)) {}
  // Replays `choice_values`. A choice that is not listed takes its minimum.
  explicit ChoiceSource(const ChoiceValues& choice_values) : choice_values_(&choice_values) {}

  // These sample uniformly.
  int64_t ChooseSize(std::string name, int64_t max_random_value);
  int64_t ChooseRank(int64_t min_value, int64_t max_value);

  // These are biased toward the minimum value or the first option.
  int64_t ChooseBiasedSize(std::string name, int64_t max_random_value);
  int64_t ChooseCount(std::string name, int64_t min_value, int64_t max_value);
  Attribute ChooseOption(std::string name, const std::vector<Attribute>& options);
  bool ChooseBool(std::string name) {
    return std::get<bool>(ChooseOption(std::move(name), {false, true}));
  }

  // Records a count that other choices determine, so that triggers also match cases that reach the
  // same value indirectly.
  void RecordImpliedCount(std::string name, int64_t value);

  const Choices& choices() const { return choices_; }

 private:
  enum class SamplingMode : uint8_t { kUniform, kBiasedToMin };

  uint64_t NextRandom() { return MixSeed(seed_, draw_count_++); }
  bool ShouldExceedMin(const Choice& choice);
  Choice& MakeChoice(Choice choice, SamplingMode mode);

  const ChoiceValues* choice_values_ = nullptr;
  uint64_t seed_ = 0;
  uint64_t draw_count_ = 0;
  uint64_t enabled_eighths_ = 0;
  Choices choices_;
};

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_CHOICES_H_
