"""The client side of a sweep: runs the server's cases, and saves the runs that show a failure."""

import contextlib
import dataclasses
import io
import math
import shutil
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from verifyop import _schema
from verifyop._case import Array, Case, Device, Op, Quantization, Tensor, to_tensor
from verifyop._connection import Connection, NotCheckedError
from verifyop._request import Request
from verifyop._result import Result, decode_result, get_numpy_dtype, to_array, to_printable
from verifyop._save import save_case
from verifyop._schema import Message


class DeclinedError(Exception):
    """Raised by a back end that does not support a trial's case."""


@dataclass(frozen=True)
class Trial:
    """One case for the device to run. bf16 tensors are passed as their bits, in uint16.

    The back end writes into `outputs`, which are prefilled with a marker that reveals unwritten
    elements, or returns its own array or list of arrays. `onnx_model` has the inputs "input_N",
    the constant ones as initializers, and the outputs "actual_N".

    In the search of a model, the case is a submodel, and `op.name` is "model" unless it has one
    node. `model_path` is its .onnx or .tflite file, and `node_names` lists its nodes in order.
    """

    op: Op
    inputs: list[Array | None]
    outputs: list[Array]
    constant_inputs: list[int]
    input_quantization: list[Quantization | None]
    output_quantization: list[Quantization | None]
    precision: str
    onnx_model: bytes = field(repr=False)
    model_path: Path | None = None
    node_names: list[str] = field(default_factory=list)

    @property
    def feeds(self) -> dict[str, Array]:
        """The inputs that are not constant, by their names in `onnx_model`."""
        runtime_inputs = (
            (i, x) for i, x in enumerate(self.inputs) if i not in self.constant_inputs
        )
        return {f"input_{i}": x for i, x in runtime_inputs if x is not None}


Backend = Callable[[Trial], Any]


@dataclass(frozen=True)
class BackendResult:
    """How a call of a back end ended. `status` is the name of a RunStatus."""

    status: str
    detail: str = ""
    log: str = ""
    outputs: list[Tensor | None] = field(default_factory=list)


def call_backend(backend: Backend, trial: Trial) -> BackendResult:
    output_count = len(trial.outputs)
    try:
        returned = backend(trial)
    except DeclinedError as reason:
        return BackendResult("DECLINED", str(reason))
    except Exception as error:  # noqa: BLE001 - whatever a back end raises is its result.
        status = "HUNG" if isinstance(error, TimeoutError) else "CRASHED"
        return BackendResult(status, f"The back end raised {error!r}.", traceback.format_exc())
    outputs = trial.outputs if returned is None else returned
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    if len(outputs) != output_count:
        raise NotCheckedError(
            f"the back end returned {len(outputs)} outputs, expected {output_count}"
        )
    return BackendResult("DONE", outputs=[to_tensor(output) for output in outputs])


@dataclass
class SweepFailure:
    """Failing cases with a common cause. `result` is the smallest's; None for a crash or hang."""

    kind: str
    summary: str
    smallest_case: str
    needs: list[str]
    first_case: int
    cases: int
    fully_shrunk: bool
    result: Result | None
    saved_to: Path | None = None
    save_error: str = ""

    def __str__(self) -> str:
        limit = "" if self.fully_shrunk else " so far"
        lines = [
            f"{self.kind}  {self.summary}",
            f"Smallest{limit}: {self.smallest_case}",
            self.needs and f"Needs: {', '.join(self.needs)}",
            f"Seen in {self.cases} of the cases, first in case {self.first_case}.",
            self.saved_to and f"Saved as {self.saved_to}",
            self.save_error and f"Not saved: {self.save_error}",
        ]
        return "\n  ".join(to_printable(str(line)) for line in lines if line)


@dataclass(frozen=True)
class SweptOp:
    """The results of one operator's cases. sweep.proto documents each count."""

    op: str
    passed: int
    failed: int
    declined: int
    inconclusive: int
    skipped: int
    exact: int
    extra_runs: int
    failures: list[SweepFailure]
    why_declined: str


@dataclass(frozen=True)
class SweepReport:
    """True only if no case failed and `error` is empty.

    `error` is set if the sweep stopped early, or judged no case at all or none of a named operator.
    """

    ops: list[SweptOp]
    error: str = ""

    @property
    def failures(self) -> list[SweepFailure]:
        return [failure for op in self.ops for failure in op.failures]

    def count(self, outcome: str) -> int:
        return sum(getattr(op, outcome) for op in self.ops)

    def __bool__(self) -> bool:
        return not self.error and self.count("failed") == 0

    def __str__(self) -> str:
        outcomes = ("passed", "failed", "declined", "inconclusive", "skipped")
        totals = ", ".join(f"{self.count(outcome)} {outcome}" for outcome in outcomes)
        error_lines = [f"ERROR  {to_printable(self.error)}"] if self.error else []
        return "\n".join([*map(str, self.failures), totals, *error_lines])


class SweepStoppedError(NotCheckedError):
    """The sweep could not continue. `report` has the results so far."""

    def __init__(self, report: SweepReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return str(self.report) if self.report.ops else self.report.error


@dataclass
class _TrialRecord:
    case: Case
    onnx_model: bytes
    status: str = "DONE"
    detail: str = ""
    log: str = ""
    result: Result | None = None
    checkpoint: SweepFailure | None = None  # The copy that is saved until its operator finishes.


def _decode_attribute(wire: Message) -> Any:
    value = getattr(wire, wire.WhichOneof("value"))
    return list(value.values) if hasattr(value, "values") else value


def _decode_quantization(tensor: Message) -> Quantization | None:
    if not tensor.HasField("quantization"):
        return None
    wire = tensor.quantization
    block_format = _schema.BLOCK_FORMAT.get_name(wire.block_format).lower()
    return Quantization(
        list(wire.scales), list(wire.zero_points), wire.axis, block_format, wire.block_size
    )


def _copy_with_metadata(tensor: Tensor | None, wire: Message) -> Tensor | None:
    """Copies `tensor`, whose buffer may be reused, adding the dtype and quantization of `wire`."""
    if tensor is None:
        return None
    holds_bits = tensor.dtype in ("u8", "u16") and tensor.values.dtype == get_numpy_dtype(wire)
    dtype = _schema.DATA_TYPE.get_name(wire.dtype).lower() if holds_bits else tensor.dtype
    return Tensor(np.array(tensor.values), dtype, _decode_quantization(wire), tensor.shape)


def _decode_trial(wire: Message) -> Trial:
    outputs = []
    for output, marker in zip(wire.outputs, wire.markers, strict=True):
        dtype = get_numpy_dtype(output)
        filled = np.full(math.prod(output.shape) * dtype.itemsize, marker, np.uint8)
        outputs.append(filled.view(dtype).reshape(tuple(output.shape)))
    attributes = {
        name: _decode_attribute(wire.op.attributes[name]) for name in sorted(wire.op.attributes)
    }
    return Trial(
        op=Op(wire.op.dialect, wire.op.op, attributes, wire.op.opset),
        inputs=[None if (x := to_array(proto)) is None else x.copy() for proto in wire.inputs],
        outputs=outputs,
        constant_inputs=list(wire.constant_inputs),
        input_quantization=[_decode_quantization(proto) for proto in wire.inputs],
        output_quantization=[_decode_quantization(proto) for proto in wire.outputs],
        precision=_schema.PRECISION.get_name(wire.precision).lower(),
        onnx_model=wire.onnx_model,
    )


def _run_trial(backend: Backend, wire: Message, device: Device, plan: Message) -> _TrialRecord:
    trial = _decode_trial(wire)
    op = dataclasses.replace(trial.op, attributes=dict(trial.op.attributes))
    inputs = [_copy_with_metadata(to_tensor(to_array(proto)), proto) for proto in wire.inputs]
    approximations = tuple(map(_schema.APPROXIMATION.get_name, plan.approximations))
    case = Case(op, inputs, [], trial.precision, device, None, approximations)
    result = call_backend(backend, trial)
    case.actual.extend(map(_copy_with_metadata, result.outputs, wire.outputs))
    return _TrialRecord(case, trial.onnx_model, result.status, result.detail, result.log)


def _apply_verdict(run: _TrialRecord, evidence: Message) -> _TrialRecord:
    if evidence.HasField("verdict"):
        precision = _schema.PRECISION.get_name(evidence.verdict.precision).lower()
        tolerance = (0.0, 0.0) if evidence.exact else None
        run.case = dataclasses.replace(run.case, precision=precision, tolerance=tolerance)
        run.result = decode_result(evidence.verdict, run.case)
    return run


def _save_failure(wire: Message, run: _TrialRecord, root: Path) -> SweepFailure:
    failure = SweepFailure(
        kind=wire.kind,
        summary=run.detail if run.result is None else run.result.findings[0].summary,
        smallest_case=wire.smallest_case,
        needs=list(wire.needs),
        first_case=wire.first_case,
        cases=wire.cases,
        fully_shrunk=wire.fully_shrunk,
        result=run.result,
    )
    attachments = {"model.onnx": run.onnx_model, "device.log": run.log.encode(errors="replace")}
    for index, output in enumerate([] if run.result is None else run.result.outputs):
        if output.cpu is not None:
            np.save(file := io.BytesIO(), output.cpu)
            attachments[f"reference_{index}.npy"] = file.getvalue()
    try:
        failure.saved_to = save_case(run.case, str(failure), root, f"-{wire.kind}", attachments)
    except OSError as error:
        failure.save_error = str(error)
    return failure


def _remove_checkpoint(checkpoint: Path) -> None:
    shutil.rmtree(checkpoint, ignore_errors=True)
    with contextlib.suppress(OSError):  # The parent holds other checkpoints.
        checkpoint.parent.rmdir()


def _check_coverage(ops: list[SweptOp], are_named: bool) -> str:
    """Returns an error message if no case was judged, or none of a named operator."""
    unjudged_ops = [op.op for op in ops if op.passed + op.failed == 0]
    if are_named and unjudged_ops:
        return f"the sweep judged no case of {', '.join(unjudged_ops)}"
    return "the sweep judged no case, so it shows nothing" if len(unjudged_ops) == len(ops) else ""


@dataclass
class SweepRunner:
    """Runs one sweep, and saves its failures under `root`."""

    connection: Connection
    backend: Backend
    device: Device
    root: Path
    on_op: Callable[[SweptOp], object] | None

    def __post_init__(self) -> None:
        self._ops: list[SweptOp] = []
        self._state: Message = _schema.SweepRequest().state
        self._failure_records: dict[int, _TrialRecord] = {}  # By id, for the current operator.
        self._checkpoints: set[Path] = set()
        self._current_op = ""
        self._decline_reason = ""

    def run(self, plan: dict[str, Any]) -> SweepReport:
        try:
            self._run_steps(plan)
        except NotCheckedError as error:
            raise SweepStoppedError(self._finish_interrupted_sweep(str(error))) from None
        except BaseException as error:
            report = self._finish_interrupted_sweep(f"the sweep was interrupted by {error!r}")
            # BaseException.add_note, which Python 3.10 lacks, has the same effect.
            error.__notes__ = [*getattr(error, "__notes__", []), str(report)]
            raise
        return SweepReport(self._ops, _check_coverage(self._ops, are_named=bool(plan["ops"])))

    def _run_steps(self, plan: dict[str, Any]) -> None:
        request = _schema.SweepRequest(plan=plan, device=dataclasses.asdict(self.device))
        run = None
        while True:
            reply = self.connection.sweep(request)
            if run and reply.HasField("evidence"):
                self._failure_records[reply.evidence.failure_id] = _apply_verdict(
                    run, reply.evidence
                )
            self._state = reply.state
            if reply.HasField("finished"):
                self._finish_op(reply.finished.op, reply.finished.counts, reply.finished.failures)
            if reply.done:
                return
            self._update_checkpoints()
            request = _schema.SweepRequest(
                plan=request.plan, device=request.device, state=reply.state
            )
            if reply.HasField("next"):
                self._current_op = reply.next.op.op
                run = _run_trial(self.backend, reply.next, self.device, request.plan)
                if run.status == "DECLINED":
                    self._decline_reason = self._decline_reason or run.detail
                request.status = _schema.RUN_STATUS.get_number(run.status)
                outputs = Request(dataclasses.replace(run.case, inputs=[]), "sweep", False)
                request.actual.extend(outputs.to_unary_request().actual)

    def _update_checkpoints(self) -> None:
        """Keeps the current operator's failures on disk, in case this process is killed."""
        records, checkpoints = {}, set()
        for failure in (cause.failure for cause in self._state.causes):
            record = records[failure.id] = self._failure_records[failure.id]
            if record.checkpoint is None:
                record.checkpoint = _save_failure(failure, record, self.root / "unfinished")
            if record.checkpoint.saved_to:
                checkpoints.add(record.checkpoint.saved_to)
        for obsolete in self._checkpoints - checkpoints:
            _remove_checkpoint(obsolete)
        self._failure_records, self._checkpoints = records, checkpoints

    def _finish_op(self, name: str, counts: Message, wire_failures: Iterable[Message]) -> None:
        failures = [
            _save_failure(wire, self._failure_records[wire.id], self.root) for wire in wire_failures
        ]
        if any(failure.save_error for failure in failures):
            self._checkpoints.clear()  # Keep them: they are the only copies.
        self._state.ClearField("causes")
        self._update_checkpoints()
        names = SweptOp.__annotations__.keys() & counts.DESCRIPTOR.fields_by_name.keys()
        values = {count_name: getattr(counts, count_name) for count_name in names}
        op = SweptOp(name, **values, failures=failures, why_declined=self._decline_reason)
        self._ops.append(op)
        self._decline_reason = ""
        if self.on_op:
            self.on_op(op)

    def _finish_interrupted_sweep(self, error: str) -> SweepReport:
        """Reports the current operator from the last state, since the server may be unreachable."""
        if self._state.counts.ByteSize():
            failures = [cause.failure for cause in self._state.causes]
            self._finish_op(self._current_op, self._state.counts, failures)
        return SweepReport(self._ops, error)
