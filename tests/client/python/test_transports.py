"""The C and C++ clients give the same results over HTTP as over gRPC, and label their device."""

import http.server
import json
import re
import subprocess
import threading
from pathlib import Path

import pytest
from conftest import run_check, run_cli
from models import write_case
from servers import BUILD, start_http_server
from test_http import post_json
from verifyop._host import get_host_labels


def read_printed_results(program, *flags):
    text = subprocess.check_output([BUILD / "bin" / program, *flags], text=True)
    return [json.loads(line) for line in re.sub(r'"request_id": "[^"]*", ', "", text).splitlines()]


def test_http_gives_the_results_of_grpc(monkeypatch):
    expected = read_printed_results("print_results")
    with start_http_server() as address:
        monkeypatch.setenv("VERIFYOP_SERVER", address)
        assert read_printed_results("print_results_http") == expected
    verdicts = [result.get("verdict", "ERROR") for result in expected if isinstance(result, dict)]
    assert verdicts == ["MISMATCH"] * 2 + ["NOT_JUDGED"] * 5 + ["MATCH"] + ["ERROR"] * 2


def test_http_sweep_returns_state_fields_of_a_newer_server(monkeypatch):
    newer_field = {"values": [1, "2"]}
    returned_fields = []

    class NewerServer(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "state" in request:
                returned_fields.append(request["state"].pop("newerField", None))
            status, reply = post_json(address, self.path, request)
            if "state" in reply:
                reply["state"]["newerField"] = newer_field
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with (
        start_http_server() as address,
        http.server.HTTPServer(("127.0.0.1", 0), NewerServer) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("VERIFYOP_SERVER", f"127.0.0.1:{proxy.server_port}")
        (report,) = read_printed_results("print_results_http", "--sweep")
        proxy.shutdown()
    assert report["ops"][0]["declined"] == 3
    assert returned_fields and returned_fields == [newer_field] * len(returned_fields)


def test_cpp_client_labels_a_case_that_has_no_model_or_os_version():
    unnamed, _, named, *_ = read_printed_results("print_results")
    assert unnamed["device"] == {**get_host_labels(), "runtime": 'Zürich "1"'}
    assert named["device"] == {"model": "named"}


@pytest.mark.parametrize("uses_private_server", [False, True])
def test_command_does_not_label_with_its_host(uses_private_server, monkeypatch):
    if uses_private_server:
        monkeypatch.delenv("VERIFYOP_SERVER")
    assert run_check(write_case("case"))[0]["device"] == {}
    run_cli("sweep", "Abs", "--cases", "1", "--run", 'cp "$1/case.json" trial.json; exit 77')
    assert "device" not in json.loads(Path("trial.json").read_text())
