#include "server/sweep/choices.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace verifyop::core::sweep {

ChoiceValues GetChoiceValues(const Choices& choices) {
  ChoiceValues choice_values;
  for (const Choice& choice : choices) choice_values[choice.name] = choice.value;
  return choice_values;
}

std::string MakeAxisName(std::string_view base_name, size_t axis) {
  return absl::StrCat(base_name, "[", axis, "]");
}

int64_t ChoiceSource::ChooseSize(std::string name, int64_t max_random_value) {
  return MakeChoice({std::move(name), Choice::Kind::kSize, 1, 1, max_random_value},
                    SamplingMode::kUniform)
      .value;
}

int64_t ChoiceSource::ChooseRank(int64_t min_value, int64_t max_value) {
  return MakeChoice(
             {.name = std::string(kRankChoice), .min_value = min_value, .max_value = max_value},
             SamplingMode::kUniform)
      .value;
}

int64_t ChoiceSource::ChooseBiasedSize(std::string name, int64_t max_random_value) {
  return MakeChoice({std::move(name), Choice::Kind::kSize, 1, 1, max_random_value},
                    SamplingMode::kBiasedToMin)
      .value;
}

int64_t ChoiceSource::ChooseCount(std::string name, int64_t min_value, int64_t max_value) {
  return MakeChoice({.name = std::move(name), .min_value = min_value, .max_value = max_value},
                    SamplingMode::kBiasedToMin)
      .value;
}

Attribute ChoiceSource::ChooseOption(std::string name, const std::vector<Attribute>& options) {
  Choice& choice =
      MakeChoice({std::move(name), Choice::Kind::kOption, 0, 0, std::ssize(options) - 1},
                 SamplingMode::kBiasedToMin);
  choice.display_value = ToString(options[choice.value]);
  return options[choice.value];
}

void ChoiceSource::RecordImpliedCount(std::string name, int64_t value) {
  choices_.push_back(
      {std::move(name), Choice::Kind::kCount, value, value, value, absl::StrCat(value)});
}

// Enables a feature for all axes together. Otherwise a back end that lacks the feature would
// decline nearly every case with several axes.
bool ChoiceSource::ShouldExceedMin(const Choice& choice) {
  const bool is_enabled = MixSeed(seed_, choice.base_name()) % 8 < enabled_eighths_;
  return is_enabled && (choice.base_name() == choice.name || NextRandom() % 3 != 0);
}

Choice& ChoiceSource::MakeChoice(Choice choice, SamplingMode mode) {
  const int64_t max_value = choice.max_value;
  choice.value = choice.min_value;
  if (choice_values_ != nullptr) {
    if (const auto entry = choice_values_->find(choice.name); entry != choice_values_->end()) {
      const int64_t requested =
          choice.kind == Choice::Kind::kSize ? entry->second : std::min(entry->second, max_value);
      choice.value = std::max(requested, choice.min_value);
    }
  } else if (max_value > choice.min_value &&
             (mode == SamplingMode::kUniform || ShouldExceedMin(choice))) {
    const int64_t first_value = choice.min_value + (mode == SamplingMode::kUniform ? 0 : 1);
    choice.value = first_value + static_cast<int64_t>(NextRandom() % (max_value - first_value + 1));
  }
  choice.display_value = absl::StrCat(choice.value);
  return choices_.emplace_back(std::move(choice));
}

}  // namespace verifyop::core::sweep
