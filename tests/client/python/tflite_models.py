"""Writes and reads .tflite files as JSON, with flatc."""

import json
import subprocess
from pathlib import Path

import numpy as np
from servers import ROOT

SCHEMA = ROOT / "client/cli/graph/tflite.fbs"


class TfliteBuilder:
    """Operators refer to tensors by the indices that `add_tensor` returns."""

    def __init__(self):
        self.model = {"version": 3, "operator_codes": [], "subgraphs": [], "buffers": [{}]}
        self.start_subgraph()

    def start_subgraph(self):
        """Later calls add to a new subgraph."""
        self.graph = {"tensors": [], "operators": [], "inputs": [], "outputs": []}
        self.model["subgraphs"].append(self.graph)

    def add_tensor(self, name, array, *, constant=False, scale=None, zero_point=0, **fields):
        tensor = {"name": name, "shape": array.shape, "type": array.dtype.name.upper()}
        if scale is not None:
            scales = np.ravel(scale).tolist()
            tensor["quantization"] = {"scale": scales, "zero_point": [zero_point] * len(scales)}
        if constant:
            tensor["buffer"] = len(self.model["buffers"])
            self.model["buffers"].append({"data": list(array.tobytes())})
        self.graph["tensors"].append(tensor | fields)
        return len(self.graph["tensors"]) - 1

    def add_input(self, name, array, **fields):
        self.graph["inputs"].append(self.add_tensor(name, array, **fields))
        return self.graph["inputs"][-1]

    def add_operator(self, builtin, inputs, output, options_type=None, custom_code=None, **options):
        """Makes `output` the graph's output, and returns it."""
        code = {"builtin_code": builtin} | ({"custom_code": custom_code} if custom_code else {})
        operator = {"opcode_index": len(self.model["operator_codes"]), "inputs": inputs}
        if options_type:
            operator |= {"builtin_options_type": options_type, "builtin_options": options}
        self.model["operator_codes"].append(code)
        self.graph["operators"].append(operator | {"outputs": [output]})
        self.graph["outputs"] = [output]
        return output

    def write(self, schema=SCHEMA):
        Path("model.json").write_text(json.dumps(self.model))
        subprocess.run(["flatc", "--binary", "--no-warnings", schema, "model.json"], check=True)
        return str(Path("model.bin").replace("model.tflite"))


def read_tflite(path):
    flags = ["--json", "--strict-json", "--no-warnings", "-o", "decoded"]
    subprocess.run(["flatc", *flags, SCHEMA, "--", path], check=True)
    return json.loads(Path("decoded", Path(path).stem + ".json").read_text())
