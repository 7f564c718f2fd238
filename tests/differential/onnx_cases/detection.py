"""Operators of detection and segmentation models."""

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom
from nodes import pick_or_none

from onnx_cases.runtime import i64, pick_opset, run_node


def random_image(rng: CaseRandom) -> Array:
    return rng.next_float_array([*rng.next_ints(2, 1, 3), *rng.next_ints(2, 1, 14)])


def random_regions(rng: CaseRandom, count: int) -> Array:
    """Returns rows of (x1, y1, x2, y2), some of which extend beyond the image."""
    starts = rng.next_uniform_array([count, 2], -2, 9)
    regions = np.concatenate([starts, starts + rng.next_uniform_array([count, 2], 0, 12)], 1)
    return np.round(regions) if rng.next_bool(0.3) else regions


def make_roi_align_case(rng: CaseRandom) -> Case:
    x, count = random_image(rng), rng.randint(1, 4)
    regions = random_regions(rng, count)
    if rng.next_bool(0.3):  # Large coordinates have large rounding errors.
        x, regions = rng.next_float_array([1, 4, 50, 50]), regions + 35
    attributes = {
        "coordinate_transformation_mode": rng.choice(["half_pixel", "output_half_pixel"]),
        "mode": rng.choice(["avg", "max"]),
        "output_height": rng.randint(1, 4),
        "output_width": rng.randint(1, 4),
        "sampling_ratio": rng.randint(0, 3),
        "spatial_scale": rng.choice([1.0, 0.5, 0.3]),
    }
    inputs = [x, regions, rng.next_int_array([count], np.int64, 0, len(x) - 1)]
    return run_node("RoiAlign", pick_opset(rng), inputs, attributes)


def make_max_roi_pool_case(rng: CaseRandom) -> Case:
    x, count = random_image(rng), rng.randint(1, 4)
    batch_indices = rng.next_int_array([count, 1], np.int64, 0, len(x) - 1).astype(x.dtype)
    rois = np.concatenate([batch_indices, random_regions(rng, count)], 1)
    attributes = {"pooled_shape": rng.next_ints(2, 1, 7), "spatial_scale": rng.choice([1.0, 0.5])}
    return run_node("MaxRoiPool", pick_opset(rng), [x, rois], attributes)


def make_non_max_suppression_case(rng: CaseRandom) -> Case:
    batch, classes, count = rng.randint(1, 2), rng.randint(1, 3), rng.choice([1, 6, 40, 300])
    boxes = random_regions(rng, batch * count).reshape(batch, count, 4)
    is_centred = rng.randint(0, 1)
    inputs = [
        (np.abs(boxes) if is_centred else boxes).astype(np.float32),
        rng.next_float_array([batch, classes, count]).astype(np.float32),
        i64([rng.choice([1, 5, 2**63 - 1])]),
        np.array([rng.choice([0, 0.25, 0.5, 0.7])], np.float32),
        pick_or_none(rng, np.array([rng.choice([0, 0.5])], np.float32)),
    ]
    return run_node("NonMaxSuppression", pick_opset(rng), inputs, {"center_point_box": is_centred})


def make_deform_conv_case(rng: CaseRandom) -> Case:
    group, offset_group = rng.next_ints(2, 1, 2)
    batch, channels, filters = rng.next_ints(3, 1, 3)
    kernel, strides, dilations, size = (rng.next_ints(2, 1, high) for high in (3, 2, 2, 4))
    pads = rng.next_ints(4, 0, 1)
    extents = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    positions = [(size[i] + pads[i] + pads[i + 2]) // strides[i] + 1 for i in range(2)]
    tap_count = offset_group * kernel[0] * kernel[1]
    x_shape = [batch, channels * group * offset_group, *np.add(size, extents).tolist()]
    inputs = [
        rng.next_float_array(x_shape),
        rng.next_float_array([filters * group, channels * offset_group, *kernel]),
        rng.next_uniform_array([batch, 2 * tap_count, *positions], -2, 2),
        pick_or_none(rng, rng.next_float_array([filters * group])),
        pick_or_none(rng, rng.next_uniform_array([batch, tap_count, *positions], 0, 1)),
    ]
    windows = {"strides": strides, "dilations": dilations, "pads": pads}
    attributes = {"group": group, "offset_group": offset_group, **windows}
    return run_node("DeformConv", pick_opset(rng, 19), inputs, attributes)


def make_affine_grid_case(rng: CaseRandom) -> Case:
    rank, batch = rng.randint(2, 3), rng.randint(1, 3)
    inputs = [
        rng.next_float_array([batch, rank, rank + 1]),
        i64([batch, 1, *rng.next_ints(rank, 2, 9)]),
    ]
    return run_node("AffineGrid", pick_opset(rng, 20), inputs, {"align_corners": rng.randint(0, 1)})


def make_max_unpool_case(rng: CaseRandom) -> Case:
    kernel = rng.next_ints(2, 1, 3)
    x = rng.next_float_array(rng.next_ints(4, 1, 4))
    indices = rng.numpy.permutation(x.size * kernel[0] * kernel[1])[: x.size].reshape(x.shape)
    attributes = {"kernel_shape": kernel, "strides": kernel}
    return run_node("MaxUnpool", pick_opset(rng), [x, indices], attributes)


def make_upsample_case(rng: CaseRandom) -> Case:
    scales = np.array([1, 1, *rng.choices([1, 1.5, 2, 3], k=2)], np.float32)
    mode = rng.choice(["nearest", "linear"])
    return run_node("Upsample", 9, [random_image(rng), scales], {"mode": mode})


GENERATORS: dict[str, CaseGenerator] = {
    "AffineGrid": make_affine_grid_case,
    "DeformConv": make_deform_conv_case,
    "MaxRoiPool": make_max_roi_pool_case,
    "MaxUnpool": make_max_unpool_case,
    "NonMaxSuppression": make_non_max_suppression_case,
    "RoiAlign": make_roi_align_case,
    "Upsample": make_upsample_case,
}
