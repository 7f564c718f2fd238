"""Compares verifyop's minimal schemas with those that LiteRT and coremltools install."""

import re
import subprocess
from pathlib import Path

from ai_edge_litert import schema_py_generated
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from coremltools.proto import Model_pb2
from google.protobuf import descriptor_pb2, descriptor_pool
from model_command import run_verifyop
from servers import ROOT

SCHEMA_DIRECTORY = ROOT / "client/cli/graph"


def parse_generated_code(code):
    """Returns the enum values, fields and vector element sizes of flatc's Python code, by type."""
    types = {}
    for name, body in re.findall(
        r"^class (\w+)\(object\):\n(.*?)(?=^class |\Z)", code, re.MULTILINE | re.DOTALL
    ):
        types[name] = {
            *re.findall(r"^    (\w+) = (-?\d+)$", body, re.MULTILINE),
            *re.findall(r"Prepend(\w+)Slot\((\d+), \S*?(\w+)\)?, (\S+)\)", body),
            *re.findall(r"def (\w+Vector)\(builder, numElems\):\s+.*StartVector\((\d+)", body),
        }
    return types


def test_tflite_schema_is_part_of_the_official_one():
    flags = ["--python", "--gen-onefile", "--no-warnings"]
    subprocess.run(["flatc", *flags, SCHEMA_DIRECTORY / "tflite.fbs"], check=True)
    ours = parse_generated_code(Path("tflite_generated.py").read_text())
    official = parse_generated_code(Path(schema_py_generated.__file__).read_text())
    assert ("Int32", "4", "dilationWFactor", "1") in ours["Conv2DOptions"]
    assert {name: extra for name in ours if (extra := ours[name] - official[name])} == {}
    for name in ("BuiltinOperator", "TensorType"):
        assert ours[name] == official[name]


def compare_messages(ours, official, visited):
    if ours.full_name in visited:
        return
    visited.add(ours.full_name)
    for field in ours.fields:
        other = official.fields_by_number[field.number]
        assert field.camelcase_name == other.camelcase_name
        assert field.is_repeated == other.is_repeated, field.full_name
        is_string = (field.type, other.type) == (field.TYPE_BYTES, field.TYPE_STRING)
        assert field.type == other.type or is_string, field.full_name
        if field.message_type:
            compare_messages(field.message_type, other.message_type, visited)
        for value in field.enum_type.values if field.enum_type else ():
            assert other.enum_type.values_by_name[value.name].number == value.number


def test_coreml_schema_is_part_of_the_official_one():
    flags = [f"--proto_path={SCHEMA_DIRECTORY}", "--descriptor_set_out=schema.binpb"]
    subprocess.run(["protoc", *flags, "coreml.proto"], check=True)
    pool, visited = descriptor_pool.DescriptorPool(), set()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(Path("schema.binpb").read_bytes()).file
    pool.Add(file)
    ours = pool.FindMessageTypeByName("verifyop.coreml.Model")
    compare_messages(ours, Model_pb2.Model.DESCRIPTOR, visited)
    assert {f"verifyop.coreml.{message.name}" for message in file.message_type} <= visited


def test_coreml_dialect_names_every_argument_as_mil_does():
    """The reader finds an argument's input or attribute by its name."""
    rows = re.findall(
        r"^\| `(\w+)` \|(.*)$", run_verifyop("ops", "coreml", "--markdown"), re.MULTILINE
    )
    assert len(rows) > 100
    unknown = {
        (op, name)
        for op, signature in rows
        for definition in SSAOpRegistry.core_ops.get(op, {}).values()
        for name in definition.input_spec.input_types
        if not re.search(rf"`{name}\b", signature)
    }
    assert unknown == {("crop_resize", "roi")}  # The reader renames it.
