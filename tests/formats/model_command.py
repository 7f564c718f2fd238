"""Runs `verifyop model` on tensors in memory."""

import json
import subprocess

import numpy as np
from servers import BUILD


def run_verifyop(*arguments):
    command = [BUILD / "bin/verifyop", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def check_model(model_path, tensors, *flags):
    """Returns the JSON report."""
    np.savez("dumps.npz", **tensors)
    report = json.loads(run_verifyop("model", "--json", model_path, "dumps.npz", *flags))
    assert "error" not in report, report["error"]
    return report


def list_unmatched_nodes(report):
    return [node for node in report["nodes"] if node["verdict"] != "MATCH"]
