"""The Client class, and module-level functions that use a default client."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from verifyop import _schema
from verifyop._case import (
    Case,
    Device,
    Op,
    Stretch,
    is_tensor,
    normalize_op,
    normalize_stretch,
    to_tensor,
    to_tensors,
)
from verifyop._connection import (
    Connection,
    ConnectionSettings,
    NotCheckedError,
    read_token_from_environment,
)
from verifyop._host import get_host_labels
from verifyop._model import ModelReport, ModelTensors, format_flags, run_model_command
from verifyop._private_server import PrivateServer, find_program, is_listening
from verifyop._request import Request
from verifyop._result import Result, Verdict, decode_result
from verifyop._save import save_case
from verifyop._sweep import Backend, SweepReport, SweepRunner, SweptOp

__tracebackhide__ = True  # pytest then points at the caller's line.

StrPath = str | os.PathLike[str]

DEFAULT_ADDRESS = "127.0.0.1:50051"
_INSTALL_HINT = ". For a private server, install the wheels of verifyop[server]"
# Called with the result of every check in this process.
result_observers: list[Callable[[Result], None]] = []


def _get_setting(argument: object, variable: str) -> str:
    return str(argument or os.environ.get(f"VERIFYOP_{variable}", ""))


def _add_host_labels(device: Device) -> Device:
    """A caller that names a model or an OS version may be driving another device."""
    if device.model or device.os_version:
        return device
    return dataclasses.replace(device, **get_host_labels())


def _to_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Client(contextlib.AbstractContextManager["Client"]):
    """A connection to a server. Thread-safe: use a thread pool to keep many checks in flight.

    An omitted argument defaults to VERIFYOP_SERVER, VERIFYOP_TOKEN or
    VERIFYOP_TOKEN_FILE, VERIFYOP_CA, VERIFYOP_CERT, VERIFYOP_KEY, VERIFYOP_TIMEOUT and
    VERIFYOP_SAVE_DIR. `device` is the default for checks that pass none.

    If no server is named, the client uses the one at 127.0.0.1:50051, or else starts its own.
    """

    def __init__(
        self,
        server: str = "",
        *,
        token: str = "",
        ca_file: StrPath = "",
        cert_file: StrPath = "",
        key_file: StrPath = "",
        timeout: float = 0,
        save_dir: StrPath = "",
        device: Device | None = None,
        unreachable_seconds: float = 5,
        busy_seconds: float = 60,
    ) -> None:
        server = _get_setting(server, "SERVER")
        timeout = float(_get_setting(timeout, "TIMEOUT") or 0)
        needs_server = not server and not is_listening(DEFAULT_ADDRESS)
        program = find_program("verifyop-server") if needs_server else None
        self._private_server = PrivateServer(program) if program else None
        self._connection = Connection(
            self._private_server.make_settings(timeout)
            if self._private_server
            else ConnectionSettings(
                server=server or DEFAULT_ADDRESS,
                token=token.strip() or read_token_from_environment(),
                ca_file=_get_setting(ca_file, "CA"),
                cert_file=_get_setting(cert_file, "CERT"),
                key_file=_get_setting(key_file, "KEY"),
                timeout=timeout,
                unreachable_seconds=unreachable_seconds,
                busy_seconds=busy_seconds,
                unreachable_hint=_INSTALL_HINT if needs_server else "",
            )
        )
        self._save_dir = _get_setting(save_dir, "SAVE_DIR")
        self._device = device or Device()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        if self._private_server:
            self._private_server.stop()

    def check(
        self,
        actual: Any,
        op: Op | Stretch,
        inputs: Sequence[Any],
        *,
        precision: str | None = None,
        approximations: str | Sequence[str] = (),
        device: Device | None = None,
        atol: float | None = None,
        rtol: float | None = None,
        references: bool = False,
        purpose: str = "test",
    ) -> Result:
        """Judges `actual`: an array, a list of arrays for several outputs, or None.

        Tensors are anything array-like, and None marks an omitted one. `precision` is the
        arithmetic precision that the device declares, and `approximations` are its lossy
        algorithms: "winograd", "table_activations" or "polynomial_exp". Raises NotCheckedError if
        the server returns no verdict.
        """
        if is_tensor(inputs):
            raise TypeError("inputs is a list of tensors, even if there is one")
        case = Case(
            op=normalize_op(op) if isinstance(op, Op) else normalize_stretch(op),
            inputs=[to_tensor(tensor) for tensor in inputs],
            actual=to_tensors(actual),
            precision=precision,
            device=_add_host_labels(device or self._device),
            tolerance=None if atol is None and rtol is None else (atol or 0, rtol or 0),
            approximations=_to_names(approximations),
        )
        try:
            result = decode_result(
                self._connection.verify(Request(case, purpose, references)), case
            )
        except NotCheckedError as error:
            if self._save_dir:
                with contextlib.suppress(OSError):  # Do not mask the original error.
                    save_case(case, f"ERROR  {error}", Path(self._save_dir))
            raise
        if self._save_dir and result.verdict not in (Verdict.MATCH, Verdict.NOT_JUDGED):
            try:
                result.saved_to = save_case(case, str(result), Path(self._save_dir))
            except OSError as error:
                result.save_error = str(error)
        for observe_result in result_observers:
            observe_result(result)
        return result

    def assert_matches(
        self, actual: Any, op: Op | Stretch, inputs: Sequence[Any], **options: Any
    ) -> None:
        """Raises AssertionError, with the verdict and the finding, unless it is a MATCH."""
        if not (result := self.check(actual, op, inputs, **options)):
            raise AssertionError(str(result))

    def sweep(
        self,
        backend: Backend,
        dialect: str,
        ops: str | Sequence[str] = (),
        *,
        cases: int = 0,
        seed: int = 0,
        opset: int = 0,
        precision: str | None = None,
        approximations: str | Sequence[str] = (),
        dtype: str | None = None,
        device: Device | None = None,
        save_dir: StrPath = "",
        on_op: Callable[[SweptOp], object] | None = None,
    ) -> SweepReport:
        """Runs the server's cases through `backend`. Failures are shrunk and saved.

        `backend` takes a Trial. It raises DeclinedError for an unsupported case; a TimeoutError
        counts as a hang, and any other exception as a crash. With no `ops`, all are
        swept. `cases` is per operator: by default 200 if `ops` are named, else 25. `on_op` is
        called after each operator. Raises SweepStoppedError, with the failures so far, if the sweep
        cannot continue.
        """
        plan = {
            "dialect": dialect,
            "ops": list(_to_names(ops)),
            "cases": cases,
            "seed": seed,
            "opset": opset,
            "precision": _schema.PRECISION.get_number(precision) if precision else 0,
            "dtype": _schema.DATA_TYPE.get_number(dtype) if dtype else 0,
            "approximations": [
                _schema.APPROXIMATION.get_number(name) for name in _to_names(approximations)
            ],
        }
        root = Path(save_dir or self._save_dir or "verifyop-failures")
        device = _add_host_labels(device or self._device)
        return SweepRunner(self._connection, backend, device, root, on_op).run(plan)

    def check_model(
        self,
        model: Any,
        inputs: ModelTensors,
        dumps: ModelTensors,
        *,
        expected: ModelTensors | None = None,
        **options: Any,
    ) -> ModelReport:
        """Finds the first wrong node of `model`, given the tensors that the device dumped.

        `model` is a path, the bytes of a model file, or an onnx.ModelProto. Tensors are arrays by
        name, or a path. `expected` has the source framework's tensors. `options` are `device`,
        `save_dir`, and the flags of `verifyop model`, as in `precision="f16"`. Raises
        NotCheckedError if checking cannot start.
        """
        tensors = {"input": inputs, "actual": dumps, "expect": expected}
        flags = self._format_model_flags(**options)
        return run_model_command(self._connection.settings, model, tensors, flags)

    def search_model(
        self,
        backend: Backend,
        model: Any,
        inputs: ModelTensors,
        *,
        expected: ModelTensors | None = None,
        **options: Any,
    ) -> ModelReport:
        """Has `backend` run `model`, and then submodels, until each fault is isolated and saved.

        `backend` takes a Trial, as in `sweep`, but a TimeoutError counts as a crash. The other
        arguments are those of `check_model`.
        """
        tensors = {"input": inputs, "expect": expected}
        flags = self._format_model_flags(**options)
        return run_model_command(self._connection.settings, model, tensors, flags, backend)

    def _format_model_flags(
        self, device: Device | None = None, save_dir: StrPath = "", **options: Any
    ) -> list[str]:
        options = {"save_failures": save_dir or self._save_dir, **options}
        return format_flags(_add_host_labels(device or self._device), options)


@functools.lru_cache(maxsize=1)
def _get_cached_client(_process_id: int, _variables: tuple[str | None, ...]) -> Client:
    return Client()


def _get_default_client() -> Client:
    """Returns a client that is cached until the process id or a VERIFYOP_ variable changes."""
    names = ("SERVER", "TOKEN", "TOKEN_FILE", "CA", "CERT", "KEY", "TIMEOUT", "SAVE_DIR")
    return _get_cached_client(os.getpid(), tuple(_get_setting("", name) for name in names))


def check(actual: Any, op: Op | Stretch, inputs: Sequence[Any], **options: Any) -> Result:
    """`Client.check`, on the server that the environment names."""
    return _get_default_client().check(actual, op, inputs, **options)


def assert_matches(actual: Any, op: Op | Stretch, inputs: Sequence[Any], **options: Any) -> None:
    """`Client.assert_matches`, on the server that the environment names."""
    _get_default_client().assert_matches(actual, op, inputs, **options)


def sweep(
    backend: Backend, dialect: str, ops: str | Sequence[str] = (), **options: Any
) -> SweepReport:
    """`Client.sweep`, on the server that the environment names."""
    return _get_default_client().sweep(backend, dialect, ops, **options)


def check_model(
    model: Any, inputs: ModelTensors, dumps: ModelTensors, **options: Any
) -> ModelReport:
    """`Client.check_model`, on the server that the environment names."""
    return _get_default_client().check_model(model, inputs, dumps, **options)


def search_model(backend: Backend, model: Any, inputs: ModelTensors, **options: Any) -> ModelReport:
    """`Client.search_model`, on the server that the environment names."""
    return _get_default_client().search_model(backend, model, inputs, **options)
