// An operator with its framework's own operator and attribute names.

#ifndef VERIFYOP_SERVER_DIALECTS_OP_SPEC_H_
#define VERIFYOP_SERVER_DIALECTS_OP_SPEC_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engines/tensor.h"
#include "tensor/quantization.h"

namespace verifyop::core {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;

// An unparsed JSON attribute value, such as a Keras initializer.
struct JsonAttribute {
  std::string text;
};

// std::monostate is Python's None: the default applies.
using Attribute = std::variant<std::monostate, int64_t, double, bool, std::string, Ints, Floats,
                               Tensor, JsonAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct OpSpec {
  std::string dialect;
  std::string op;
  Attributes attributes;
  int opset = 0;  // ONNX only; 0 is the newest.
};

// Formats `attribute` in case.json syntax, truncating long strings and lists.
std::string ToString(const Attribute& attribute);

// Quotes, escapes and truncates the untrusted `text` for use in a message.
std::string QuoteForMessage(std::string_view text);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_OP_SPEC_H_
