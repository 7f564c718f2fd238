"""The HTML report of `verifyop model`."""

import base64
import re
import struct
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from conftest import run_cli
from devices import override_tensor
from networks import (
    FEED,
    dump_tensors,
    make_deep_network,
    make_network,
    make_node,
    run_model_command,
)
from onnx import helper


def write_report(model, dumps, *flags):
    run_model_command(model, dumps, "--report", "report.html", *flags)
    return Path("report.html").read_text()


def read_table(html, sort_column=0):
    """Returns the text of each row's cells, in the order of `sort_column`."""
    rows = re.findall(rf'<tr style="[^"]*--r{sort_column}:(\d+);[^"]*"><td>(.*)', html)
    return [
        [unescape(re.sub("<[^>]*>", "", cell)) for cell in cells.split("<td>")]
        for _, cells in sorted(rows, key=lambda row: int(row[0]))
    ]


def parse_error(text):
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def read_planes(html):
    """Returns the palette indices of each image of a plane, by its caption."""
    planes = {}
    for data, caption in re.findall(r'base64,([^"]*)">(\[[^]]*\])', html):
        bitmap = base64.b64decode(data)
        offset, _, width, height = struct.unpack_from("<4I", bitmap, 10)
        pixels = np.frombuffer(bitmap[offset:], np.uint8).reshape(height, -1)
        planes.setdefault(caption, []).append(pixels[::-1, :width])
    return planes


def test_table_sorts_links_and_shows_error_beside_the_noise_floor():
    model = make_deep_network(3)
    device = override_tensor(model, "c1", dump_tensors(model)["c1"] * np.float32(1.1))
    html = write_report(model, dump_tensors(device, ["c0", "r0", "c1", "r1", "c2"]))
    rows = read_table(html)
    assert [row[0] for row in rows] == [f"{kind}{i} node" for i in range(3) for kind in "cr"]
    assert rows[0][1] == "Conv pads=[1,1,1,1]"
    assert read_table(html, 2)[0][:3:2] == ["c1 node", "MISMATCHSCALE"]
    assert read_table(html, 3)[0][3] == "10%"
    ratios = [parse_error(row[4]) / parse_error(row[5]) for row in rows]
    assert max(ratios[:2]) < 3
    assert min(ratios[2:]) > 1000
    links = set(re.findall('href="#([^"]*)"', html))
    assert "failure-1" in links
    assert links <= set(re.findall('id="([^"]*)"', html))


def test_correctly_rounded_node_is_not_shown_against_its_allowance():
    model = make_network([make_node("Mul", "in:0 in:0", "y")], {"in:0": None}, {"y": None})
    assert run_model_command(model, dump_tensors(model))["nodes"][0]["error_over_allowance"] > 0.4
    html = write_report(model, dump_tensors(model))
    assert "allowance" not in html
    assert parse_error(read_table(html)[0][3]) < 1e-7


@pytest.mark.parametrize("channels_last", [False, True])
def test_worst_channel_of_a_feature_map_keeps_its_image(channels_last):
    rows, columns = np.mgrid[:20, :30]
    disc = (rows - 8) ** 2 + (columns - 12) ** 2 < 40
    x = disc * np.random.default_rng(0).uniform(1, 9, (2, 24, 1, 1)).astype(np.float32)
    y = x.copy()
    y[1, 5] = 0
    axes = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    model = make_network([make_node("Relu", "x", "y")], {"x": None}, {"y": None})
    planes = read_planes(write_report(model, {"x": x.transpose(axes), "y": y.transpose(axes)}))
    caption, (reference, device, error) = next(iter(planes.items()))
    assert caption == ("[1,:,:,5]" if channels_last else "[1,5,:,:]")
    assert np.array_equal(reference > reference.min(), disc)
    assert np.array_equal(error > error.min(), disc)
    assert device.min() == device.max()


def test_reports_escape_node_names_and_attributes():
    name = '<script>\x1b[2J"é'
    nodes = [
        helper.make_node("Relu", ["in:0"], [name], name),
        helper.make_node("<script>", ["in:0"], ["other"], "custom", **{"<script>": "<script>"}),
    ]
    model = make_network(nodes, {"in:0": None}, {name: None, "other": None})
    assert run_model_command(model, FEED | {name: FEED["in:0"]})["first_wrong"]["node"] == name
    for flags in [[], ["--simulate", "f16"]]:
        process = run_cli("model", "model.onnx", "0.npz", "--report", "report.html", *flags)
        assert "\x1b" not in process.stdout
        tags = []
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, _, tags=tags: tags.append(tag)
        parser.feed(Path("report.html").read_text())
        assert "circle" in tags
        assert "script" not in tags
