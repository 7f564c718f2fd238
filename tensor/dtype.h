// The types that a tensor's elements can have.

#ifndef VERIFYOP_TENSOR_DTYPE_H_
#define VERIFYOP_TENSOR_DTYPE_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tensor/float16.h"
#include "tensor/mini_float.h"

namespace verifyop {

// Enumerator values match DataType in the proto.
enum class DType : uint8_t {
  kF64 = 1,
  kF32,
  kF16,
  kBF16,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kBool,
  // Each element of these occupies one byte, in its low bits, as in ml_dtypes.
  kI4,
  kU4,
  kI2,
  kU2,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0,
  kF6E2M3,
  kF6E3M2,
  kF4E2M1,
  // Pairs of f32 and of f64, with the real part first.
  kC64,
  kC128,
};

struct DTypeInfo {
  std::string_view name;
  std::string_view numpy_name;  // As in NumPy and ml_dtypes. PyTorch and TensorFlow share these.
  int onnx_code;                // The value of ONNX's TensorProto.DataType.
  int bit_width;
};

// In the order of DType.
inline constexpr std::array<DTypeInfo, 27> kDTypeInfos = {{
    {"f64", "float64", 11, 64},
    {"f32", "float32", 1, 32},
    {"f16", "float16", 10, 16},
    {"bf16", "bfloat16", 16, 16},
    {"i8", "int8", 3, 8},
    {"i16", "int16", 5, 16},
    {"i32", "int32", 6, 32},
    {"i64", "int64", 7, 64},
    {"u8", "uint8", 2, 8},
    {"u16", "uint16", 4, 16},
    {"u32", "uint32", 12, 32},
    {"u64", "uint64", 13, 64},
    {"bool", "bool", 9, 8},
    {"i4", "int4", 22, 4},
    {"u4", "uint4", 21, 4},
    {"i2", "int2", 26, 2},
    {"u2", "uint2", 25, 2},
    {"f8e4m3fn", "float8_e4m3fn", 17, 8},
    {"f8e4m3fnuz", "float8_e4m3fnuz", 18, 8},
    {"f8e5m2", "float8_e5m2", 19, 8},
    {"f8e5m2fnuz", "float8_e5m2fnuz", 20, 8},
    {"f8e8m0", "float8_e8m0fnu", 24, 8},
    {"f6e2m3", "float6_e2m3fn", 27, 6},
    {"f6e3m2", "float6_e3m2fn", 28, 6},
    {"f4e2m1", "float4_e2m1fn", 23, 4},
    {"c64", "complex64", 14, 64},
    {"c128", "complex128", 15, 128},
}};

// Returns the `name` column of `table`.
template <typename Row, size_t kSize>
constexpr std::array<std::string_view, kSize> GetRowNames(const std::array<Row, kSize>& table) {
  std::array<std::string_view, kSize> names = {};
  for (size_t i = 0; i < kSize; ++i) names[i] = table[i].name;
  return names;
}

inline constexpr auto kDTypeNames = GetRowNames(kDTypeInfos);

constexpr const DTypeInfo& GetDTypeInfo(DType dtype) {
  return kDTypeInfos[static_cast<size_t>(dtype) - 1];
}

constexpr std::string_view Name(DType dtype) { return GetDTypeInfo(dtype).name; }

// Returns the dtype whose `field` equals `value`.
template <typename Field, typename Value>
constexpr std::optional<DType> FindDType(Field DTypeInfo::* field, const Value& value) {
  for (size_t i = 0; i < kDTypeInfos.size(); ++i) {
    if (kDTypeInfos[i].*field == value) return static_cast<DType>(i + 1);
  }
  return std::nullopt;
}

constexpr std::optional<DType> ParseDType(std::string_view name) {
  return FindDType(&DTypeInfo::name, name);
}

constexpr int GetBitWidth(DType dtype) { return GetDTypeInfo(dtype).bit_width; }

// Returns the size of one `dtype` element, in bytes.
constexpr int64_t SizeOf(DType dtype) { return (GetBitWidth(dtype) + 7) / 8; }

// Whether `dtype` is a float format that devices compute in: one of 16 bits or more.
constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBF16; }
// Whether `dtype` is a float format of 8 bits or fewer. Like a quantized integer, such a value is
// an exact code: it sets no precision, and only a conversion rounds to it.
constexpr bool IsMiniFloat(DType dtype) {
  return dtype >= DType::kF8E4M3FN && dtype <= DType::kF4E2M1;
}
constexpr bool IsComplex(DType dtype) { return dtype == DType::kC64 || dtype == DType::kC128; }
constexpr bool IsSignedInteger(DType dtype) {
  return (dtype >= DType::kI8 && dtype <= DType::kI64) || dtype == DType::kI4 ||
         dtype == DType::kI2;
}
// False for bool.
constexpr bool IsInteger(DType dtype) {
  return dtype >= DType::kI8 && dtype <= DType::kU2 && dtype != DType::kBool;
}
constexpr bool IsSubByte(DType dtype) { return GetBitWidth(dtype) < 8; }

// Returns the dtype of each part of a complex `dtype`, and any other dtype unchanged.
constexpr DType GetComponentDType(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}
// Returns c128 for f64 and c128, and c64 for any other `dtype`.
constexpr DType GetComplexDType(DType dtype) {
  return GetComponentDType(dtype) == DType::kF64 ? DType::kC128 : DType::kC64;
}

// Requires IsMiniFloat(dtype).
constexpr MiniFloatFormat GetMiniFloatFormat(DType dtype) {
  using Specials = MiniFloatFormat::Specials;
  // clang-format off
  switch (dtype) {
    case DType::kF8E4M3FN:   return {4, 3, 7, Specials::kAllOnesNan};
    case DType::kF8E4M3FNUZ: return {4, 3, 8, Specials::kNegativeZeroNan};
    case DType::kF8E5M2:     return {5, 2, 15, Specials::kIeee};
    case DType::kF8E5M2FNUZ: return {5, 2, 16, Specials::kNegativeZeroNan};
    case DType::kF8E8M0:     return {8, 0, 127, Specials::kAllOnesNan};
    case DType::kF6E2M3:     return {2, 3, 1, Specials::kNone};
    case DType::kF6E3M2:     return {3, 2, 3, Specials::kNone};
    default:                 return {2, 1, 1, Specials::kNone};
  }
  // clang-format on
}

// The storage type of a sub-byte integer or a mini-float. The unused high bits are ignored.
template <DType kElementDType>
class NarrowElement {
 public:
  static constexpr DType kDType = kElementDType;

  NarrowElement() = default;

  // A float rounds to nearest even. An integer truncates and saturates.
  explicit NarrowElement(double value) {
    if constexpr (IsMiniFloat(kDType)) {
      code_ = GetMiniFloatFormat(kDType).Encode(value);
    } else {
      value = std::isnan(value) ? 0 : std::clamp<double>(value, -kOffset, kMask - kOffset);
      code_ = static_cast<uint8_t>(static_cast<int>(value) & kMask);
    }
  }

  explicit operator double() const {
    if constexpr (IsMiniFloat(kDType)) {
      static constexpr std::array<double, kMask + 1> kValues = [] {
        std::array<double, kMask + 1> values = {};
        for (size_t code = 0; code < values.size(); ++code)
          values[code] = GetMiniFloatFormat(kDType).Decode(static_cast<uint8_t>(code));
        return values;
      }();
      return kValues[code_ & kMask];
    } else {
      return ((code_ + kOffset) & kMask) - kOffset;
    }
  }

 private:
  static constexpr int kMask = (1 << GetBitWidth(kDType)) - 1;
  static constexpr int kOffset = IsSignedInteger(kDType) ? (kMask + 1) / 2 : 0;

  uint8_t code_;
};

// The storage type of DType::kBool. Unlike `bool`, every byte value is valid; nonzero is true.
class BoolByte {
 public:
  BoolByte() = default;
  explicit BoolByte(double value) : byte_(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte_ != 0 ? 1 : 0; }

 private:
  uint8_t byte_;
};

// Calls `visitor` with a zero of the C++ type that stores `dtype`, or each part of a complex one.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::kC128:
    case DType::kF64:        return visitor(double{});
    case DType::kC64:
    case DType::kF32:        return visitor(float{});
    case DType::kF16:        return visitor(Float16{});
    case DType::kBF16:       return visitor(BFloat16{});
    case DType::kI8:         return visitor(int8_t{});
    case DType::kI16:        return visitor(int16_t{});
    case DType::kI32:        return visitor(int32_t{});
    case DType::kI64:        return visitor(int64_t{});
    case DType::kU8:         return visitor(uint8_t{});
    case DType::kU16:        return visitor(uint16_t{});
    case DType::kU32:        return visitor(uint32_t{});
    case DType::kU64:        return visitor(uint64_t{});
    case DType::kI4:         return visitor(NarrowElement<DType::kI4>{});
    case DType::kU4:         return visitor(NarrowElement<DType::kU4>{});
    case DType::kI2:         return visitor(NarrowElement<DType::kI2>{});
    case DType::kU2:         return visitor(NarrowElement<DType::kU2>{});
    case DType::kF8E4M3FN:   return visitor(NarrowElement<DType::kF8E4M3FN>{});
    case DType::kF8E4M3FNUZ: return visitor(NarrowElement<DType::kF8E4M3FNUZ>{});
    case DType::kF8E5M2:     return visitor(NarrowElement<DType::kF8E5M2>{});
    case DType::kF8E5M2FNUZ: return visitor(NarrowElement<DType::kF8E5M2FNUZ>{});
    case DType::kF8E8M0:     return visitor(NarrowElement<DType::kF8E8M0>{});
    case DType::kF6E2M3:     return visitor(NarrowElement<DType::kF6E2M3>{});
    case DType::kF6E3M2:     return visitor(NarrowElement<DType::kF6E3M2>{});
    case DType::kF4E2M1:     return visitor(NarrowElement<DType::kF4E2M1>{});
    case DType::kBool:       break;
  }
  // clang-format on
  return visitor(BoolByte{});
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_DTYPE_H_
