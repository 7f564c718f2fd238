// Kernels for the primitives that cuDNN would compile anew for each shape. Ours take shapes as
// arguments, so they are compiled once.

#ifndef VERIFYOP_ENGINES_CUDNN_KERNEL_H_
#define VERIFYOP_ENGINES_CUDNN_KERNEL_H_

#include <cstdint>
#include <string_view>

// Defines the struct `Name` for the host, and keeps its text for the GPU's compiler. So the tests
// run the code that the GPU runs. The members may use C's math functions and the types below, but
// no header. A kernel is such a struct with `void operator()(int64_t index) const`.
#define VERIFYOP_GPU_STRUCT(Name, ...) VERIFYOP_GPU_STRUCT_EXPANDED(Name, __VA_ARGS__)
#define VERIFYOP_GPU_STRUCT_EXPANDED(Name, ...)                                             \
  struct Name {                                                                             \
    static constexpr KernelSource kSource = {#Name, "struct " #Name "{" #__VA_ARGS__ "};"}; \
    __VA_ARGS__                                                                             \
  }

namespace verifyop::core {

struct KernelSource {
  std::string_view name;
  std::string_view text;
};

// clang-format off

// The elements of a device array. Kernels compute in f64, since memory limits their speed.
VERIFYOP_GPU_STRUCT(KernelArray,
  void* data;
  bool is_f64;

  double Load(int64_t index) const {
    return is_f64 ? static_cast<double*>(data)[index] : static_cast<float*>(data)[index];
  }
  void Store(int64_t index, double value) const {
    if (is_f64) {
      static_cast<double*>(data)[index] = value;
    } else {
      static_cast<float*>(data)[index] = static_cast<float>(value);
    }
  }
);

// A value for each axis of a shape.
VERIFYOP_GPU_STRUCT(KernelAxes,
  static constexpr int kCapacity = 8;
  int count;
  int64_t values[kCapacity];

  int64_t operator[](int axis) const { return values[axis]; }
);

// clang-format on

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_KERNEL_H_
