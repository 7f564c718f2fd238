verifyop_library(ops
  SOURCES
    blend.cc
    block_formats.cc
    code_packing.cc
    conv.cc
    copy.cc
    determinant.cc
    dft.cc
    fft.cc
    function.cc
    gather.cc
    grid_sample.cc
    map.cc
    matmul.cc
    normalize.cc
    packed_dequantize.cc
    pool.cc
    quantized_blocks.cc
    reduce.cc
    reinterpret.cc
    resample.cc
    roi_pool.cc
    rounding.cc
    row_cache.cc
    row_wise.cc
    running_reduction.cc
    softmax.cc
    special_functions.cc
    sum.cc
    sum_of_products.cc
    tie_operand.cc
    top_k.cc
    window.cc
  DEPS verifyop_engines absl::fixed_array)
# Keeps the running results of a fold over lanes in registers.
target_compile_options(verifyop_ops PRIVATE -funroll-loops)
set_source_files_properties(function.cc PROPERTIES COMPILE_OPTIONS -fno-unroll-loops)
