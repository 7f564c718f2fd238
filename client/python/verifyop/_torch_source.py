"""Finds the source line and the module from which PyTorch runs the current operator."""

import linecache
import re
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

_LIBRARY_DIRECTORIES = (Path(torch.__file__).parent, Path(__file__).parent)
_TRACEBACK_ENTRY = re.compile(r'File "(.+)", line (\d+)')


@dataclass(frozen=True)
class SourceLocation:
    """The innermost line outside PyTorch. `module` is a name from `named_modules()`, or ""."""

    file: str
    line_number: int
    module: str = ""

    def __str__(self) -> str:
        module = f", in module {self.module}" if self.module else ""
        code = linecache.getline(self.file, self.line_number).strip()
        return f"{self.file}:{self.line_number}{module}" + (f": {code}" if code else "")


def _is_user_file(file: str) -> bool:
    return not any(map(Path(file).is_relative_to, _LIBRARY_DIRECTORIES))


def _find_exported_location(frame: FrameType) -> SourceLocation | None:
    """Returns the line that was traced, if `frame` runs the generated code of an FX graph."""
    owner = frame.f_locals.get("self")
    if not isinstance(owner, torch.fx.GraphModule) or frame.f_code.co_name != "forward":
        return None
    # Each line of that code assigns to the name of one node.
    code = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    node_name = re.split(r"\W", code.strip())[0]
    metadata: dict[str, Any] = next(
        (node.meta for node in owner.graph.nodes if node.name == node_name), {}
    )
    entries = _TRACEBACK_ENTRY.findall(metadata.get("stack_trace") or "")
    if not entries:
        return None
    # The last entry is the fallback for a model that has only PyTorch's own modules.
    file, line_number = next((e for e in reversed(entries) if _is_user_file(e[0])), entries[-1])
    modules = [name for name, _ in metadata.get("nn_module_stack", {}).values()]
    return SourceLocation(file, int(line_number), modules[-1] if modules else "")


def _find_module_name(frames: list[FrameType]) -> str:
    """Returns the name of the innermost running module within the outermost one."""
    owners = (frame.f_locals.get("self") for frame in frames)
    modules = [owner for owner in owners if isinstance(owner, torch.nn.Module)]
    named_modules = modules[-1].named_modules() if modules else ()
    return next((name for name, module in named_modules if module is modules[0]), "")


def find_source_location() -> SourceLocation | None:
    """Returns None on a thread that runs no code of the caller's, such as autograd's."""
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    for frame in frames:
        if location := _find_exported_location(frame):
            return location
        if _is_user_file(file := frame.f_code.co_filename):
            return SourceLocation(file, frame.f_lineno, _find_module_name(frames))
    return None
