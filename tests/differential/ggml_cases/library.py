"""Calls ggml_OP with a node's inputs, and then its attributes in their order."""

import ctypes
import sys
from collections.abc import Iterator
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import AnnotatedArray, Array, Case, CaseRandom, TensorEntry
from nodes import Node

SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"
ctypes.CDLL(str(Path(sys.prefix, "lib", "libggml-base" + SUFFIX)))
GGML = ctypes.CDLL(str(Path(sys.prefix, "lib", "libggml-cpu" + SUFFIX)))

GGML.ggml_type_name.restype = c_char_p
TYPE_COUNT = 44
TYPES = {GGML.ggml_type_name(number).decode().lower(): number for number in range(TYPE_COUNT)}
TYPE_NAMES = {number: name for name, number in TYPES.items()}
DTYPES = {"f32": "float32", "f16": "float16", "i32": "int32", "i64": "int64"}
ENUMS = {
    "f32": 0,
    "f16": 1,
    "max": 0,
    "avg": 1,
    "asc": 0,
    "desc": 1,
    "nearest": 0,
    "bilinear": 1,
    "bicubic": 2,
    "upper_diag": 0,
    "upper": 1,
    "lower_diag": 2,
    "lower": 3,
}
MODE_FLAGS = {"align_corners": 1 << 8, "antialias": 1 << 9}
# Attributes that a second call sets on the node.
ATTRIBUTE_SETTERS = {"n_offs": "rope_set_offset", "truncate": "rope_set_truncate"}
# For each operator with attention sinks, their input index and the function that sets them.
SINK_SETTERS = {
    "soft_max_ext": (2, "soft_max_add_sinks"),
    "flash_attn_ext": (4, "flash_attn_ext_add_sinks"),
}


class GgmlInitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class GgmlTensorHeader(ctypes.Structure):
    """The start of ggml_tensor."""

    _fields_ = (("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4))


class BlockSize(NamedTuple):
    value_count: int
    byte_count: int


def call_ggml(name: str, *arguments: Any) -> c_void_p:
    function = getattr(GGML, "ggml_" + name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def get_block_size(block_format: str) -> BlockSize:
    number = TYPES[block_format]
    return BlockSize(GGML.ggml_blck_size(number), GGML.ggml_type_size(number))


def annotate_blocks(blocks: Array, block_format: str) -> AnnotatedArray:
    return AnnotatedArray(blocks, {"quantization": {"block_format": block_format}})


def quantize_blocks(x: Array, block_format: str) -> AnnotatedArray:
    """Returns `x` quantized to `block_format` by ggml."""
    values, size = np.ascontiguousarray(x, np.float32), get_block_size(block_format)
    blocks = np.empty([*x.shape[:-1], x.shape[-1] // size.value_count * size.byte_count], np.uint8)
    extent = map(c_int64, (0, x.size // x.shape[-1], x.shape[-1]))
    call_ggml("quantize_chunk", TYPES[block_format], values.ctypes, blocks.ctypes, *extent, None)
    return annotate_blocks(blocks, block_format)


def dequantize_blocks(blocks: Array, block_format: str) -> Array:
    """Returns the values that ggml decodes from the matrix `blocks`."""
    return _compute_node(Node("cast", annotate_blocks(blocks, block_format), type="f32"))[0][0, 0]


def _make_tensor(context: c_void_p, entry: TensorEntry) -> c_void_p | None:
    if entry is None:
        return None
    array = np.ascontiguousarray(entry.array if isinstance(entry, AnnotatedArray) else entry)
    if isinstance(entry, AnnotatedArray):
        kind = entry.metadata["quantization"]["block_format"]
    else:
        kind = next(name for name, dtype in DTYPES.items() if dtype == array.dtype)
    ne, size = [*array.shape[::-1], 1, 1, 1][:4], get_block_size(kind)
    ne[0] = ne[0] * array.itemsize // size.byte_count * size.value_count
    tensor = call_ggml("new_tensor_4d", context, TYPES[kind], *map(c_int64, ne))
    ctypes.memmove(call_ggml("get_data", tensor), array.ctypes, array.nbytes)
    return tensor


def _read_tensor(tensor: c_void_p) -> tuple[Array, str]:
    """Returns the elements of `tensor`, or the bytes of its blocks, and the name of its type."""
    header = ctypes.cast(tensor, ctypes.POINTER(GgmlTensorHeader)).contents
    kind, shape = TYPE_NAMES[header.type], header.ne[::-1]
    size = get_block_size(kind)
    array = np.empty([*shape[:-1], shape[-1] // size.value_count * size.byte_count], np.uint8)
    ctypes.memmove(array.ctypes, call_ggml("get_data", tensor), array.nbytes)
    return array.view(DTYPES.get(kind, np.uint8)), kind


def _convert_attributes(attributes: dict[str, Any]) -> Iterator[Any]:
    flags = sum(bit for name, bit in MODE_FLAGS.items() if attributes.get(name))
    for name, value in attributes.items():
        if isinstance(value, str):
            yield ENUMS[value] | flags
        elif isinstance(value, list):
            yield (c_int * len(value))(*value)
        elif name not in MODE_FLAGS | ATTRIBUTE_SETTERS:
            yield c_float(value) if isinstance(value, float) else c_int64(value)


def _build_node(context: c_void_p, node: Node) -> c_void_p:
    name, inputs = node.op, [_make_tensor(context, entry) for entry in node.inputs]
    sinks = inputs.pop(SINK_SETTERS[name][0]) if name in SINK_SETTERS else None
    if name == "flash_attn_ext" and len(inputs) > 4:
        name = "flash_attn_ext_rows"
    y = call_ggml(name, context, *inputs, *_convert_attributes(node.attributes))
    if sinks:
        call_ggml(SINK_SETTERS[node.op][1], y, sinks)
    for attribute in ATTRIBUTE_SETTERS.keys() & node.attributes:
        call_ggml(ATTRIBUTE_SETTERS[attribute], y, int(node.attributes[attribute]))
    return y


def _compute_node(node: Node) -> tuple[Array, str]:
    context = call_ggml("init", GgmlInitParams(1 << 25, None, False))
    y = call_ggml("cont", context, _build_node(context, node))
    graph = call_ggml("new_graph", context)
    call_ggml("build_forward_expand", graph, y)
    call_ggml("graph_compute_with_ctx", context, graph, 1)
    result = _read_tensor(y)
    call_ggml("free", context)
    return result


def run_node(_: CaseRandom, node: Node) -> Case:
    actual, kind = _compute_node(node)
    return node.make_case("ggml", [actual if kind in DTYPES else annotate_blocks(actual, kind)])
