import sys

from harness import main

from onnx_cases import (
    conv_matmul,
    conversions,
    detection,
    elementwise,
    indexing,
    mathematics,
    movement,
    recent,
    reductions_norms,
    sequences,
    spatial,
    vendor_attention,
    vendor_fused,
    vendor_quantized,
)

FAMILIES = (
    elementwise,
    conversions,
    movement,
    conv_matmul,
    reductions_norms,
    spatial,
    detection,
    indexing,
    mathematics,
    sequences,
    recent,
    vendor_attention,
    vendor_fused,
    vendor_quantized,
)
sys.exit(
    main(
        {name: generator for family in FAMILIES for name, generator in family.GENERATORS.items()},
        8000,
    )
)
