// TensorFlow's Fourier transform of images, and the parts of complex tensors.

#include "server/dialects/steps/complex.h"

#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/fourier.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerRfft2D(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints lengths, op.ReadInputInts(1));
  if (lengths.size() != 2)
    return InvalidArgumentError(op.DescribeInput(1), " must have 2 elements");
  ABSL_ASSIGN_OR_RETURN(
      Value y,
      DftAlong(op, op.input(0), -1, {.kind = DftKind::kRealToOneSided, .length = lengths[1]}));
  ABSL_ASSIGN_OR_RETURN(y, DftAlong(op, y, -2, {.length = lengths[0]}));
  return ViewAsComplex(y);
}

// Defines an operator that computes a real result from the parts of its complex input.
OpDef MakeComplexPartOp(std::string name,
                        LoweringResult (*combine)(OpLowering&, const ComplexParts&)) {
  const auto lower = [combine](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const ComplexParts parts, SplitComplex(op, op.input(0)));
    return combine(op, parts);
  };
  return WithComplexInputs({std::move(name), {"input"}, {{"Tout", kIgnored}}, lower});
}

}  // namespace

OpTable MakeTensorFlowComplexOps() {
  return WithNodeDefAttributes({
      {"RFFT2D",
       {"input", "fft_length"},
       {{"Treal", kIgnored}, {"Tcomplex", kIgnored}},
       LowerRfft2D},
      MakeComplexPartOp(
          "Real",
          [](OpLowering& /*op*/, const ComplexParts& z) -> LoweringResult { return z.real; }),
      MakeComplexPartOp(
          "Imag",
          [](OpLowering& /*op*/, const ComplexParts& z) -> LoweringResult { return z.imaginary; }),
      MakeComplexPartOp("ComplexAbs",
                        [](OpLowering& op, const ComplexParts& z) -> LoweringResult {
                          return Apply(op, ElementwiseFunction::kHypot, {z.real, z.imaginary});
                        }),
  });
}

}  // namespace verifyop::core
