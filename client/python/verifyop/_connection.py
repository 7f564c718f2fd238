"""Unary and streaming RPCs to one server, with deadlines and retries."""

import codecs
import functools
import itertools
import os
import queue
import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from verifyop import _schema
from verifyop._request import Request
from verifyop._result import to_printable
from verifyop._schema import Message

__tracebackhide__ = True  # pytest omits this module's frames.

_MIB = 1 << 20
# The server accepts larger unary requests, but above this size streaming costs less than copying
# whole tensors.
_MAX_UNARY_REQUEST_BYTES = 2 * _MIB
_SERVICE = "/verifyop.v1.VerifierService/"
_LOCAL_ADDRESS = re.compile(r"unix:.*|(localhost|\[::1\]|127\.[\d.]+)(:\d+)?")
_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": 64 * _MIB,
    "grpc.lb_policy_name": "round_robin",
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.enable_retries": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.use_local_subchannel_pool": 1,
}
_REJECTION_CODES = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNIMPLEMENTED,
)


class NotCheckedError(Exception):
    """The case could not be checked: the server is unreachable, or rejected the request."""


class RejectedCaseError(NotCheckedError):
    """The case is invalid, unsupported or too large, so other cases may still be checked."""


@dataclass(frozen=True)
class ConnectionSettings:
    server: str
    token: str
    ca_file: str
    cert_file: str
    key_file: str
    timeout: float
    unreachable_seconds: float
    busy_seconds: float
    unreachable_hint: str = ""


def _find_first_token(content: bytes) -> str:
    """Parses `content` in the format of the server's --token-file. Returns "" if it has no token."""
    lines = (line.strip() for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n"))
    token = next((line for line in lines if line and not line.startswith(b"#")), b"")
    return token.decode(errors="replace")


def read_token_from_environment() -> str:
    token = _find_first_token(os.fsencode(os.environ.get("VERIFYOP_TOKEN", "")))
    path = os.environ.get("VERIFYOP_TOKEN_FILE")
    if not token and path and not (token := _find_first_token(Path(path).read_bytes())):
        raise ValueError(f"VERIFYOP_TOKEN_FILE: {path} has no token")
    return token


def _open_channel(settings: ConnectionSettings) -> grpc.Channel:
    scheme, _, address = settings.server.rstrip("/").partition("://")
    if scheme not in ("http", "https"):
        scheme, address = "", settings.server
    is_local = bool(_LOCAL_ADDRESS.fullmatch(address))
    options = [*_CHANNEL_OPTIONS.items(), ("grpc.enable_http_proxy", int(not is_local))]
    files = (settings.ca_file, settings.key_file, settings.cert_file)
    if bool(settings.cert_file) != bool(settings.key_file):
        raise ValueError("mutual TLS needs both a certificate and its key")
    if scheme == "https" or (not scheme and (any(files) or (settings.token and not is_local))):
        secrets = [Path(file).read_bytes() if file else None for file in files]
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(*secrets), options)
    return grpc.insecure_channel(address, options)


def _get_trailer_keys(error: grpc.RpcError) -> set[str]:
    pairs: Any = error.trailing_metadata() or ()
    return {key for key, _ in pairs}


def _is_transient(error: grpc.RpcError) -> bool:
    """This client cancels nothing, so CANCELLED comes from a proxy or a transfer that stalled."""
    # gRPC reports a stream reset as INTERNAL when a proxy's replica dies during the call, and as
    # RESOURCE_EXHAUSTED when the server's transport buffers are full.
    codes = (grpc.StatusCode.INTERNAL, grpc.StatusCode.RESOURCE_EXHAUSTED)
    reset = error.code() in codes and "RST_STREAM" in (error.details() or "")
    return reset or error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def _is_from_server(error: grpc.RpcError) -> bool:
    """The server's statuses carry a request id, except the reset when its buffers are full."""
    has_request_id = "verifyop-request-id" in _get_trailer_keys(error)
    return has_request_id or error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@functools.lru_cache(maxsize=64)
def _get_chunk_prefix(size: int) -> bytes:
    message: bytes = _schema.StreamRequest(chunk=bytes(size)).SerializeToString()
    return message[:-size]


def _serialize_chunk(chunk: memoryview) -> bytes:
    """Serializes a stream message with one copy of `chunk`; protobuf would make three."""
    return _get_chunk_prefix(len(chunk)) + chunk


def _receive_response(messages: Iterator[Message]) -> Message:
    response = next(messages).response
    references = (tensor for output in response.outputs for tensor in (output.cpu, output.gpu))
    for tensor in references:
        if tensor.HasField("streamed_bytes"):
            data = bytearray()
            while len(data) < tensor.streamed_bytes:
                data += next(messages).chunk
            tensor.data = bytes(data)
    for _ in messages:  # Raises if the final status is not OK.
        pass
    return response


class Connection:
    """Thread-safe."""

    def __init__(self, settings: ConnectionSettings) -> None:
        if not (settings.token.isascii() and settings.token.isprintable()):
            raise ValueError("the token must be one line of printable ASCII")
        self.settings = settings
        self._metadata = (("authorization", f"Bearer {settings.token}"),) if settings.token else ()
        self._channel = _open_channel(settings)
        self._unary = self._channel.unary_unary(
            _SERVICE + "VerifyOp", _schema.Request.SerializeToString, _schema.Response.FromString
        )
        self._stream: Callable[..., Any] = self._channel.stream_stream(
            _SERVICE + "VerifyOpStream", response_deserializer=_schema.StreamResponse.FromString
        )
        self._sweep = self._channel.unary_unary(
            "/verifyop.v1.SweepService/Sweep",
            _schema.SweepRequest.SerializeToString,
            _schema.SweepResponse.FromString,
        )
        # Set when a call exhausts its retries on an unreachable server. Later calls then fail
        # without retrying until the server responds again.
        self._fail_fast = False

    def close(self) -> None:
        self._channel.close()

    def verify(self, request: Request) -> Message:
        return self._call_with_retries(
            request.size, lambda deadline: self._verify_once(request, deadline)
        )

    def sweep(self, request: Message) -> Message:
        return self._call_with_retries(
            request.ByteSize(),
            lambda deadline: self._sweep(request, deadline - time.monotonic(), self._metadata),
        )

    def _call_with_retries(self, size: int, attempt: Callable[[float], Message]) -> Message:
        settings = self.settings
        start = time.monotonic()
        deadline = start + (settings.timeout or 120 + 2 * size / _MIB)
        first_failure = None
        for retry_count in itertools.count():
            try:
                reply = attempt(deadline)
                self._fail_fast = False
                return reply
            except grpc.RpcError as error:
                transient = _is_transient(error)
                unreachable = transient and not _is_from_server(error)
                first_failure = first_failure or time.monotonic()
                retry_timeout = (
                    settings.unreachable_seconds if unreachable else settings.busy_seconds
                )
                backoff = min(0.05 * 2 ** min(retry_count, 6), 2) * random.uniform(0.7, 1.3)
                retry_deadline = min(first_failure + retry_timeout, deadline)
                can_retry = time.monotonic() + backoff < retry_deadline
                if not transient or not can_retry or (unreachable and self._fail_fast):
                    self._fail_fast = unreachable
                    message = to_printable(self._format_rpc_error(error, unreachable))
                    is_rejected = not transient and error.code() in _REJECTION_CODES
                    raise (RejectedCaseError if is_rejected else NotCheckedError)(message) from None
            time.sleep(backoff)

    def _verify_once(self, request: Request, deadline: float) -> Message:
        if request.size <= _MAX_UNARY_REQUEST_BYTES:
            try:
                return self._unary(
                    request.to_unary_request(), deadline - time.monotonic(), self._metadata
                )
            except grpc.RpcError as error:
                if "verifyop-use-stream" not in _get_trailer_keys(error):
                    raise
        return self._verify_by_stream(request, deadline)

    def _verify_by_stream(self, request: Request, deadline: float) -> Message:
        admitted: queue.SimpleQueue[bool] = queue.SimpleQueue()

        def generate_requests() -> Iterator[bytes]:
            yield _schema.StreamRequest(header=request.header).SerializeToString()
            for data in request.streamed_tensors if admitted.get() else ():
                for start in range(0, len(data), _MIB):
                    yield _serialize_chunk(data[start : start + _MIB])

        call = self._stream(generate_requests(), deadline - time.monotonic(), self._metadata)
        try:
            admitted.put(next(call).HasField("admitted"))
            return _receive_response(call)
        except StopIteration:
            raise NotCheckedError("the server's reply was cut short") from None
        finally:
            admitted.put(False)
            call.cancel()

    def _format_rpc_error(self, error: grpc.RpcError, unreachable: bool) -> str:
        server = f"the verifyop server at {self.settings.server}"
        if unreachable:
            return f"cannot reach {server}: {error.details()}{self.settings.unreachable_hint}"
        if _is_transient(error):
            return f"{server} is still busy after several tries: {error.details()}"
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return f"{server} did not answer in time; VERIFYOP_TIMEOUT sets the limit, in seconds"
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            return f"{server} refused the call: {error.details()} (VERIFYOP_TOKEN sets the token)"
        return error.details() or f"{server} gave {error.code().name}"
