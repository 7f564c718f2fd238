"""Published models, each with an input."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from devices import Tensors, quantize
from huggingface_hub import hf_hub_download
from image_classifiers import build_resnet18, make_image
from onnx import helper

ModelWithInputs = tuple[onnx.ModelProto, Tensors]


def load_resnet18(_: Path) -> ModelWithInputs:
    return build_resnet18(224), make_image(224)


def load_resnet18_quantized(directory: Path) -> ModelWithInputs:
    model, feed = load_resnet18(directory)
    onnx.save(model, directory / "float.onnx")
    quantize(directory / "float.onnx", directory / "quantized.onnx", feed)
    return onnx.load(directory / "quantized.onnx"), feed


def load_minilm(file: str) -> ModelWithInputs:
    """Returns MiniLM and an input of two 64-token sequences, one of them padded."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 64))
    mask = (np.arange(64) < np.array([[64], [40]])).astype(np.int64)
    feed = {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")), feed


def load_piper(_: Path) -> ModelWithInputs:
    """Returns Piper, with seeded noise for repeatable runs, and the phonemes of "hello world"."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = onnx.load(hf_hub_download("rhasspy/piper-voices", voice))
    for node in model.graph.node:
        if node.op_type == "RandomNormalLike":
            node.attribute.append(helper.make_attribute("seed", 1.0))
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{voice}.json")).read_bytes())
    phonemes = "_".join("^həlˈoʊ wˈɜːld$")  # noqa: RUF001
    ids = [config["phoneme_id_map"][phoneme][0] for phoneme in phonemes]
    scales = np.array([0.667, 1, 0.8], np.float32)
    return model, {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": scales,
    }


MODELS: dict[str, Callable[[Path], ModelWithInputs]] = {
    "resnet18": load_resnet18,
    "resnet18-quantized": load_resnet18_quantized,
    "minilm": lambda _: load_minilm("model"),
    "minilm-quantized": lambda _: load_minilm("model_quantized"),
    "piper": load_piper,
}
