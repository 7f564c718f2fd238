"""Pooling and resizing."""

from functools import partial
from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom, UnsupportedCaseError

from onnx_cases.runtime import i64, pick_opset, run_node


def random_image(rng: CaseRandom, axes: int, min_value: int = 1) -> Array:
    return rng.next_float_array(
        [*rng.next_ints(2, 1, 3), *rng.next_ints(axes, min_value, 24 // axes + min_value)]
    )


def make_pool_case(op: str, rng: CaseRandom) -> Case:
    axes = rng.randint(1, 3)
    x = random_image(rng, axes, 7)
    kernel = rng.next_ints(axes, 1, 4)
    attributes: dict[str, Any] = {
        "kernel_shape": kernel,
        "strides": rng.next_ints(axes, 1, 3) if rng.next_bool(0.8) else None,
        **{name: rng.randint(0, 1) for name in ("count_include_pad", "storage_order")},
    }
    if rng.next_bool(0.3):
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        # ONNX Runtime treats negative SAME padding as an offset, so keep stride <= kernel.
        attributes["strides"] = [rng.randint(1, size) for size in kernel]
    else:
        attributes["pads"] = [rng.randrange(size) for size in kernel * 2]
        attributes["dilations"] = rng.next_ints(axes, 1, 2) if rng.next_bool(0.3) else None
        attributes["ceil_mode"] = rng.randint(0, 1)
    return run_node(
        op, pick_opset(rng), [x], attributes, 2 if op == "MaxPool" and rng.next_bool() else 1
    )


def make_global_pool_case(op: str, rng: CaseRandom) -> Case:
    return run_node(op, pick_opset(rng), [rng.next_float_array(rng.next_shape(3, 5))])


def make_resize_case(mode: str, rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    x = random_image(rng, 2)
    if mode != "cubic" and rng.next_bool(0.15):
        x = rng.next_int_array(x.shape, np.uint8)
    rules = [
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    ]
    rules += ["half_pixel_symmetric"] * (opset >= 19) + ["tf_half_pixel_for_nn"] * (opset < 13)
    rule = rng.choice(rules)
    antialias = opset >= 18 and mode != "nearest" and rng.next_bool(0.25)
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": rule,
        "nearest_mode": rng.choice([None, "round_prefer_ceil", "floor", "ceil"]),
        "cubic_coeff_a": rng.choice([None, -0.5]),
        "exclude_outside": int((mode == "cubic" or antialias) and rng.next_bool()),
        "extrapolation_value": rng.choice([None, 3.0]),
        "antialias": int(antialias),
    }
    named = opset >= 18 and rng.next_bool(0.4)
    skipped = 2 * named
    empty = np.zeros(0, np.float32)
    roi, scales, sizes = empty, empty, None
    if rule == "tf_crop_and_resize":
        starts = [0, 0, *rng.numpy.uniform(-0.2, 0.4, 2)][skipped:]
        ends = [1, 1, *rng.numpy.uniform(0.6, 1.2, 2)][skipped:]
        roi = np.array(starts + ends, np.float32)
    if rng.next_bool():
        factors = [rng.choice([0.5, 2, 3, 1.5, rng.uniform(0.3, 3)]) for _ in range(2)]
        scales = np.array([1, 1, *factors][skipped:], np.float32)
    else:
        sizes = i64([*x.shape[:2], *rng.next_ints(2, 1, 24)][skipped:])
        if named:
            attributes["keep_aspect_ratio_policy"] = rng.choice([None, "not_larger", "not_smaller"])
    case = run_node(
        "Resize", opset, [x, roi, scales, sizes], {**attributes, "axes": [2, 3] if named else None}
    )
    if np.asarray(case.actual[0]).size == 0:
        raise UnsupportedCaseError("the Resize output is empty")
    return case


def make_grid_sample_case(rng: CaseRandom) -> Case:
    opset = pick_opset(rng, 16)
    axes = rng.randint(2, 3)
    x = random_image(rng, axes)
    grid = rng.next_uniform_array([x.shape[0], *rng.next_ints(axes, 1, 6), axes], -1.4, 1.4)
    prefix = "bi" if opset < 20 else ""
    attributes = {
        "mode": rng.choice([None, "nearest", f"{prefix}linear", f"{prefix}cubic"]),
        "padding_mode": rng.choice([None, "border", "reflection"]),
        "align_corners": rng.randint(0, 1),
    }
    return run_node("GridSample", opset, [x, grid], attributes)


GENERATORS: dict[str, CaseGenerator] = {
    **{op: partial(make_pool_case, op) for op in ("AveragePool", "MaxPool")},
    **{op: partial(make_global_pool_case, op) for op in ("GlobalAveragePool", "GlobalMaxPool")},
    **{
        f"Resize_{mode}": partial(make_resize_case, mode) for mode in ("nearest", "linear", "cubic")
    },
    "GridSample": make_grid_sample_case,
}
