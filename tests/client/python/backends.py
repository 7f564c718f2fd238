"""Back ends for sweeps: correct ones, and ones that reproduce a publicly reported bug."""

import numpy as np
import onnx
import onnxruntime
import verifyop

SESSION_OPTIONS = onnxruntime.SessionOptions()
SESSION_OPTIONS.intra_op_num_threads = 1
SESSION_OPTIONS.log_severity_level = 4


def run_model(model, feeds):
    try:
        return onnxruntime.InferenceSession(model, SESSION_OPTIONS).run(None, feeds)
    except Exception as error:
        raise verifyop.DeclinedError(str(error)) from error


def run_onnxruntime(trial):
    return run_model(trial.onnx_model, trial.feeds)


def conv_transpose(trial, ignore_stride=False, drop_leading_pad=False):
    """Computes ConvTranspose by scattering into an uncropped output, then cropping it."""
    x, w, bias = [*trial.inputs, None][:3]
    attributes, output_size = trial.op.attributes, trial.outputs[0].shape[2:]
    spatial_rank, groups = len(output_size), attributes.get("group", 1)
    strides = np.array(attributes.get("strides", [1] * spatial_rank))
    dilations = np.array(attributes.get("dilations", [1] * spatial_rank))
    leading_pads = np.array(attributes.get("pads", [0] * spatial_rank)[:spatial_rank])
    if attributes.get("auto_pad", "VALID") != "VALID":
        uncropped_size = (
            (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1
        )
        total_padding = uncropped_size + attributes.get("output_padding", 0) - output_size
        leading_pads = (total_padding + (attributes["auto_pad"] == "SAME_LOWER")) // 2
    if "output_shape" in attributes or np.prod(w.shape[2:]) > 2000:
        raise verifyop.DeclinedError
    steps = np.ones(spatial_rank, int) if ignore_stride else strides
    leading_pads = leading_pads * (not drop_leading_pad)

    buffer_size = np.array(x.shape[2:]) * strides + np.array(w.shape[2:]) * dilations + output_size
    full = np.zeros([len(x), groups, w.shape[1], *buffer_size], np.float32)
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    for tap in np.ndindex(w.shape[3:]):
        first = np.array(tap) * dilations
        output_slices = tuple(map(slice, first, first + steps * x.shape[3:], steps))
        full[(..., *output_slices)] += np.einsum("ngi...,gio->ngo...", x, w[(..., *tap)])
    y = full[(..., *map(slice, leading_pads, leading_pads + output_size))].reshape(
        trial.outputs[0].shape
    )
    trial.outputs[0][...] = y if bias is None else y + bias.reshape(-1, *[1] * spatial_rank)


def im2col(trial, max_threads=np.inf):
    """Simulates Metal: one thread per batch entry and tap, and no output above `max_threads`."""
    kernel, x = trial.inputs
    attributes = trial.op.attributes
    if not attributes["is_2D"]:
        kernel, x = kernel[:, :, None], x[:, :, None]
    if len(x) * np.prod(kernel.shape[2:]) > max_threads:
        return
    (s1, s0), (p1, p0), (d1, d0) = (
        [attributes.get(f"{letter}{n}", default) for n in (1, 0)]
        for letter, default in (("s", 1), ("p", 0), ("d", 1))
    )
    padded = np.pad(x, [(0, 0), (0, 0), (p1, p1), (p0, p0)])
    extent = (np.array(kernel.shape[2:]) - 1) * (d1, d0) + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, extent, (2, 3))
    patches = windows[:, :, ::s1, ::s0, ::d1, ::d0].transpose(0, 2, 3, 1, 4, 5)
    if trial.outputs[0].dtype == np.uint16:
        raise verifyop.DeclinedError("no bf16")
    trial.outputs[0][...] = patches.reshape(trial.outputs[0].shape)


def check_model(trial):
    """Validates the trial's model with onnx.checker, then declines the trial."""
    # ONNX Runtime registers this operator in the standard domain, where ONNX has no schema for it.
    if trial.op.name == "com.microsoft.SimplifiedLayerNormalization":
        raise verifyop.DeclinedError
    model = onnx.load_from_string(trial.onnx_model)
    onnx.checker.check_model(model, full_check=True)
    assert [value.name for value in model.graph.input] == list(trial.feeds)
    raise verifyop.DeclinedError
