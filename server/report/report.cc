#include "server/report/report.h"

#include <array>
#include <utility>

namespace verifyop::core {

std::string_view Name(FindingKind kind) {
  constexpr std::array kNames = {"SHAPE",  "SHIFTED",        "ATTRIBUTE",  "UNWRITTEN",
                                 "LAYOUT", "DTYPE",          "SCALE",      "OFFSET",
                                 "TERMS",  "OPERAND",        "RANGE",      "PRECISION",
                                 "LOCAL",  "AMBIGUOUS_SPEC", "UNEXPLAINED"};
  return kNames[std::to_underlying(kind) - 1];
}

}  // namespace verifyop::core
