"""Converts the arrays of NumPy, ml_dtypes, PyTorch, MLX and ONNX Runtime to verifyop's dtypes."""

import ctypes
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# The dtypes that take one byte for each element and that NumPy lacks, by their names in ml_dtypes
# and PyTorch, with their bit widths. Their codes are held as uint8.
_NARROW_DTYPES = {
    "int4": ("i4", 4),
    "uint4": ("u4", 4),
    "int2": ("i2", 2),
    "uint2": ("u2", 2),
    "float8_e4m3fn": ("f8e4m3fn", 8),
    "float8_e4m3fnuz": ("f8e4m3fnuz", 8),
    "float8_e5m2": ("f8e5m2", 8),
    "float8_e5m2fnuz": ("f8e5m2fnuz", 8),
    "float8_e8m0fnu": ("f8e8m0", 8),
    "float6_e2m3fn": ("f6e2m3", 6),
    "float6_e3m2fn": ("f6e3m2", 6),
    "float4_e2m1fn": ("f4e2m1", 4),
}
_NARROW_BIT_WIDTHS = dict(_NARROW_DTYPES.values())


def is_sub_byte(dtype: str) -> bool:
    return _NARROW_BIT_WIDTHS.get(dtype, 8) < 8


def get_storage_dtype(dtype: str) -> np.dtype[Any]:
    """Returns the NumPy dtype that holds `dtype`, or its bits if NumPy lacks it."""
    if dtype in _NARROW_BIT_WIDTHS:
        return np.dtype("u1")
    name = dtype.replace("bf16", "u16")
    return np.dtype("?" if name == "bool" else f"<{name[0]}{int(name[1:]) // 8}")


def _unpack_codes(packed: Array, dtype: str, shape: Sequence[int]) -> Array:
    """Returns one byte for each element in the bit stream `packed`, lowest bits first."""
    bit_width, count = _NARROW_BIT_WIDTHS[dtype], math.prod(shape)
    if packed.size != (packed_size := -(-count * bit_width // 8)):
        raise ValueError(
            f"shape {list(shape)} of packed {dtype} needs {packed_size} bytes, not {packed.size}"
        )
    bits = np.unpackbits(packed.reshape(-1), count=count * bit_width, bitorder="little")
    return np.packbits(bits.reshape(count, bit_width), axis=1, bitorder="little").reshape(shape)


def _convert_torch_tensor(tensor: Any) -> tuple[Array, str]:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if name == "bfloat16":
        return convert_array(tensor.view(sys.modules["torch"].int16))[0].view("<u2"), "bf16"
    if name == "complex32":  # verifyop has no such dtype, and complex64 holds its values exactly.
        return convert_array(tensor.cfloat())
    if name.removesuffix("_x2") not in _NARROW_DTYPES:
        return convert_array(np.asarray(tensor))
    dtype, _ = _NARROW_DTYPES[name.removesuffix("_x2")]
    codes = np.asarray(np.asarray(tensor.view(sys.modules["torch"].uint8)), order="C")
    if name.endswith("_x2"):
        *outer, pair_count = codes.shape or (1,)
        codes = _unpack_codes(codes, dtype, (*outer, 2 * pair_count))
    return codes, dtype


def _convert_ort_value(value: Any) -> tuple[Array, str]:
    """ONNX Runtime converts float8 to uint8 silently, and cannot convert packed types."""
    name = value.data_type().removeprefix("tensor(").removesuffix(")")
    dtype = name.replace("float", "f").replace("uint", "u").replace("int", "i")
    if dtype not in _NARROW_BIT_WIDTHS:
        return convert_array(value.numpy())
    if value.device_name() != "cpu":
        raise TypeError(f"an OrtValue of {name} must be on the CPU, not on {value.device_name()}")
    packed = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return _unpack_codes(np.frombuffer(packed, "u1"), dtype, value.shape()), dtype


def convert_array(values: Any) -> tuple[Array, str]:
    """Returns `values` as a dense, little-endian array, and the name of its dtype."""
    if hasattr(values, "detach"):
        return _convert_torch_tensor(values)
    if hasattr(values, "tensor_size_in_bytes"):
        return _convert_ort_value(values)
    if str(getattr(values, "dtype", "")) == "mlx.core.bfloat16":  # Its buffer has no NumPy format.
        return convert_array(values.view(sys.modules["mlx.core"].uint16))[0], "bf16"
    if not hasattr(values, "__array__") and hasattr(values, "numpy"):
        values = values.numpy()
    array = np.asarray(values)
    if array.dtype.name == "bfloat16":
        return np.asarray(array, order="C").view("<u2"), "bf16"
    if array.dtype.name in _NARROW_DTYPES:
        return np.asarray(array, order="C").view("u1"), _NARROW_DTYPES[array.dtype.name][0]
    kind, size = array.dtype.kind, array.dtype.itemsize
    # The other float8 formats of ml_dtypes may have the kind "f".
    if kind not in "fiubc" or size > (16 if kind == "c" else 8) or (kind, size) == ("f", 1):
        raise TypeError(f"unsupported dtype {array.dtype} in a {type(values).__name__}")
    name = "bool" if kind == "b" else f"{kind}{8 * size}"
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C"), name


def view_bits(array: Array, array_dtype: str, dtype: str, shape: Sequence[int]) -> Array:
    """Returns the integers in `array` as the bits of `dtype`.

    Sub-byte elements are unpacked if `shape` is given and has another size than `array`.
    """
    if array_dtype in ("u16", "i16") and dtype in ("f16", "bf16"):
        return array.view(get_storage_dtype(dtype))
    if array_dtype not in ("u8", "i8") or dtype not in _NARROW_BIT_WIDTHS:
        raise TypeError(f"Tensor.dtype is {dtype}, but Tensor.values has dtype {array_dtype}")
    codes = array.view("u1")
    if shape and math.prod(shape) != codes.size:
        return _unpack_codes(codes, dtype, shape)
    code_count = 1 << _NARROW_BIT_WIDTHS[dtype]
    is_sign_extended = (codes >= 256 - code_count // 2) & dtype.startswith("i")
    if (invalid := array[(codes > code_count - 1) & ~is_sign_extended]).size:
        raise ValueError(
            f"Tensor.values holds {invalid[0]}, which is no {dtype} element; "
            "if the elements are packed, set Tensor.shape"
        )
    return codes.reshape(shape) if shape else codes
