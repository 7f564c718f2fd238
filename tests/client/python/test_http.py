"""The HTTP endpoint has the verdicts, limits, authentication and metrics of the gRPC one."""

import base64
import contextlib
import http.client
import json
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from models import STRIDE_IGNORED, W, X, Y
from servers import BUILD, read_address, start_http_server, start_server_process, write_certificate

BOUNDARY = "5d41402abc4b2a76"
MULTIPART = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
TOKEN = "0123456789abcdef"


def make_tensor(array):
    return {"dtype": "DATA_TYPE_F32", "shape": array.shape, "streamedBytes": array.nbytes}


def make_request(op, inputs, output, **attributes):
    return {
        "op": {"dialect": "onnx", "op": op, "attributes": attributes},
        "inputs": [make_tensor(array) for array in inputs],
        "actual": [make_tensor(output)],
        "omitReferences": True,
    }


REQUEST = make_request("ConvTranspose", [X, W], Y, strides={"ints": {"values": [2]}})
PARTS = [X.tobytes(), W.tobytes(), Y.tobytes()]


def make_body(request=REQUEST, parts=PARTS, first_name="request"):
    text = request if isinstance(request, bytes) else json.dumps(request).encode()
    named_parts = [(first_name, text), *(("tensor", part) for part in parts)]
    heading = '--{}\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    pieces = [heading.format(BOUNDARY, name).encode() + data for name, data in named_parts]
    return b"\r\n".join([*pieces, f"--{BOUNDARY}--\r\n".encode()])


def post(address, body, path="/v1/verify", headers=MULTIPART, context=None, method="POST"):
    """Returns the status code and the parsed reply."""
    connection = (
        http.client.HTTPSConnection(address, context=context)
        if context
        else http.client.HTTPConnection(address)
    )
    with contextlib.closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def post_json(address, path, request):
    return post(address, json.dumps(request), path, {"Content-Type": "application/json"})


def begin_post(address, body, sent_size):
    """Sends only `sent_size` bytes of `body`, and returns the open connection."""
    connection = http.client.HTTPConnection(address)
    connection.request(
        "POST", "/v1/verify", body[:sent_size], {**MULTIPART, "Content-Length": len(body)}
    )
    return connection


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def address():
    with start_http_server("--http-host", "lab.example", "--max-memory", "1GiB") as address:
        yield address


@contextlib.contextmanager
def start_monitored_server(*flags):
    """Yields the process, its HTTP address, and a function that returns the sum of a metric."""
    flags = ["--http-listen", "127.0.0.1:0", *flags]
    with start_server_process(*flags, metrics_address="127.0.0.1:0") as process:
        url = f"http://{read_address(process, 'metrics on')}/metrics"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def sum_metric(name, label=""):
            lines = opener.open(url).read().decode().splitlines()
            return sum(float(x.split()[-1]) for x in lines if x.startswith(name) and label in x)

        yield process, read_address(process, "http on"), sum_metric


@pytest.mark.parametrize("omits_findings", [False, True])
def test_omit_findings_keeps_the_verdict(address, omits_findings):
    request = REQUEST | {"omitFindings": omits_findings}
    _, reply = post(address, make_body(request, [*PARTS[:2], STRIDE_IGNORED.tobytes()]))
    assert reply["verdict"] == "VERDICT_MISMATCH"
    assert bool(reply.get("findings")) != omits_findings


@pytest.mark.parametrize(("y", "verdict"), [(Y, "MATCH"), (STRIDE_IGNORED, "MISMATCH")])
def test_curl_gets_a_verdict(address, y, verdict):
    Path("request.json").write_text(json.dumps(REQUEST))
    command = ["curl", "--noproxy", "*", "-sS", "-F", "request=@request.json"]
    for name, array in {"x": X, "w": W, "y": y}.items():
        array.tofile(name)
        command += ["-F", f"{name}=@{name}"]
    reply = json.loads(subprocess.check_output([*command, f"http://{address}/v1/verify"]))
    assert reply["verdict"] == f"VERDICT_{verdict}"
    assert reply["detailLines"]


def test_json_body_returns_a_large_reference(address):
    x = np.arange(-40_000, 40_000, dtype=np.float32)
    tensor = {"dtype": "DATA_TYPE_F32", "shape": x.shape, "data": base64.b64encode(x).decode()}
    request = {"op": {"dialect": "onnx", "op": "Relu"}, "inputs": [tensor]}
    _, reply = post_json(address, "/v1/verify", request)
    assert base64.b64decode(reply["outputs"][0]["cpu"]["data"]) == np.maximum(x, 0).tobytes()


def test_tensors_may_exceed_the_message_limit(address):
    x = np.random.default_rng(0).standard_normal(5 << 20, np.float32)
    request, parts = make_request("Neg", [x], x), [x.tobytes(), (-x).tobytes()]
    assert post(address, make_body(request, parts))[1]["verdict"] == "VERDICT_MATCH"
    status, error = post(address, make_body({**request, "omitReferences": False}, parts))
    assert (status, "omit_references" in error["message"]) == (413, True)


def test_operators_and_sweeps_are_served(address):
    _, reply = post_json(address, "/v1/ops", {"dialect": "ggml", "omitEngines": True})
    assert "mul_mat" in {op["op"] for op in reply["ops"]}
    _, reply = post_json(address, "/v1/sweep", {"plan": {"dialect": "onnx", "ops": ["Relu"]}})
    assert reply["next"]["op"]["op"] == "Relu"


HUGE_TENSOR = {"dtype": "DATA_TYPE_F32", "shape": [1 << 40], "streamedBytes": 1 << 42}
BAD_BODIES = {
    "first part must be named request": (400, make_body(first_name="x")),
    "invalid JSON": (400, make_body(b'{"op": \xff')),
    "omitRefs": (400, make_body({**REQUEST, "omitRefs": True})),
    "no part for actual[0]": (400, make_body(parts=PARTS[:2])),
    "more parts than the 3": (400, make_body(parts=[*PARTS, b"1"])),
    "inputs[0] has 119 bytes": (400, make_body(parts=[PARTS[0][1:], *PARTS[1:]])),
    "inputs[0] has more than its 120": (400, make_body(parts=[PARTS[0] + b"1", *PARTS[1:]])),
    "cut short": (400, make_body()[:-40]),
    "Relux": (501, make_body(make_request("Relux", [X], X))),
    "the request needs": (413, make_body({**make_request("Relu", [], X), "inputs": [HUGE_TENSOR]})),
    "bytes of JSON": (413, make_body(b" " * (18 << 20))),
}


@pytest.mark.parametrize("message", BAD_BODIES)
def test_bad_request_is_an_error_that_names_the_cause(address, message):
    expected_status, body = BAD_BODIES[message]
    status, error = post(address, body)
    assert status == expected_status
    assert message in error["message"]


def test_corrupted_body_never_stops_the_server(address):
    rng = np.random.default_rng(1)
    for _ in range(200):
        body = np.frombuffer(make_body(), np.uint8).copy()
        body[rng.integers(600, size=2)] = rng.integers(256, size=2)
        status, reply = post(address, body.tobytes())
        assert status in (200, 400, 413, 501)
        assert "verdict" in reply or reply["message"]


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:80"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:50080"}, 200),
        ({"Host": "LAB.example:443"}, 200),
    ],
)
def test_foreign_host_or_origin_is_refused(address, headers, expected_status):
    assert post(address, make_body(), headers=MULTIPART | headers)[0] == expected_status


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/verify"), ("POST", "/v1/other")])
def test_unknown_route_lists_the_routes(address, method, path):
    status, error = post(address, b"1", path, method=method)
    assert (status, "/v1/verify" in error["message"]) == (404, True)


def test_mutual_tls_server_also_requires_token():
    for name in ("server", "client"):
        write_certificate(name)
    Path("token").write_text(TOKEN)
    flags = (
        "--tls-cert server.pem --tls-key server.key --tls-client-ca client.pem --token-file token"
    )
    context = ssl.create_default_context(cafile="server.pem")
    authorized = MULTIPART | {"Authorization": f"Bearer {TOKEN}"}
    with start_http_server(*flags.split()) as address:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            post(address, make_body(), headers=authorized, context=context)
        context.load_cert_chain("client.pem", "client.key")
        for path in ("/v1/verify", "/v1/sweep", "/v1/ops"):
            for headers in (MULTIPART, MULTIPART | {"Authorization": "Bearer " + TOKEN[::-1]}):
                assert post(address, make_body(), path, headers, context)[0] == 401
        _, reply = post(address, make_body(), headers=authorized, context=context)
        assert reply["verdict"] == "VERDICT_MATCH"


def test_address_must_be_free_and_protected(address):
    command = [BUILD / "bin/verifyop-server", "--listen", "127.0.0.1:0", "--metrics-listen", "off"]
    for http_address, message in {address: "in use", "0.0.0.0:0": "--token-file"}.items():
        process = subprocess.run(
            [*command, "--http-listen", http_address], capture_output=True, text=True, check=False
        )
        assert (process.returncode, message in process.stderr) == (2, True)


def test_overload_is_retryable_and_stalled_upload_releases_its_slot():
    flags = ["--max-calls", "1", "--max-transfer-seconds", "2"]
    with start_monitored_server(*flags) as (_, address, sum_metric):
        with contextlib.closing(begin_post(address, make_body(), 600)):
            wait_until(lambda: sum_metric("verifyop_calls_in_progress") == 1)
            assert post(address, make_body())[0] == 503
            wait_until(lambda: sum_metric("verifyop_calls_in_progress") == 0)
        assert post(address, make_body())[0] == 200
        assert sum_metric("verifyop_verifications_total", 'verdict="MATCH"') == 1


def begin_long_check(address, sum_metric):
    x = np.ones((1, 1, 1 << 21), np.float32)
    w = x[..., : 1 << 20]
    request = make_request("Conv", [x, w], x) | {"actual": []}
    body = make_body(request, [x.tobytes(), w.tobytes()])
    connection = begin_post(address, body, len(body))
    wait_until(lambda: sum_metric("verifyop_stage_seconds_count", 'stage="queue"') == 1)
    return connection


def test_closing_the_connection_cancels_the_check():
    with start_monitored_server() as (_, address, sum_metric):
        begin_long_check(address, sum_metric).close()
        wait_until(lambda: sum_metric("verifyop_calls_total", "CANCELLED") == 1)


def test_sigterm_cancels_checks_and_exits_despite_a_silent_client():
    with start_monitored_server("--drain-seconds", "0.1") as (process, address, sum_metric):
        host, port = address.split(":")
        with socket.create_connection((host, port)) as silent_client:
            silent_client.sendall(b"POST /v1")
            connection = begin_long_check(address, sum_metric)
            process.send_signal(signal.SIGTERM)
            assert connection.getresponse().status == 503
            assert process.wait(60) == 0
