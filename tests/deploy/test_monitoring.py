"""Runs every dashboard query on a real Prometheus that scrapes a real server."""

import http.client
import json
import os
import shutil
import subprocess
import time
import urllib.parse

import numpy as np
import pytest
import yaml
from fixtures import (
    DEPLOY,
    find_tool,
    get_free_address,
    get_metric_series,
    is_listening,
    run_tool,
    start_process,
    start_server,
    wait_until,
)

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/verifyop.json").read_text())
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
VARIABLES = {
    "$__range": "1h",
    "$__interval": "10m",
    "$__rate_interval": "10m",
    "$purpose": "test",
    "$device": ".*",
    "$op": ".*",
}
TRIGGER_WRONG_GPU_RESULT = -103  # kTriggerWrongResult in tests/support/fake_gpu.h.
START_TIME = time.time()


class InRange:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low <= value <= self.high


RECENT_TIMESTAMP_MS = InRange(1000 * START_TIME, 1000 * (START_TIME + 600))
# For each query: the label that distinguishes its series, and the values for the fixture's traffic.
EXPECTED = {
    ("Failures", "A"): (None, {None: 4}),
    ("Devices with a failure", "A"): (None, {None: 2}),
    ("Judged checks", "A"): (None, {None: 9}),
    ("Checks by purpose", "A"): ("purpose", {"test": 10, "sweep": 2}),
    ("Faults", "A"): ("device", {"phone": 3, "one-off": 1}),
    ("Faults", "B"): ("device", {"phone": RECENT_TIMESTAMP_MS, "one-off": RECENT_TIMESTAMP_MS}),
    ("Faults", "C"): ("device", {"phone": RECENT_TIMESTAMP_MS, "one-off": RECENT_TIMESTAMP_MS}),
    ("Failure rate", "A"): ("device", {"phone": 0.75, "one-off": 1, "laptop": 0}),
    ("Verdicts", "A"): ("verdict", {"MATCH": 5, "MISMATCH": 4, "NOT_JUDGED": 1}),
    ("Failure rate by device", "A"): ("device", {"phone": 0.75, "one-off": 1, "laptop": 0}),
    ("Kinds of fault", "A"): ("kind", {"SHAPE": 4}),
    ("Allowance used", "A"): ("device", {"phone": 0, "laptop": InRange(1e-6, 0.5)}),
    ("Closest to failing", "A"): ("device", {"phone": 0, "laptop": InRange(1e-6, 0.5)}),
    ("Closest to failing", "B"): ("device", {"phone": 0, "laptop": 0}),
    ("Disagreements", "A"): ("engine", {"gpu": 1}),
    ("GPU results", "A"): ("status", {"computed": 12}),
    ("Replicas", "A"): (None, {None: 1}),
    ("GPUs in use", "A"): (None, {None: 1}),
    ("GPUs lost", "A"): (None, {None: 0}),
    ("Refused as busy", "A"): (None, {}),
    ("Calls", "A"): ("code", {"OK": 12}),
    ("Time by stage", "A"): ("stage", {"total": InRange(1e-5, 30)}),
    ("Load", "A"): (None, {None: 0}),
    ("Load", "B"): (None, {None: 0}),
    ("Memory", "A"): (None, {None: InRange(1e-4, 1)}),
    ("Memory", "B"): (None, {None: 0}),
}


class PrometheusClient:
    def __init__(self, address):
        self.address = address

    def query_rows(self, expression):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        connection = http.client.HTTPConnection(self.address)
        connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        response = connection.getresponse()
        if response.status == 503:  # Still starting.
            return []
        result = json.load(response)
        assert result["status"] == "success", result
        return result["data"]["result"]

    def query(self, expression, label=None):
        rows = self.query_rows(expression)
        values = {row["metric"].get(label): float(row["value"][1]) for row in rows}
        assert len(values) == len(rows)
        return values

    def wait_for_calls(self, count):
        calls = "sum(sum_over_time(verifyop:calls:new[1h] offset 1s))"
        wait_until(lambda: self.query(calls).get(None, 0) >= count)


def run_conv_check(address, directory, device, actual, first=1, purpose="test"):
    """Checks the Conv of [first, 2, 2] and [1, 10], which is [first + 20, 22]."""
    command = ["--server", address, "--op=Conv", "--device", device, "--purpose", purpose]
    tensors = [("--input", [first, 2, 2]), ("--input", [1, 10]), ("--actual", actual)]
    for i, (flag, values) in enumerate(tensors):
        if values:
            np.save(directory / f"{i}.npy", np.array([[values]], np.float32))
            command += [flag, directory / f"{i}.npy"]
    process_result = subprocess.run([find_tool("verifyop"), "check", *command], check=False)
    assert process_result.returncode in (0, 1)


def write_prometheus_config(directory, target):
    shutil.copytree(DEPLOY / "prometheus", directory, dirs_exist_ok=True)
    config = yaml.safe_load((directory / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "250ms"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prometheus")
    metrics, client = get_free_address(), PrometheusClient(get_free_address())
    write_prometheus_config(directory, metrics)
    gpu = "--gpu-module=" + os.environ["VERIFYOP_FAKE_GPU"]
    wrong_shape, correct = [21, 22, 0], [21, 22]
    with start_process("prometheus", f"--web.listen-address={client.address}", cwd=directory):
        wait_until(lambda: is_listening(client.address))
        with start_server(gpu, metrics=metrics) as first:
            run_conv_check(first.address, directory, "phone", wrong_shape)
            client.wait_for_calls(1)
        # After the restart, the counter reaches the same value as before it.
        with start_server(gpu, metrics=metrics) as second:
            run_conv_check(second.address, directory, "phone", wrong_shape)
            client.wait_for_calls(2)
            for device, actual, options in [
                ("one-off", wrong_shape, {}),
                ("phone", wrong_shape, {}),
                ("phone", correct, {}),
                ("phone", None, {}),
                ("laptop", correct, {}),
                ("laptop", correct, {}),
                ("laptop", [np.nextafter(np.float32(21), np.float32(22)), 22], {}),
                (
                    "laptop",
                    [TRIGGER_WRONG_GPU_RESULT + 20, 22],
                    {"first": TRIGGER_WRONG_GPU_RESULT},
                ),
                ("swept", wrong_shape, {"purpose": "sweep"}),
                ("swept", wrong_shape, {"purpose": "sweep"}),
            ]:
                run_conv_check(second.address, directory, device, actual, **options)
            client.wait_for_calls(12)
            yield client


@pytest.mark.parametrize("key", QUERIES, ids=" ".join)
def test_dashboard_query_returns_expected_values(prometheus, key):
    label, expected = EXPECTED[key]
    result = prometheus.query(QUERIES[key], label)
    if label == "stage":
        result = {"total": result["total"]}
    assert result == expected


def test_alert_fires_for_single_mismatch_but_not_for_sweep(prometheus):
    def get_firing_labels(alert, label):
        return set(prometheus.query(f'ALERTS{{alertname="{alert}", alertstate="firing"}}', label))

    wait_until(lambda: get_firing_labels("VerifyopNewMismatch", "device") == {"phone", "one-off"})
    wait_until(lambda: get_firing_labels("VerifyopReferencesDisagree", "engine") == {"gpu"})


def test_demo_checks_have_demo_purpose_label():
    with start_server() as demo:
        run_tool("bash", DEPLOY / "demo.sh", demo.address, "1")
        counts = get_metric_series(demo, "verifyop_verifications_total")
    assert all('purpose="demo"' in line for line in counts)
    for verdict in ("MATCH", "MISMATCH"):
        assert any(f'verdict="{verdict}"' in line for line in counts)


def test_alert_rules_pass_promtool():
    run_tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run_tool(
        "promtool", "test", "rules", os.path.join(os.path.dirname(__file__), "alerts_test.yml")
    )
