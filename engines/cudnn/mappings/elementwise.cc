#include "engines/cudnn/mappings/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/ops/broadcast.h"

namespace verifyop::core {
namespace {

// clang-format off

// Each function of the operands a, b and c, in terms of CUDA's math library. The inputs are finite.
#define VERIFYOP_GPU_FORMULAS(X) \
  X(kCast, a) \
  X(kNeg, -a) \
  X(kAbs, fabs(a)) \
  X(kSign, a == 0 ? a : copysign(1.0, a)) \
  X(kFloor, floor(a)) \
  X(kCeil, ceil(a)) \
  X(kTrunc, trunc(a)) \
  X(kRound, rint(a)) \
  X(kRoundAway, round(a)) \
  X(kAffine, alpha * a + beta) \
  X(kSquare, a * a) \
  X(kSqrt, sqrt(a)) \
  X(kRsqrt, 1 / sqrt(a + alpha)) \
  X(kReciprocal, 1 / (a + alpha)) \
  X(kExp, exp(a)) \
  X(kLog, log(a + alpha)) \
  X(kExp2, exp2(a)) \
  X(kExpm1, expm1(a)) \
  X(kLog2, log2(a)) \
  X(kLog10, log10(a)) \
  X(kLog1p, log1p(a)) \
  X(kSin, sin(a)) \
  X(kCos, cos(a)) \
  X(kTan, tan(a)) \
  X(kAsin, asin(a)) \
  X(kAcos, acos(a)) \
  X(kAtan, atan(a)) \
  X(kSinh, sinh(a)) \
  X(kCosh, cosh(a)) \
  X(kAsinh, asinh(a)) \
  X(kAcosh, acosh(a)) \
  X(kAtanh, atanh(a)) \
  X(kErfc, erfc(a)) \
  X(kErf, erf(a)) \
  X(kTanh, tanh(a)) \
  X(kSigmoid, Sigmoid(a)) \
  X(kRelu, fmax(a, 0.0)) \
  X(kClamp, fmin(fmax(a, alpha), beta)) \
  X(kLeakyRelu, a < 0 ? alpha * a : a) \
  X(kElu, a < 0 ? alpha * expm1(a) : a) \
  X(kSelu, beta * (a < 0 ? alpha * expm1(a) : a)) \
  X(kCelu, a < 0 ? alpha * expm1(a / alpha) : a) \
  X(kHardSigmoid, Saturate(alpha * a + beta)) \
  X(kHardSwish, a * Saturate(a / 6 + 0.5)) \
  X(kGelu, a * erfc(-a / sqrt(2.0)) / 2) \
  X(kGeluTanh, a * Sigmoid(sqrt(8 / acos(-1.0)) * (a + 0.044715 * a * a * a))) \
  X(kSwish, a * Sigmoid(alpha * a)) \
  X(kMish, a * tanh(LogAddExp(a, 0))) \
  X(kSoftplus, LogAddExp(a, 0)) \
  X(kSoftsign, a / (1 + fabs(a))) \
  X(kAdd, a + b) \
  X(kSub, a - b) \
  X(kMul, a * b) \
  X(kDiv, a / b) \
  X(kDivOrZero, b == 0 ? 0 : a / b) \
  X(kFloorDiv, floor(a / b)) \
  X(kMod, fmod(a, b) + (fmod(a, b) != 0 && (a < 0) != (b < 0) ? b : 0)) \
  X(kFmod, fmod(a, b)) \
  X(kPow, pow(a, b)) \
  X(kAtan2, atan2(a, b)) \
  X(kHypot, hypot(a, b)) \
  X(kCopySign, copysign(a, b)) \
  X(kLogAddExp, LogAddExp(a, b)) \
  X(kMin, fmin(a, b)) \
  X(kMax, fmax(a, b)) \
  X(kPRelu, a < 0 ? b * a : a) \
  X(kMulAdd, a * b + c) \
  X(kSelect, a != 0 ? b : c)
#define VERIFYOP_AS_ENUMERATOR(name, formula) name,
#define VERIFYOP_AS_CASE(name, formula) case name: return formula;
#define VERIFYOP_AS_FUNCTION(name, formula) ElementwiseFunction::name,

VERIFYOP_GPU_STRUCT(ElementwiseKernel,
  enum Formula { VERIFYOP_GPU_FORMULAS(VERIFYOP_AS_ENUMERATOR) };
  struct Operand {
    KernelArray array;
    KernelAxes strides;
  };

  Formula formula;
  double alpha;
  double beta;
  KernelArray y;
  KernelAxes sizes;
  Operand operands[3];

  static double Sigmoid(double x) { return 1 / (1 + exp(-x)); }
  static double Saturate(double x) { return fmin(fmax(x, 0.0), 1.0); }
  static double LogAddExp(double a, double b) { return fmax(a, b) + log1p(exp(-fabs(a - b))); }

  double Load(const Operand& operand, int64_t index) const {
    if (operand.array.data == nullptr) return 0;
    int64_t offset = 0;
    for (int axis = sizes.count - 1; axis >= 0; index /= sizes[axis--])
      offset += index % sizes[axis] * operand.strides[axis];
    return operand.array.Load(offset);
  }
  double Evaluate(double a, double b, double c) const {
    switch (formula) { VERIFYOP_GPU_FORMULAS(VERIFYOP_AS_CASE) }
    return 0;
  }
  void operator()(int64_t index) const {
    y.Store(index, Evaluate(Load(operands[0], index), Load(operands[1], index), Load(operands[2], index)));
  }
);

// clang-format on

// Indexed by ElementwiseKernel::Formula.
constexpr std::array kGpuFunctions = {VERIFYOP_GPU_FORMULAS(VERIFYOP_AS_FUNCTION)};

// A cast to a narrower float rounds, which the kernel does not. Nor does it propagate NaN.
bool HasFormula(const Map& map) {
  const MapParams& params = map.params();
  return std::ranges::contains(kGpuFunctions, params.function) && !std::isnan(params.alpha) &&
         !std::isnan(params.beta) &&
         (params.function != ElementwiseFunction::kCast || SizeOf(params.dtype) >= 4);
}

absl::StatusOr<DeviceArray> RunMap(const Map& map, DeviceArraySpan inputs, GpuStream& stream) {
  const MapParams& params = map.params();
  std::vector<DeviceArray> operands;
  for (const DeviceArray& input : inputs)
    operands.push_back(input.WithShape(params.operands[operands.size()].shape));
  if (params.function != ElementwiseFunction::kCast || params.dtype != DType::kF32)
    return ApplyOnDevice(stream, params, operands, inputs[0].dtype);
  ABSL_ASSIGN_OR_RETURN(const DeviceArray rounded,
                        ApplyOnDevice(stream, params, operands, DType::kF32));
  return ApplyOnDevice(stream, params, {rounded}, inputs[0].dtype);
}

std::vector<MappingSample> MakeMapSamples(DType dtype) {
  using enum ElementwiseFunction;
  std::vector<MappingSample> samples;
  for (const ElementwiseFunction function : kGpuFunctions) {
    std::vector<Shape> shapes = {{3, 5}, {5}, {3, 1}};
    shapes.resize(GetFunctionDef(function).arity);
    MapParams params = {.function = function, .alpha = 0.25, .beta = 0.75, .dtype = dtype};
    for (const Shape& shape : shapes) params.operands.push_back({shape, dtype});
    MappingSample& sample = samples.emplace_back(*Map::Create(std::move(params)), shapes);
    constexpr std::array kNeedsPositive = {kSqrt,  kRsqrt, kLog,   kLog2,
                                           kLog10, kLog1p, kAcosh, kPow};
    if (std::ranges::contains(kNeedsPositive, function)) sample.low = 1;
    if (function == kAsin || function == kAcos || function == kAtanh) {
      sample.low = -0.9;
      sample.high = 0.9;
    }
  }
  return samples;
}

}  // namespace

absl::StatusOr<DeviceArray> ApplyOnDevice(GpuStream& stream, const MapParams& params,
                                          const std::vector<DeviceArray>& operands, DType dtype) {
  Shape shape;
  for (const DeviceArray& operand : operands) {
    ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, operand.shape));
  }
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Allocate(dtype, shape));
  const auto formula = static_cast<ElementwiseKernel::Formula>(
      std::ranges::find(kGpuFunctions, params.function) - kGpuFunctions.begin());
  ElementwiseKernel kernel = {formula, params.alpha, params.beta, y.view(), ToKernelAxes(shape)};
  for (size_t i = 0; i < operands.size(); ++i) {
    kernel.operands[i] = {operands[i].view(),
                          ToKernelAxes(GetBroadcastStrides(operands[i].shape, shape.size()))};
  }
  ABSL_RETURN_IF_ERROR(stream.Launch(kernel, y.size()));
  return y;
}

GpuMapping MakeElementwiseGpuMapping() {
  return MakeGpuMapping<Map>(GpuLibrary::kCuda, RunMap, MakeMapSamples,
                             {ElementwiseKernel::kSource}, HasFormula);
}

}  // namespace verifyop::core
