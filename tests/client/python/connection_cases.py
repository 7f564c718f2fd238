"""The connection cases that every client must pass, and the servers that they need."""

import codecs
import contextlib
import http.server
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import pytest
from servers import read_address, start_server_process, write_certificate

TOKEN = "0123456789abcdef#123456789abcdef"
MATCH = "^MATCH$"
UNREACHABLE = "cannot reach the verifyop server at"
# With this many elements, the server refuses a request while the client is still sending it.
LARGE_COUNT = 8 << 20

SERVER_FLAGS = {
    "open": "",
    "token": "--token-file token",
    "tls": "--tls-cert trusted.pem --tls-key trusted.key --token-file token",
    "untrusted": "--tls-cert other.pem --tls-key other.key",
    "mutual": "--tls-cert trusted.pem --tls-key trusted.key --tls-client-ca other.pem --token-file token",
    "limited": "--max-operations 1000",
    "unix": "",
}


@dataclass(frozen=True)
class MockReply:
    """One reply, in the form of each transport. A `body` of None is the JSON of the message."""

    grpc_code: grpc.StatusCode
    http_status: int | None  # None closes the connection.
    message: str = ""
    verdict: tuple[int, str] | None = None
    body: bytes | None = None
    hangs: bool = False


def make_verdict_reply(number, name):
    return MockReply(grpc.StatusCode.OK, 200, verdict=(number, f"VERDICT_{name}"))


MATCH_REPLY = make_verdict_reply(1, "MATCH")
BUSY_REPLY = MockReply(grpc.StatusCode.UNAVAILABLE, 503, "its queue is full")
PROXY_ERROR_REPLY = MockReply(grpc.StatusCode.CANCELLED, 502, body=b"<html>Bad Gateway</html>")
RESET_MESSAGE = "Received RST_STREAM with error code 2"


@dataclass(frozen=True)
class ConnectionCase:
    """`server` is a key of SERVER_FLAGS, "closed", or a mock's replies, of which the last repeats.

    `expected` is a regular expression for the verdict or the error. `settings` has the VERIFYOP_
    variables. A client runs the case if it has all of `features`:
      grpc, http: its transport;
      environment: it reads the variables itself, so it takes a token file or an address alone;
      certificate: it can present a client certificate.
    """

    name: str
    server: str | list[MockReply]
    expected: str
    address: str = "http://127.0.0.1:{port}"
    settings: dict[str, str] = field(default_factory=dict)
    features: str = ""
    element_count: int = 3


HTTPS = "https://127.0.0.1:{port}"
NO_SCHEME = "127.0.0.1:{port}"
TLS = {"CA": "trusted.pem", "TOKEN": TOKEN}
MUTUAL_TLS = {**TLS, "CERT": "other.pem", "KEY": "other.key"}
Case = ConnectionCase

CONNECTION_CASES = [
    # Addresses
    Case("url", "open", MATCH),
    Case("trailing_slash", "open", MATCH, "http://127.0.0.1:{port}/"),
    Case("host_name", "open", MATCH, "http://localhost:{port}"),
    Case("no_scheme", "open", MATCH, NO_SCHEME, features="environment"),
    Case("unix_socket", "unix", MATCH, "unix:{directory}/socket", features="grpc"),
    Case("unix_socket_over_http", "closed", "HOST:PORT|url must", "unix:socket", features="http"),
    Case("closed_port", "closed", UNREACHABLE),
    Case("streamed_tensors", "open", MATCH, element_count=600_000),
    # Tokens
    Case("token", "token", MATCH, settings={"TOKEN": f"{TOKEN}\n"}),
    Case("token_on_loopback_needs_no_tls", "token", MATCH, NO_SCHEME, {"TOKEN": TOKEN}, "environment"),
    Case("token_file", "token", MATCH, settings={"TOKEN_FILE": "token"}, features="environment"),
    Case("no_token", "token", "token"),
    Case("wrong_token", "token", "token", settings={"TOKEN": TOKEN[::-1]}),
    Case("no_token_during_upload", "token", "token", element_count=LARGE_COUNT),
    Case("token_not_ascii", "token", "printable ASCII", settings={"TOKEN": "Zürich"}),
    Case("token_file_without_token", "token", "comments has no token", settings={"TOKEN_FILE": "comments"}, features="environment"),
    # TLS
    Case("tls", "tls", MATCH, HTTPS, TLS),
    Case("tls_streamed_tensors", "tls", MATCH, HTTPS, TLS, element_count=600_000),
    Case("ca_selects_tls", "tls", MATCH, NO_SCHEME, TLS, "environment"),
    Case("tls_no_token_during_upload", "tls", "token", HTTPS, {"CA": "trusted.pem"}, element_count=LARGE_COUNT),
    Case("untrusted_certificate", "untrusted", UNREACHABLE, HTTPS, TLS),
    Case("certificate_of_another_host", "tls", UNREACHABLE, "https://localhost:{port}", TLS),
    Case("missing_ca_file", "tls", "No such file", HTTPS, {"CA": "missing.pem"}, "environment"),
    Case("mutual_tls", "mutual", MATCH, HTTPS, MUTUAL_TLS, "certificate"),
    Case("mutual_tls_no_token", "mutual", "token", HTTPS, {**MUTUAL_TLS, "TOKEN": ""}, "certificate"),
    Case("mutual_tls_no_certificate", "mutual", UNREACHABLE, HTTPS, TLS),
    Case("certificate_without_key", "mutual", "its key", HTTPS, {"CERT": "other.pem"}, "environment"),
    # Limits, overload and timeouts
    Case("limit_during_upload", "limited", "--max-operations", element_count=LARGE_COUNT),
    Case("overload_ends", [BUSY_REPLY, PROXY_ERROR_REPLY, MATCH_REPLY], MATCH),
    Case("overload_lasts", [BUSY_REPLY], "still busy .*: its queue is full|did not answer", settings={"TIMEOUT": "1"}),
    Case("reset", [MockReply(grpc.StatusCode.INTERNAL, None, RESET_MESSAGE), MATCH_REPLY], MATCH),
    Case("reset_by_full_buffers", [MockReply(grpc.StatusCode.RESOURCE_EXHAUSTED, None, RESET_MESSAGE), MATCH_REPLY], MATCH, features="grpc"),
    Case("full_buffers_last", [MockReply(grpc.StatusCode.RESOURCE_EXHAUSTED, None, RESET_MESSAGE)], "still busy|did not answer", settings={"TIMEOUT": "1"}, features="grpc"),
    Case("limit_is_not_retried", [MockReply(grpc.StatusCode.RESOURCE_EXHAUSTED, 413, "refused"), MATCH_REPLY], "refused"),
    Case("internal_error_is_not_retried", [MockReply(grpc.StatusCode.INTERNAL, 500, "refused"), MATCH_REPLY], "refused"),
    Case("no_reply", [MockReply(grpc.StatusCode.OK, 200, hangs=True)], "did not answer", settings={"TIMEOUT": "0.3"}),
    # Replies that must not pass
    Case("no_verdict", [MockReply(grpc.StatusCode.OK, 200, body=b"{}")], "INCONCLUSIVE|no verdict"),
    Case("newer_verdict", [make_verdict_reply(99, "NEWER")], "INCONCLUSIVE|NEWER"),
    Case("captive_portal", [MockReply(grpc.StatusCode.OK, 200, body=b"<html>Sign in</html>")], "no reply of a verifyop server", features="http"),
]  # fmt: skip


def select_cases(features):
    """Returns the cases for a client that has `features`."""
    return [
        case for case in CONNECTION_CASES if set(case.features.split()) <= set(features.split())
    ]


@contextlib.contextmanager
def start_grpc_mock(get_next_reply, stopping):
    def verify(_request, context):
        reply = get_next_reply()
        if reply.message != RESET_MESSAGE:
            context.set_trailing_metadata([("verifyop-request-id", "1")])
        if reply.hangs:
            stopping.wait()
        if reply.grpc_code != grpc.StatusCode.OK:
            context.abort(reply.grpc_code, reply.message)
        return bytes([8, reply.verdict[0]]) if reply.verdict else b""  # Field 1, as a varint.

    methods = {"VerifyOp": grpc.unary_unary_rpc_method_handler(verify)}
    handler = grpc.method_handlers_generic_handler("verifyop.v1.VerifierService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0)


@contextlib.contextmanager
def start_http_mock(get_next_reply, stopping):
    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            reply = get_next_reply()
            if reply.hangs:
                stopping.wait()
            if reply.hangs or reply.http_status is None:
                return
            fields = {"verdict": reply.verdict[1]} if reply.verdict else {"message": reply.message}
            body = reply.body or json.dumps({**fields, "newerField": [{}]}).encode()
            self.send_response(reply.http_status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class ConnectionServers(contextlib.ExitStack):
    """Writes the certificates and the tokens to `directory`, and starts each server on demand."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self._ports = {}
        with contextlib.chdir(directory):
            write_certificate("trusted")
            write_certificate("other")
            Path("token").write_bytes(codecs.BOM_UTF8 + f"# lab\r\n{TOKEN}\r\n".encode())
            Path("comments").write_text("# none yet\n")
        closed_socket = self.enter_context(socket.socket())
        closed_socket.bind(("127.0.0.1", 0))
        self._ports["closed"] = dict.fromkeys(["grpc", "http"], closed_socket.getsockname()[1])

    def get_port(self, name, transport):
        if name not in self._ports:
            with contextlib.chdir(self.directory):
                flags = ["--http-listen", "127.0.0.1:0", *SERVER_FLAGS[name].split()]
                address = "unix:socket" if name == "unix" else "127.0.0.1:0"
                process = self.enter_context(start_server_process(*flags, address=address))
            self._ports[name] = {
                "grpc": read_address(process, "listening on").split(":")[-1],
                "http": read_address(process, "http on").split(":")[-1],
            }
        return self._ports[name][transport]

    @contextlib.contextmanager
    def _open_server(self, server, transport):
        if isinstance(server, str):
            yield self.get_port(server, transport)
            return
        replies, stopping = iter(server), threading.Event()
        start_mock = start_grpc_mock if transport == "grpc" else start_http_mock
        with start_mock(lambda: next(replies, server[-1]), stopping) as port:
            try:
                yield port
            finally:
                stopping.set()

    def assert_case_passes(self, case, features, run_client):
        """`run_client(element_count)` checks a correct Neg, and returns the verdict or the error."""
        transport = "grpc" if "grpc" in features else "http"
        with (
            self._open_server(case.server, transport) as port,
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setenv(
                "VERIFYOP_SERVER", case.address.format(port=port, directory=self.directory)
            )
            for name, value in case.settings.items():
                is_path = name in ("CA", "CERT", "KEY", "TOKEN_FILE")
                patch.setenv(f"VERIFYOP_{name}", str(self.directory / value) if is_path else value)
            outcome = run_client(case.element_count).strip()
        assert re.search(case.expected, outcome), outcome
