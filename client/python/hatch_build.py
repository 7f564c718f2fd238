"""Compiles the protos into the package as it is built."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtos(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos = Path(self.root).parents[1] / "proto"
        schema = Path(self.root) / "verifyop" / "schema.binpb"
        if schema.exists() and not (protos / "verifyop").exists():
            return  # A source distribution already contains the schema.
        subprocess.run(
            [
                sys.executable,
                "-m",
                "grpc_tools.protoc",
                f"--proto_path={protos}",
                "--include_imports",
                f"--descriptor_set_out={schema}",
                "verifyop/v1/sweep.proto",
            ],
            check=True,
        )
