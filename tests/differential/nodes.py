"""Runtime-independent operator nodes, so that one generator can serve several runtimes."""

import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom


class Node:
    """An operator and its arguments. Attributes that are None keep their default."""

    def __init__(self, op: str, /, *inputs: Any, **attributes: Any) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.attributes = {name: value for name, value in attributes.items() if value is not None}
        self.known_fault: str | None = None

    def mark_known_fault(self, known_fault: str, condition: bool = True) -> "Node":
        """If `condition` holds, records that this node can trigger the bug `known_fault`."""
        self.known_fault = known_fault if condition else self.known_fault
        return self

    def make_case(self, dialect: str, actual: Sequence[Any]) -> Case:
        spec = {"dialect": dialect, "op": self.op, "attributes": self.attributes}
        return Case(spec, self.inputs, actual, self.known_fault)


def collect_generators(
    run_node: Callable[[CaseRandom, Node], Case], *modules: ModuleType
) -> dict[str, CaseGenerator]:
    """Returns a generator NAME for each make_NAME in `modules`; `run_node` computes its Node."""

    def make_generator(make: Callable[[CaseRandom], Node]) -> CaseGenerator:
        return lambda rng: run_node(rng, make(rng))

    return {
        name.removeprefix("make_"): make_generator(make)
        for module in modules
        for name, make in inspect.getmembers(module, inspect.isfunction)
        if make.__module__ == module.__name__ and name.startswith("make_")
    }


def pick_or_none(rng: CaseRandom, value: Any) -> Any:
    return value if rng.next_bool() else None


def pick_name(rng: CaseRandom, names: str) -> str:
    return rng.choice(names.split())


def random_f16(rng: CaseRandom, low: float, high: float) -> float:
    """Returns a value representable in f16, so that a framework's rounding cannot change it."""
    return float(np.float16(rng.uniform(low, high)))


def i32(values: Any) -> Array:
    return np.array(values, np.int32)


def random_positive(rng: CaseRandom, shape: Sequence[int]) -> Array:
    return rng.next_uniform_array(shape, 0.1, 4)


def random_distinct(rng: CaseRandom, shape: Sequence[int]) -> Array:
    """Returns random values that are distinct even in f16."""
    bits = 0x2000 + rng.numpy.permutation(max(int(np.prod(shape)), 0x2800))[: int(np.prod(shape))]
    magnitudes = bits.astype(np.uint16).view(np.float16).reshape(shape)
    return np.asarray(np.where(rng.next_bool_array(shape), magnitudes, -magnitudes), rng.dtype)


def random_small_shape(rng: CaseRandom, min_rank: int = 1, max_rank: int = 4) -> list[int]:
    return rng.next_ints(rng.randint(min_rank, max_rank), 1, 6)


def random_operands(rng: CaseRandom, max_rank: int = 4) -> tuple[Array, Array]:
    """Returns two random arrays whose shapes broadcast together."""
    shape = rng.next_shape(1, max_rank)
    a = rng.next_float_array(rng.next_broadcastable_shape(shape))
    b = rng.next_float_array(rng.next_broadcastable_shape(shape))
    return a, b


def with_axis_size(shape: Sequence[int], axis: int, size: int) -> list[int]:
    changed = list(shape)
    changed[axis] = size
    return changed


def random_matrices(
    rng: CaseRandom, batch: Sequence[int], transpose_a: bool, transpose_b: bool
) -> tuple[Array, Array]:
    """Returns optionally transposed MatMul operands whose leading axes broadcast to `batch`."""
    m, n, k = rng.randint(1, 9), rng.randint(1, 20), rng.choice([1, 3, 16, 37, 300])
    a = rng.next_float_array(
        [*rng.next_broadcastable_shape(batch), *([k, m] if transpose_a else [m, k])]
    )
    b = rng.next_float_array(
        [*rng.next_broadcastable_shape(batch), *([n, k] if transpose_b else [k, n])]
    )
    return a, b
