"""Records SmolLM2-135M in Q4_K_M as llama.cpp runs it, and fails unless every node is a MATCH."""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (It gives NumPy the bfloat16 dtype.)
import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download

BUILD = Path(os.environ.get("VERIFYOP_BUILD", Path(__file__).parents[2] / "build"))
MODEL = BUILD / "llama" / "smollm2-135m-q4_k_m.gguf"
PROMPT = "The quick brown fox jumps over the lazy dog, and then it runs into the"


def add_tokenizer(writer, directory):
    tokenizer = json.loads((directory / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    gguf.SpecialVocab(directory, load_merges=True).add_to_gguf(writer, quiet=True)


def download_checkpoint():
    files = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    paths = [hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", file) for file in files]
    return Path(paths[0]).parent


def write_f16_model(directory, path):
    config = json.loads((directory / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, directory)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pair_count = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in safetensors.numpy.load_file(directory / "model.safetensors").items():
        weight = stored.astype(np.float16 if stored.ndim == 2 else np.float32)
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates adjacent features, and the checkpoint the two halves of a head.
            heads = weight.reshape(-1, 2, pair_count, config["hidden_size"])
            weight = heads.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_quantized_model(checkpoint_directory):
    os.environ["LLAMA_CPP_LIB_PATH"] = str(Path(sys.prefix, "lib"))
    import llama_cpp  # It reads the variable when it is imported.

    llama_cpp._logger.set_verbose(False)
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
    with tempfile.TemporaryDirectory(dir=MODEL.parent) as directory:
        source, target = Path(directory, "f16.gguf"), Path(directory, MODEL.name)
        write_f16_model(checkpoint_directory, source)
        if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)) != 0:
            sys.exit("llama.cpp cannot quantize the model")
        target.rename(MODEL)


def check_run(cache_type):
    """Records and checks one run. Returns whether every node is a MATCH."""
    with tempfile.TemporaryDirectory() as directory:
        cache_arguments = [] if cache_type == "none" else [cache_type]
        recorder = BUILD / "llama" / "record_llama"
        subprocess.run([recorder, MODEL, PROMPT, directory, *cache_arguments], check=True)
        command = [BUILD / "bin" / "verifyop", "check", "--json", directory]
        process_result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    verdicts = Counter()
    for result in map(json.loads, process_result.stdout.splitlines()):
        verdict = result.get("verdict", "ERROR")
        verdicts[verdict] += 1
        if verdict != "MATCH":
            print(verdict, Path(result["case"]).name, result.get("error", ""))
    print(f"{cache_type}:", ", ".join(f"{count} {name}" for name, count in verdicts.items()))
    return process_result.returncode == 0 and verdicts.keys() == {"MATCH"}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "cache_types",
    nargs="*",
    default=["none", "f16", "q8_0"],
    help="KV cache types to run with flash attention; none runs without it",
)
parser.add_argument("--checkpoint", type=Path, help="a directory with the model's published files")
arguments = parser.parse_args()
if not MODEL.exists():
    write_quantized_model(arguments.checkpoint or download_checkpoint())
passed = [check_run(cache_type) for cache_type in arguments.cache_types]
sys.exit(not all(passed))
