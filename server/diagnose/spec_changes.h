// The specs that a device may have run in place of the one it was given.

#ifndef VERIFYOP_SERVER_DIAGNOSE_SPEC_CHANGES_H_
#define VERIFYOP_SERVER_DIAGNOSE_SPEC_CHANGES_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/verify/verify.h"

namespace verifyop::core {

// Modifies a copy of the request under diagnosis.
using RequestEdit = std::function<void(Request&)>;

// An attribute, a parameter input or the opset with another value.
struct SpecChange {
  RequestEdit edit;
  std::string name;                  // The changed attribute; two are joined by "and".
  std::string description;           // "what strides=[1] gives"
  std::string original_description;  // "The spec says strides=[8]."
  Attributes parameters;
};

// Lists candidates from the dialect's tables, the likeliest first. Many are not valid specs.
std::vector<SpecChange> ListSpecChanges(const Request& request, const LoweredRequest& lowered);

// A float attribute, or a float input with one element.
struct FloatSetting {
  std::optional<double> given;
  std::function<void(Request&, double value)> set;
  std::function<SpecChange(double value)> describe;  // The result has no `edit`.
};

// Lists the settings of the last nodes first. The result refers to `request` and `lowered`.
std::vector<FloatSetting> ListFloatSettings(const Request& request, const LoweredRequest& lowered);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_SPEC_CHANGES_H_
