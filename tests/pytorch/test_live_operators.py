"""verifyop.torch, on PyTorch's CPU kernels."""

import contextlib
import linecache
import socket

import pytest
import torch
from servers import start_server
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch_networks import ConvNet, Transformer, make_network
from verifyop import Client, NotCheckedError, Op, Verdict
from verifyop.torch import assert_operators_match, check_operators

aten = torch.ops.aten
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(scope="module")
def client():
    with start_server() as address, Client(address) as connected:
        yield connected


class FaultyDevice(TorchDispatchMode):
    """Shifts the result of call `call_index` of `function` by one element."""

    def __init__(self, function, call_index=0):
        super().__init__()
        self.function, self.remaining_calls = function, call_index

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function is self.function:
            self.remaining_calls -= 1
            if self.remaining_calls == -1:
                output = result[0] if isinstance(result, tuple) else result
                output.copy_(output.roll(1))
        return result


def get_source_line(failure):
    return linecache.getline(failure.location.file, failure.location.line_number)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("network_type", [ConvNet, Transformer])
def test_sound_network_matches_and_keeps_its_result(client, network_type, dtype):
    network, x = make_network(network_type, dtype)
    with torch.no_grad():
        expected = network(x)
        with assert_operators_match(client) as report:
            actual = network(x)
    assert torch.equal(actual, expected)
    assert report.checked.total() >= 15


@pytest.mark.parametrize("mode", [torch.inference_mode, contextlib.nullcontext])
def test_autograd_mode_does_not_hide_operators(client, mode):
    network, x = make_network(Transformer)
    with mode(), FaultyDevice(aten.gelu.default), check_operators(client) as report:
        network(x)
    assert [failure.op for failure in report.failures] == ["aten.gelu.default"]
    assert not report.unchecked


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("network_type", "function", "call_index", "module", "code"),
    [
        (ConvNet, aten.convolution.default, 2, "block.depthwise", "self.depthwise(y)"),
        (ConvNet, aten.relu_.default, 0, "block", "inplace=True"),
        (Transformer, aten.native_layer_norm.default, 0, "layers.0.attention_norm", "heads ="),
    ],
)
def test_fault_is_reported_with_its_source_line(
    client, dtype, network_type, function, call_index, module, code
):
    network, x = make_network(network_type, dtype)
    with torch.no_grad(), FaultyDevice(function, call_index), check_operators(client) as report:
        network(x)
    assert (report.verdict, report.failures) == (Verdict.MISMATCH, [report.first_wrong])
    assert (report.first_wrong.op, report.first_wrong.location.module) == (str(function), module)
    assert code in get_source_line(report.first_wrong)
    assert code in str(report)


def test_exported_program_reports_the_traced_line(client):
    network, x = make_network(ConvNet)
    module = torch.export.export(network, (x,)).module()
    with (
        torch.no_grad(),
        FaultyDevice(aten.convolution.default, 2),
        check_operators(client) as report,
    ):
        module(x)
    assert report.first_wrong.location.module == "block.depthwise"
    assert "self.depthwise(y)" in get_source_line(report.first_wrong)
    assert not report.unchecked


@pytest.mark.parametrize("check_repeats", [False, True])
def test_repeated_call_is_checked_only_on_request(client, check_repeats):
    network, x = make_network(Transformer)
    with (
        torch.no_grad(),
        FaultyDevice(aten.gelu.default, 1),
        check_operators(client, check_repeats=check_repeats) as report,
    ):
        network(x)
    assert report.repeated["aten.gelu.default"] == (not check_repeats)
    assert report.verdict is (Verdict.MISMATCH if check_repeats else Verdict.MATCH)


def test_other_strides_are_not_a_repeat(client):
    x = torch.randn(4, 4)
    with check_operators(client) as report:
        x.tanh(), x.t().tanh(), x.tanh()
    assert (report.checked.total(), report.repeated.total()) == (2, 1)


def test_numbers_lists_and_output_arguments_are_bound(client):
    x, index = torch.randn(3, 4), torch.tensor([2, 0])
    with assert_operators_match(client) as report:
        y = torch.where(x > 0, x * 2, 1 - x) + torch.ones(4) * x.new_zeros(1)
        y[:, index] = 2 ** y[:, index].clamp(max=1.5)
        torch.add(x, y, alpha=3, out=torch.empty(3, 4)).masked_fill_(x < 0, -torch.inf)
        y.zero_().add_(x).max(1).values.sum().item()
    assert {"aten.index_put_.default", "aten.add.out", "aten.zero_.default"} <= set(report.checked)


@pytest.mark.parametrize("is_faulty", [False, True])
def test_backward_operators_are_checked_by_their_decompositions(client, is_faulty):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.GELU(), nn.Softmax(1))
    loss = network(torch.randn(8, 6))[:, 1].square().sum()
    device = FaultyDevice(aten.native_batch_norm_backward.default, 0 if is_faulty else 1)
    with device, check_operators(client) as report:
        loss.backward()
    assert [failure.op for failure in report.failures] == [str(device.function)] * is_faulty
    assert not report.unchecked
    assert "aten.gelu_backward.default" in report.checked


def test_other_rounding_than_the_decomposition_is_not_a_failure(client):
    gradient, y = torch.rand(2, 1000, generator=torch.Generator().manual_seed(0))
    with check_operators(client) as report:
        aten.sigmoid_backward(gradient, y)
    assert not report.failures


def test_unsupported_operator_is_listed_and_is_not_a_match(client):
    x = torch.eye(3)
    with pytest.raises(AssertionError, match="linalg_qr"), assert_operators_match(client) as report:
        torch.linalg.qr(x + torch.rand(3).view(1, 3))
    assert report.verdict is Verdict.INCONCLUSIVE
    assert [op for op, _ in report.unchecked] == ["aten.linalg_qr.default"]
    assert {op for op, _ in report.skipped} == {"aten.rand.default", "aten.view.default"}


def test_operators_inside_a_fused_layer_are_checked(client):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    x = torch.randn(1, 5, 16)
    with (
        torch.no_grad(),
        FaultyDevice(aten.native_layer_norm.default),
        check_operators(client) as report,
    ):
        layer(x)
    assert [failure.op for failure in report.failures] == ["aten.native_layer_norm.default"]


def test_attention_operator_of_mps_is_checked(client):
    """Registers a CPU kernel for that operator, which ignores `is_causal`."""

    def attend(query, key, value, *_, **__):
        return nn.functional.scaled_dot_product_attention(query, key, value), query

    function = aten._scaled_dot_product_attention_math_for_mps
    inputs = torch.randn(3, 1, 2, 5, 8).unbind()
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(function.default, attend, "CPU")
        with check_operators(client) as report:
            function(*inputs)
            function(*inputs, is_causal=True)
    assert (report.checked.total(), len(report.failures)) == (2, 1)
    assert "is_causal" in str(report.first_wrong)


def test_unreachable_server_is_an_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{unused.getsockname()[1]}", unreachable_seconds=0)
        with pytest.raises(NotCheckedError), check_operators(client):
            torch.ones(2)


def test_bfloat16_views_and_scalars_keep_their_values(client):
    matrix = torch.randn(3, 5).bfloat16()
    for x in (matrix.T, matrix[:, ::2], matrix[1, 2], matrix[:1].expand(4, 5)):
        assert client.check(-x.float(), Op("torch", "neg"), [x])
        assert not client.check(x.float(), Op("torch", "neg"), [x])
