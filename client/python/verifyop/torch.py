"""Checks each ATen operator as PyTorch runs it, on any device.

with verifyop.torch.check_operators() as report:
    model(x.to("mps"))
print(report)
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found, unused-ignore]
from torch.utils._python_dispatch import (  # type: ignore[import-not-found, unused-ignore]
    TorchDispatchMode,
)

from verifyop import _client
from verifyop._aten import COMPOSITE_KEY, AtenCall, flatten_values, has_kernel, is_plain_tensor
from verifyop._aten_decomposition import decompose_call
from verifyop._case import Device
from verifyop._connection import RejectedCaseError
from verifyop._result import Result, Verdict, to_printable
from verifyop._torch_source import SourceLocation, find_source_location

__all__ = [
    "OperatorFailure",
    "OperatorReport",
    "SourceLocation",
    "assert_operators_match",
    "check_operators",
]
__tracebackhide__ = True  # pytest then points at the caller's line.

_MAX_LISTED_FAILURES = 8
# These kernels call other ATen operators, which are checked instead.
_FUSED_LAYERS = ("_native_multi_head_attention", "_transformer_encoder_layer_fwd")


@dataclass(frozen=True)
class OperatorFailure:
    """A call whose `result` is not a MATCH. `op` is a name such as "aten.add.Tensor"."""

    op: str
    location: SourceLocation | None
    result: Result

    def __str__(self) -> str:
        return f"{self.result}\n  Called as {self.op}" + (
            f" from {to_printable(str(self.location))}" if self.location else ""
        )


@dataclass
class OperatorReport:
    """True only for a MATCH. The counters count calls, and `failures` is in execution order.

    `skipped` and `unchecked` are keyed by an operator's name and the reason. A skipped call has no
    result that could be wrong. An unchecked one has, so it makes the verdict INCONCLUSIVE.
    """

    checked: Counter[str] = field(default_factory=Counter)
    repeated: Counter[str] = field(default_factory=Counter)  # Like a call that was checked.
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    unchecked: Counter[tuple[str, str]] = field(default_factory=Counter)
    failures: list[OperatorFailure] = field(default_factory=list)

    @property
    def first_wrong(self) -> OperatorFailure | None:
        """The first MISMATCH, otherwise the first IMPRECISE, otherwise None."""
        verdicts = (Verdict.MISMATCH, Verdict.IMPRECISE)
        return next((f for v in verdicts for f in self.failures if f.result.verdict is v), None)

    @property
    def verdict(self) -> Verdict:
        if self.first_wrong:
            return self.first_wrong.result.verdict
        if not self.checked:
            return Verdict.NOT_JUDGED
        return Verdict.INCONCLUSIVE if self.failures or self.unchecked else Verdict.MATCH

    def __bool__(self) -> bool:
        return self.verdict is Verdict.MATCH

    def __str__(self) -> str:
        heading = (
            f"{self.verdict.value}  {self.checked.total()} operator calls checked, "
            f"{self.repeated.total()} repeated, {self.unchecked.total()} not checked"
        )
        lines = [heading]
        if self.failures:
            first = self.first_wrong or self.failures[0]
            lines += ["", "First wrong" if self.first_wrong else "First undecided"]
            lines += [f"  {line}" for line in str(first).splitlines()]
            if others := [failure for failure in self.failures if failure is not first]:
                lines += ["", f"Others, each on the device's own inputs ({len(others)})"]
                lines += [
                    to_printable(f"  {f.result.verdict.value}  {f.op}  {f.location or ''}")
                    for f in others[:_MAX_LISTED_FAILURES]
                ]
        if self.unchecked:
            lines += ["", "Not checked"]
            lines += [f"  {op} ({n}): {reason}" for (op, reason), n in self.unchecked.items()]
        return "\n".join(lines)


def _get_skip_reason(call: AtenCall) -> str:
    """Returns why `call` has no result to judge, or ""."""
    function = call.function
    if function.namespace in ("prim", "profiler") or call.base_name.startswith(("sym_", "is_")):
        return "it computes no tensor"
    # A view with a composite or a backend's own kernel, such as reshape, may copy.
    is_view = function.is_view and not has_kernel(function, COMPOSITE_KEY)
    if is_view or torch.Tag.inplace_view in function.tags:
        return "it is a view"
    if "empty" in call.base_name.split("_"):
        return "its result is uninitialized"
    return "its result is random" if call.is_random else ""


def _find_delegating_kernel(call: AtenCall) -> str:
    """Returns the dispatch key of the kernel for `call`, if that only calls other operators."""
    device_type = call.tensors[0].device.type if call.tensors else "cpu"
    backend_key = str(torch._C._dispatch_key_for_device(device_type))
    if has_kernel(call.function, backend_key):
        return backend_key if call.base_name in _FUSED_LAYERS else ""
    # Outside inference mode, autograd has already run such kernels.
    is_composite = has_kernel(call.function, COMPOSITE_KEY)
    return COMPOSITE_KEY if is_composite else ""


def _judge_by_decomposition(
    check: Callable[..., Result], call: AtenCall, actual: list[Any]
) -> list[Result]:
    """Returns a result for each output, or [] if the decomposition decides nothing."""
    try:
        cases = [
            (y, c) for y, c in zip(actual, decompose_call(call), strict=False) if y is not None
        ]
        results = [check(y, *case) for y, case in cases if case]
    except (RejectedCaseError, RuntimeError, AssertionError):  # A decomposition may fail too.
        return []
    # A kernel may order its arithmetic differently, so a small error is no evidence of a fault.
    is_wrong = any(result.verdict is Verdict.MISMATCH for result in results)
    return results if is_wrong or (all(results) and len(results) == len(cases)) else []


def _judge_outputs(
    check: Callable[..., Result], call: AtenCall, inputs: list[Any], outputs: list[Any]
) -> list[Result]:
    actual = [y if y is None or torch.is_tensor(y) else np.asarray(y) for y in outputs]
    try:
        return [check(actual, call.op, inputs)]
    except RejectedCaseError:
        if results := _judge_by_decomposition(check, call, actual):
            return results
        raise


class _CheckingMode(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    supports_higher_order_operators = True

    def __init__(self, check: Callable[..., Result], check_repeats: bool) -> None:
        super().__init__()
        self.report = OperatorReport()
        self._check = check
        self._check_repeats = check_repeats
        # For each signature, why its first call was not checked, or "".
        self._unchecked_reasons: dict[Hashable, str] = {}

    def __torch_dispatch__(
        self,
        function: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(function, torch._ops.HigherOrderOperator):
            self.report.unchecked[function.name(), "it runs a subgraph"] += 1
            return function(*args, **kwargs)
        call = AtenCall(function, args, kwargs)
        if reason := _get_skip_reason(call):
            self.report.skipped[call.name, reason] += 1
            return call.run()
        if not all(map(is_plain_tensor, call.tensors)):
            self.report.unchecked[call.name, "an input is not a plain dense tensor"] += 1
            return call.run()
        if dispatch_key := _find_delegating_kernel(call):
            if call.base_name in _FUSED_LAYERS:
                self.report.unchecked[
                    call.name, "only the operators that it calls are checked"
                ] += 1
            with self:
                return call.run_kernel(dispatch_key)

        signature = call.make_signature()
        known_reason = self._unchecked_reasons.get(signature)
        if known_reason is None or (self._check_repeats and not known_reason):
            # The operator may overwrite its inputs.
            inputs = [t if t is None else t.detach().to("cpu", copy=True) for t in call.inputs]
            result = call.run()
            reason = self._unchecked_reasons[signature] = self._check_call(call, inputs, result)
            counter = self.report.checked
        else:
            result, reason, counter = call.run(), known_reason, self.report.repeated
        if reason:
            self.report.unchecked[call.name, reason] += 1
        else:
            counter[call.name] += 1
        return result

    def _check_call(self, call: AtenCall, inputs: list[Any], result: Any) -> str:
        """Returns why the call was not checked, or ""."""
        outputs = call.select_outputs(result)
        tensors = [value for value in flatten_values(result) if isinstance(value, torch.Tensor)]
        if not all(map(is_plain_tensor, tensors)):
            return "an output is not a plain dense tensor"
        backends = {tensor.device.type for tensor in call.tensors + tensors}
        device = Device(
            runtime="pytorch",
            runtime_version=str(torch.__version__),
            backend=min(backends - {"cpu"}, default="cpu"),
        )
        check = functools.partial(self._check, device=device)
        try:
            results = _judge_outputs(check, call, inputs, outputs)
        except (RejectedCaseError, TypeError) as error:  # TypeError: an unsupported dtype.
            return str(error)
        if any(judged.verdict is Verdict.NOT_JUDGED for judged in results):
            return "it returns no tensor"
        if failed := [judged for judged in results if not judged]:
            worst = min(failed, key=lambda judged: judged.verdict is not Verdict.MISMATCH)
            self.report.failures.append(OperatorFailure(call.name, find_source_location(), worst))
        return ""


@contextlib.contextmanager
def check_operators(
    client: _client.Client | None = None,
    *,
    check_repeats: bool = False,
    precision: str | None = None,
    approximations: str | Sequence[str] = (),
) -> Iterator[OperatorReport]:
    """Checks the operators that this thread runs in the block, each on the inputs that it got.

    A call is not checked again with the same attributes, shapes, strides, dtypes and device, unless
    `check_repeats` is set. `precision` and `approximations` are those of `Client.check`. Raises
    NotCheckedError if the server cannot be reached.
    """
    check = functools.partial(
        client.check if client else _client.check,
        precision=precision,
        approximations=approximations,
    )
    mode = _CheckingMode(check, check_repeats)
    with mode:
        yield mode.report


@contextlib.contextmanager
def assert_operators_match(
    client: _client.Client | None = None, **options: Any
) -> Iterator[OperatorReport]:
    """`check_operators`, and then raises AssertionError with the report unless it is a MATCH."""
    with check_operators(client, **options) as report:
        yield report
    if not report:
        raise AssertionError(str(report))
