// The interface through which a CaseGenerator sets a test case's inputs and attributes.

#ifndef VERIFYOP_SERVER_SWEEP_CASE_BUILDER_H_
#define VERIFYOP_SERVER_SWEEP_CASE_BUILDER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/sweep/choices.h"
#include "server/sweep/sweep_target.h"
#include "server/sweep/values.h"

namespace verifyop::core::sweep {

// Space-separated fnmatch patterns, such as "strides stride". They let one generator serve every
// dialect.
using NamePatterns = std::string_view;

bool MatchesAnyPattern(const std::string& name, NamePatterns names);

// Calls that name an argument the operator does not have are ignored.
class CaseBuilder {
 public:
  CaseBuilder(const SweepTarget& target, ChoiceSource& chooser);

  ChoiceSource& chooser() const { return chooser_; }
  const SweepTarget& target() const { return target_; }

  // Matches `ops` against "dialect/name" and "name", in lower case and without underscores.
  bool MatchesOp(NamePatterns ops) const {
    return MatchesAnyPattern(name_, ops) || MatchesAnyPattern(qualified_name_, ops);
  }
  const AttributeDef* FindAttribute(NamePatterns names) const;
  std::optional<size_t> FindInput(NamePatterns names) const;
  bool HasArgument(NamePatterns names) const {
    return FindAttribute(names) != nullptr || FindInput(names);
  }

  // Adds an input that is passed at run time.
  void AddRuntimeInput(size_t index, Shape shape, FillKind fill = FillKind::kData);
  void AddRuntimeInput(NamePatterns input, Shape shape, FillKind fill = FillKind::kData);
  // Adds an input that is a model constant. Returns false if the operator has no such input.
  bool AddConstantInput(NamePatterns input, Shape shape, FillKind fill = FillKind::kWeights);
  // Like AddConstantInput(), but a choice decides whether an optional input is present.
  bool MaybeAddConstantInput(NamePatterns input, Shape shape, FillKind fill = FillKind::kWeights);
  void AddIndexInput(NamePatterns input, Shape shape, int64_t bound);
  // Sets the attribute `argument` or, if there is none, the constant input of that name, with shape
  // `input_shape` if that is not empty.
  void SetArgument(NamePatterns argument, const Attribute& value, Shape input_shape = {});
  // Sets input `index` to the constant `value`.
  void SetLiteralInput(size_t index, const Attribute& value, Shape input_shape = {});
  // Marks `arguments` as assigned, so that they keep their default values.
  void KeepDefaults(NamePatterns arguments);

  // These choose and set `attribute` and return its value, or false or "" if the operator has no
  // such attribute. Options are ordered: `preferred_options`, the default, then the rest.
  bool ChooseFlag(NamePatterns attribute);
  std::string ChooseEnum(NamePatterns attribute,
                         std::initializer_list<NamePatterns> preferred_options = {});

  // Chooses a shape whose rank is in [min_rank, max_rank], narrowed to what the dialect allows.
  Shape ChooseShape(int64_t min_rank = 1, int64_t max_rank = 5);
  // Chooses an axis and sets `argument` to it, possibly in negative form. Returns the non-negative
  // index.
  int64_t ChooseAxis(NamePatterns argument, int64_t rank);
  Ints ChooseAxes(int64_t rank);

  // Whether a generator has set the argument `name` or kept its default.
  bool IsAssigned(std::string_view name) const { return assigned_arguments_.contains(name); }
  const Attributes& attributes() const { return attributes_; }
  std::vector<OperandSpec>& operands() { return operands_; }
  int& output_count() { return output_count_; }
  Quantization& output_quantization() { return output_quantization_; }

 private:
  OperandSpec& AddOperand(size_t index, Shape shape, FillKind fill);
  void SetAttribute(const AttributeDef& def, const Attribute& value);
  bool IsExcludedOption(const std::string& choice) const;
  bool IsOptional(size_t index) const { return target_.def.inputs[index].ends_with('?'); }

  const SweepTarget& target_;
  ChoiceSource& chooser_;
  std::string name_;
  std::string qualified_name_;
  Attributes attributes_;
  std::vector<OperandSpec> operands_;
  std::set<std::string, std::less<>> assigned_arguments_;
  Quantization output_quantization_;
  int output_count_ = 0;  // 0 if the operator determines the number of outputs.
};

// Returns `shape` with `shape[axis]` set to `size`.
Shape WithAxisSize(Shape shape, int64_t axis, int64_t size);
// Returns a[0], b[0], a[1], b[1]...
Ints InterleaveValues(const Ints& a, const Ints& b);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_CASE_BUILDER_H_
