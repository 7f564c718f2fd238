"""The types that describe a test case, and their conversion from array-like arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from verifyop._dtypes import convert_array, view_bits

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Op:
    """An operator, with the name and attributes that its framework uses.

    Keras's `get_config()` serves as `attributes`. Wrap a tensor-valued one in `Tensor`.
    """

    dialect: str
    name: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 0


@dataclass(frozen=True)
class Device:
    """The device and runtime that ran the operator. Used only to label reports and metrics."""

    model: str = ""
    os_version: str = ""
    runtime: str = ""
    runtime_version: str = ""
    backend: str = ""

    def __str__(self) -> str:
        runtime = f"{self.runtime} {self.runtime_version}".strip()
        return " / ".join(filter(None, [self.model, self.os_version, runtime, self.backend]))


@dataclass(frozen=True)
class Quantization:
    """scale * (stored - zero_point), for the tensor or along `axis`; or ggml's `block_format`.

    If `block_size` is set, each run of that many indices of `axis` shares a scale.
    """

    scales: npt.ArrayLike = ()
    zero_points: npt.ArrayLike = ()
    axis: int = 0
    block_format: str = ""
    block_size: int = 0


@dataclass(frozen=True)
class Tensor:
    """An array with metadata that NumPy cannot hold, or only the `shape` of an output.

    If `values` holds the bits of half floats as 16-bit integers, set `dtype` to "f16" or "bf16".
    Likewise, bytes may hold a dtype such as "f8e4m3fn" or "i4". If they are packed, set `shape` too.
    """

    values: Any = None
    dtype: str = ""
    quantization: Quantization | None = None
    shape: Sequence[int] = ()


@dataclass(frozen=True)
class Node:
    """An operator over named tensors. An empty name skips an input or an output."""

    op: Op
    inputs: Sequence[str]
    outputs: Sequence[str]
    name: str = ""


@dataclass(frozen=True)
class Stretch:
    """Nodes in execution order, which a check takes in place of an Op and judges as one.

    `input_names` names the check's inputs. The actual outputs are those of the last node.
    `intermediates` has the dtype and quantization of the tensors between quantized TFLite nodes.
    """

    nodes: Sequence[Node]
    input_names: Sequence[str]
    intermediates: Mapping[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.nodes:
            raise ValueError("Stretch.nodes is empty")

    @property
    def dialect(self) -> str:
        return self.nodes[-1].op.dialect

    @property
    def name(self) -> str:
        names = [node.op.name for node in self.nodes]
        return "+".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


@dataclass(frozen=True)
class Case:
    """The arguments of one check. Each tensor has been normalized by `to_tensor`."""

    op: Op | Stretch
    inputs: list[Tensor | None]
    actual: list[Tensor | None]
    precision: str | None
    device: Device
    tolerance: tuple[float, float] | None
    approximations: tuple[str, ...] = ()


def to_tensor(value: Any) -> Tensor | None:
    """Converts an array-like `value` to a Tensor with all fields set. None is passed through."""
    if value is None:
        return None
    tensor = value if isinstance(value, Tensor) else Tensor(value)
    if tensor.values is None:
        return tensor
    array, dtype = convert_array(tensor.values)
    if tensor.dtype and tensor.dtype != dtype:
        array, dtype = view_bits(array, dtype, tensor.dtype, tensor.shape), tensor.dtype
    return Tensor(array, dtype, tensor.quantization, array.shape)


def is_tensor(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def to_tensors(value: Any) -> list[Tensor | None]:
    """Converts a list of arrays to one Tensor each, and an array or list of numbers to one."""
    if value is None:
        return []
    is_tensor_list = isinstance(value, list | tuple) and (
        not value or any(element is None or is_tensor(element) for element in value)
    )
    return [to_tensor(element) for element in (value if is_tensor_list else [value])]


def _normalize_attribute(value: Any) -> Any:
    if isinstance(value, bytes):  # The onnx package stores strings as bytes.
        return value.decode()
    if isinstance(value, Tensor):
        return to_tensor(value)
    if type(value).__name__.lower() == "dtype":  # PyTorch's or MLX's, such as torch.float16.
        return str(value).rpartition(".")[2]
    if isinstance(value, list | tuple):
        return [_normalize_attribute(element) for element in value]
    return value.tolist() if hasattr(value, "tolist") else value


def normalize_op(op: Op) -> Op:
    """Returns `op` with its attributes converted to built-in types and Tensors."""
    attributes = {name: _normalize_attribute(value) for name, value in op.attributes.items()}
    return Op(op.dialect, op.name, attributes, op.opset)


def normalize_stretch(stretch: Stretch) -> Stretch:
    nodes = [replace(node, op=normalize_op(node.op)) for node in stretch.nodes]
    return replace(stretch, nodes=nodes)


def quantization_to_dict(quantization: Quantization) -> dict[str, Any]:
    if quantization.block_format:
        return {"block_format": quantization.block_format}
    return {
        "scales": np.ravel(quantization.scales).tolist(),
        "zero_points": np.ravel(quantization.zero_points).tolist(),
        "axis": quantization.axis,
        **({"block_size": quantization.block_size} if quantization.block_size else {}),
    }
