#include "server/dialects/op_spec.h"

#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"

namespace verifyop::core {
namespace {

struct AttributeFormatter {
  std::string operator()(std::monostate /*none*/) const { return "null"; }
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(double value) const { return absl::StrCat(value); }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(const std::string& value) const { return QuoteForMessage(value); }
  std::string operator()(const JsonAttribute& /*value*/) const { return "a JSON structure"; }
  std::string operator()(const Tensor& value) const {
    return absl::StrCat("a ", ToString(value.shape()), " tensor of ", Name(value.dtype()));
  }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    constexpr size_t kMaxPrintedLength = 24;
    return absl::StrCat("[",
                        absl::StrJoin(absl::MakeSpan(values).subspan(0, kMaxPrintedLength), ","),
                        values.size() > kMaxPrintedLength ? ",...]" : "]");
  }
};

}  // namespace

std::string ToString(const Attribute& attribute) {
  return std::visit(AttributeFormatter(), attribute);
}

std::string QuoteForMessage(std::string_view text) {
  constexpr size_t kMaxPrintedLength = 80;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxPrintedLength)),
                      text.size() > kMaxPrintedLength ? "...\"" : "\"");
}

}  // namespace verifyop::core
