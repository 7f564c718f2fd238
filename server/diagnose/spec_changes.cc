#include "server/diagnose/spec_changes.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace verifyop::core {
namespace {

using AttributeCandidates = std::vector<Attribute>;

// Lists plausible misinterpretations of `list`, which has one value or one pair per axis.
std::vector<Ints> ListMisreadInts(const Ints& list) {
  constexpr size_t kMaxListSize = 2 * kMaxRank;
  const size_t size = list.size();
  const size_t half = size / 2;
  std::vector<Ints> lists;
  if (size == 0 || size > kMaxListSize) return lists;
  const auto add = [&](const std::function<int64_t(size_t)>& value_at) {
    Ints& candidate = lists.emplace_back();
    for (size_t i = 0; i < size; ++i) candidate.push_back(value_at(i));
  };
  for (const int64_t fill_value : {int64_t{0}, int64_t{1}, list.front(), list.back()})
    add([&](size_t /*i*/) { return fill_value; });
  add([&](size_t i) { return list[size - 1 - i]; });
  if (size % 2 == 0) {
    // Pads come as all begins and then all ends, or as pairs.
    add([&](size_t i) { return list[(i + half) % size]; });
    add([&](size_t i) { return list[i ^ 1]; });
    add([&](size_t i) { return list[i % half * 2 + i / half]; });
    add([&](size_t i) { return list[i % 2 * half + i / 2]; });
    add([&](size_t i) { return list[i / half * half + half - 1 - i % half]; });
    add([&](size_t i) { return list[size - 2 - i / 2 * 2 + i % 2]; });
    for (const size_t side : {0, 1}) {
      add([&](size_t i) { return i / half == side ? 0 : list[i]; });
      add([&](size_t i) { return i % 2 == side ? 0 : list[i]; });
      add([&](size_t i) { return list[side * half + i % half]; });
      add([&](size_t i) { return list[i / 2 * 2 + side]; });
    }
  }
  for (size_t changed = 0; changed < size; ++changed) {
    for (const int64_t value : {0, 1})
      add([&](size_t i) { return i == changed ? value : list[i]; });
  }
  for (const int64_t step : {-1, 1})
    add([&](size_t i) { return std::clamp(list[i], -kMaxElements, kMaxElements) + step; });
  return lists;
}

Floats ListMisreadFloats(double value) {
  Floats values = {0, 1};
  // A small value is probably an epsilon, for which runtimes have their own defaults.
  if (value > 0 && value < 0.01) values.insert(values.end(), {1e-3, 1e-5, 1e-6, 1e-12});
  return values;
}

AttributeCandidates ListAlternativeValues(const AttributeDef& def, const Attribute& value,
                                          int rank) {
  AttributeCandidates values;
  const auto* list = std::get_if<Ints>(&value);
  const auto* scalar_default = std::get_if<int64_t>(&def.default_value);
  if (!def.required)
    values.push_back(list != nullptr && scalar_default != nullptr
                         ? Ints(list->size(), *scalar_default)
                         : def.default_value);
  values.insert(values.end(), def.choices.begin(), def.choices.end());
  if (def.type == AttributeType::kFlag) values.insert(values.end(), {true, false});
  if (def.type == AttributeType::kAxis) {
    for (int64_t axis = 0; axis < rank; ++axis) values.emplace_back(axis);
  } else if (const auto* number = std::get_if<int64_t>(&value)) {
    for (const Ints& other : ListMisreadInts({*number})) values.emplace_back(other[0]);
  } else if (const auto* real = std::get_if<double>(&value)) {
    for (const double other : ListMisreadFloats(*real)) values.emplace_back(other);
  } else if (list != nullptr) {
    for (Ints& other : ListMisreadInts(*list)) values.emplace_back(std::move(other));
    for (int64_t axis = 2; list->size() == 1 && axis < rank; ++axis)
      values.emplace_back(Ints{axis});
  }
  return values;
}

std::string FormatSetting(const std::string& name, const Attribute& value) {
  return absl::StrCat(name, "=", ToString(value));
}

SpecChange DescribeSettingChange(const std::string& name, const Attribute& given,
                                 const Attribute& used) {
  const auto is_none = [](const Attribute& value) {
    return std::holds_alternative<std::monostate>(value);
  };
  return {.name = name,
          .description = absl::StrCat(
              "what ", is_none(used) ? "ignoring " + name : FormatSetting(name, used), " gives"),
          .original_description =
              is_none(given) ? absl::StrCat("The spec has no ", name, ".")
                             : absl::StrCat("The spec says ", FormatSetting(name, given), "."),
          .parameters = {{"attribute", name}, {"given", given}, {"used", used}}};
}

// Collects the changes to one node.
class SpecChangeCollector {
 public:
  SpecChangeCollector(const Request& request, size_t node, const LoweredOp& op, int rank,
                      std::vector<SpecChange>& changes)
      : request_(request), node_(node), op_(op), rank_(rank), changes_(changes) {}

  void AddAttributeChanges() {
    for (const AttributeDef& def : op_.def->attributes) {
      if (def.type == AttributeType::kIgnored) continue;
      const auto found = op_.spec.attributes.find(def.name);
      const Attribute given = found == op_.spec.attributes.end() ? Attribute() : found->second;
      for (const Attribute& used : ListAlternativeValues(def, given, rank_)) {
        AddChange(def.name, given, used, [node = node_, &def, used](Request& changed) {
          changed.nodes[node].spec.attributes[def.name] = used;
        });
      }
    }
  }

  // Some dialects have an attribute for each axis, and a fault then touches both.
  void AddAttributePairChanges() {
    const AttributeDefs& defs = op_.def->attributes;
    const Attributes& given = op_.spec.attributes;
    for (auto a = defs.begin(); a != defs.end(); ++a) {
      for (auto b = a + 1; b != defs.end() && given.contains(a->name); ++b) {
        if (a->type != b->type || !given.contains(b->name) ||
            ToString(a->default_value) != ToString(b->default_value))
          continue;
        const Attribute& first = given.at(a->name);
        const Attribute& second = given.at(b->name);
        const auto add = [&](const char* fault, const Attribute& for_a, const Attribute& for_b) {
          const std::string names = absl::StrCat(a->name, " and ", b->name);
          const auto edit = [node = node_, a, b, for_a, for_b](Request& changed) {
            changed.nodes[node].spec.attributes[a->name] = for_a;
            changed.nodes[node].spec.attributes[b->name] = for_b;
          };
          changes_.push_back({edit,
                              names,
                              absl::StrCat("what ", fault, " ", names, " gives"),
                              absl::StrCat("The spec says ", FormatSetting(a->name, first), " and ",
                                           FormatSetting(b->name, second), "."),
                              {{"attribute", a->name},
                               {"given", first},
                               {"used", for_a},
                               {"other_attribute", b->name}}});
        };
        if (ToString(first) != ToString(second)) add("swapping", second, first);
        if (HasNonDefaultValue(*a) && HasNonDefaultValue(*b)) add("ignoring", {}, {});
      }
    }
  }

  void AddParameterInputChanges() {
    for (const int index : std::set(op_.parameter_inputs.begin(), op_.parameter_inputs.end())) {
      const auto input = request_.inputs.find(request_.nodes[node_].inputs[index]);
      if (input == request_.inputs.end()) continue;
      const Tensor& tensor = input->second.tensor;
      const Floats given = tensor.ToVector();
      const std::string name(op_.def->GetInputName(index));
      AddChange(name, given, {}, [node = node_, index](Request& changed) {
        changed.nodes[node].inputs[index].clear();
      });
      for (const Floats& used : ListMisreadParameters(given)) {
        AddChange(name, given, used, [key = input->first, tensor, used](Request& changed) {
          changed.inputs[key].tensor = Tensor::FromValues(tensor.dtype(), tensor.shape(), used);
        });
      }
    }
  }

  // Some operators changed their meaning between opsets.
  void AddOpsetChanges() {
    for (const OpDef& row : op_.dialect->ops) {
      if (row.name != op_.def->name || &row == op_.def) continue;
      AddChange("opset", int64_t{op_.spec.opset}, int64_t{row.since_opset},
                [node = node_, &row](Request& changed) {
                  changed.nodes[node].spec.opset = row.since_opset;
                });
    }
  }

 private:
  bool HasNonDefaultValue(const AttributeDef& def) const {
    const Attributes& given = request_.nodes[node_].spec.attributes;
    return given.contains(def.name) && ToString(given.at(def.name)) != ToString(def.default_value);
  }

  static std::vector<Floats> ListMisreadParameters(const Floats& given) {
    std::vector<Floats> lists;
    if (std::ranges::all_of(given,
                            [](double x) { return x == std::trunc(x) && std::abs(x) <= 0x1p62; })) {
      for (const Ints& list : ListMisreadInts(Ints(given.begin(), given.end())))
        lists.emplace_back(list.begin(), list.end());
    } else {
      lists = {Floats(given.size(), 0), Floats(given.size(), 1),
               Floats(given.rbegin(), given.rend())};
    }
    return lists;
  }

  // Does nothing if `used` equals `given` or was already added.
  void AddChange(const std::string& name, const Attribute& given, const Attribute& used,
                 RequestEdit edit) {
    if (ToString(used) == ToString(given) ||
        !seen_.insert(absl::StrCat(name, "=", ToString(used))).second)
      return;
    changes_.push_back(DescribeSettingChange(name, given, used));
    changes_.back().edit = std::move(edit);
  }

  const Request& request_;
  size_t node_;
  const LoweredOp& op_;
  int rank_;
  std::vector<SpecChange>& changes_;
  std::set<std::string> seen_;
};

void AppendNodeName(const Request& request, size_t node, SpecChange& change) {
  const std::string suffix = absl::StrCat(" in ", DescribeNode(request, node));
  change.name += suffix;
  change.description += suffix;
  change.parameters["node"] = static_cast<int64_t>(node);
}

// Each change lowers all nodes again, so only the last nodes of a large subgraph are tried.
size_t GetFirstTriedNode(const Request& request) {
  constexpr size_t kMaxLoweredNodes = 4096;
  const size_t node_count = request.nodes.size();
  return node_count - std::clamp<size_t>(kMaxLoweredNodes / node_count, 1, node_count);
}

}  // namespace

std::vector<SpecChange> ListSpecChanges(const Request& request, const LoweredRequest& lowered) {
  int rank = 0;
  for (const auto& [name, input] : request.inputs) rank = std::max(rank, input.tensor.rank());
  std::vector<SpecChange> changes;
  const size_t node_count = request.nodes.size();
  for (size_t node = GetFirstTriedNode(request); node < node_count; ++node) {
    const size_t first = changes.size();
    SpecChangeCollector collector(request, node, lowered.nodes[node], rank, changes);
    collector.AddAttributeChanges();
    collector.AddParameterInputChanges();
    collector.AddOpsetChanges();
    collector.AddAttributePairChanges();
    for (size_t i = first; i < changes.size() && node_count > 1; ++i)
      AppendNodeName(request, node, changes[i]);
  }
  return changes;
}

std::vector<FloatSetting> ListFloatSettings(const Request& request, const LoweredRequest& lowered) {
  std::vector<FloatSetting> settings;
  for (size_t node = request.nodes.size(); node-- > GetFirstTriedNode(request);) {
    const LoweredOp& op = lowered.nodes[node];
    const auto add = [&](const std::string& name, std::optional<double> given, auto set) {
      const auto describe = [&request, node, name, given](double used) {
        SpecChange change =
            DescribeSettingChange(name, given ? Attribute(*given) : Attribute(), used);
        if (request.nodes.size() > 1) AppendNodeName(request, node, change);
        return change;
      };
      if (std::isfinite(given.value_or(0))) settings.push_back({given, std::move(set), describe});
    };
    for (const AttributeDef& def : op.def->attributes) {
      if (def.type != AttributeType::kFloat) continue;
      const auto found = op.spec.attributes.find(def.name);
      const double* given =
          found == op.spec.attributes.end() ? nullptr : std::get_if<double>(&found->second);
      add(def.name, given != nullptr ? std::optional(*given) : std::nullopt,
          [node, &def](Request& changed, double value) {
            changed.nodes[node].spec.attributes[def.name] = value;
          });
    }
    for (size_t index = 0; index < request.nodes[node].inputs.size(); ++index) {
      const auto input = request.inputs.find(request.nodes[node].inputs[index]);
      if (input == request.inputs.end()) continue;
      const Tensor& tensor = input->second.tensor;
      if (tensor.size() != 1 || !tensor.has_values() || !IsFloat(tensor.dtype())) continue;
      add(std::string(op.def->GetInputName(index)), tensor.At(0),
          [&key = input->first, &tensor](Request& changed, double value) {
            changed.inputs[key].tensor =
                Tensor::FromValues(tensor.dtype(), tensor.shape(), {value});
          });
    }
  }
  return settings;
}

}  // namespace verifyop::core
