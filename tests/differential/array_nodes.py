"""Operands that the generators of PyTorch and MLX share."""

from collections.abc import Sequence

import numpy as np
from harness import Array, CaseRandom
from nodes import Node

# Each elementwise function's interval of interest, by its names in PyTorch and in MLX.
DOMAINS = {
    (-1, 1): "asin acos atanh erfinv arcsin arccos arctanh",
    (0, 1): "logit ndtri",
    (1, 50): "acosh arccosh",
    (0.01, 30): "log log2 log10 log1p sqrt rsqrt entr polygamma bessel_y0 bessel_y1 "
    "modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1",
    (-3, 9): "erfcx erfc log_ndtr",
}
EINSUM_EQUATIONS = ("ij,jk->ik", "bik,bjk->bij", "bii->bi", "ij,ij", "ij,jk,kb->bi", "...i,i->...")


def random_in_domain(rng: CaseRandom, op: str) -> Array:
    """Returns values over the domain of `op`, or concentrated near its end that is closer to 0."""
    low, high = next((key for key, names in DOMAINS.items() if op in names.split()), (-9, 9))
    anchor, scale = min(max(0, low), high), rng.choice([1, 1, 0.1, 0.003])
    shape = rng.next_shape()
    return rng.next_uniform_array(
        shape, anchor + (low - anchor) * scale, anchor + (high - anchor) * scale
    )


def random_with_non_finite(rng: CaseRandom) -> Array:
    x = rng.next_float_array(rng.next_shape())
    special = rng.numpy.choice([np.nan, np.inf, -np.inf, -0.0], x.shape)
    return np.where(rng.next_bool_array(x.shape, 0.3), special, x).astype(x.dtype)


def random_complex(rng: CaseRandom, shape: Sequence[int]) -> Array:
    return np.asarray(rng.next_float_array(shape) + 1j * rng.next_float_array(shape), np.complex64)


def random_einsum(rng: CaseRandom, attribute: str) -> Node:
    """Returns an einsum node whose equation is in `attribute`."""
    equation = rng.choice(EINSUM_EQUATIONS)
    sizes = {label: rng.randint(1, 7) for label in "bijk."}
    terms = equation.split("->")[0].replace("...", ".").split(",")
    operands = [rng.next_float_array([sizes[label] for label in term]) for term in terms]
    return Node("einsum", *operands, **{attribute: equation})


def random_fft(rng: CaseRandom, kinds: str, axis_name: str, axes_name: str) -> Node:
    """Returns a transform of one of `kinds`, over one, two or any number of axes."""
    kind, suffix = rng.choice(kinds.split()), rng.choice(["", "2", "n"])
    shape = [*rng.next_ints(rng.randint(1, 2), 2, 6), rng.choice([2, 7, 16, 45, 128])]
    is_real = kind in ("rfft", "ihfft") or (kind in ("fft", "ifft") and rng.next_bool(0.3))
    x = rng.next_float_array(shape).astype(np.float32) if is_real else random_complex(rng, shape)
    axes = rng.sample(range(len(shape)), {"": 1, "2": 2}.get(suffix, rng.randint(1, len(shape))))
    lengths = rng.next_ints(len(axes), 2, 20) if rng.next_bool() else None
    arguments = {axes_name: axes, "s": lengths}
    if not suffix:
        arguments = {axis_name: axes[0], "n": lengths and lengths[0]}  # type: ignore[dict-item]
    return Node(kind + suffix, x, norm=rng.choice([None, "forward", "ortho"]), **arguments)
