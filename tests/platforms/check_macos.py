"""Type-checks each C and C++ source file of a build for arm64 macOS. Nothing is linked or run.

It uses the Clang, libc++ and Darwin headers of the `ziglang` package, and the build's own
definitions, include directories and language standards. It checks the unity files that a Mac
would compile.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ziglang

ZIG_DIRECTORY = Path(ziglang.__file__).parent
LIBCXX_FEATURES = [
    "FILESYSTEM",
    "LOCALIZATION",
    "MONOTONIC_CLOCK",
    "RANDOM_DEVICE",
    "TERMINAL",
    "THREADS",
    "UNICODE",
    "WIDE_CHARACTERS",
]
CLANG = [
    str(ZIG_DIRECTORY / "zig"),
    "clang",
    "--no-default-config",
    "--target=arm64-apple-macosx13.3",
    "-nostdinc",
    "-w",
    *(
        f"-isystem{ZIG_DIRECTORY}/lib/{directory}"
        for directory in ("libcxx/include", "include", "libc/include/any-darwin-any")
    ),
    f"-isystem{ZIG_DIRECTORY}/lib/libcxxabi/include",
    f"-idirafter{sys.prefix}/include",
    f"-idirafter{Path(__file__).parents[2]}/.cache/openmp/include",
    # zig passes libc++'s site configuration as flags.
    *(f"-D_LIBCPP_HAS_{feature}=1" for feature in LIBCXX_FEATURES),
    "-D_LIBCPP_HAS_MUSL_LIBC=0",
    "-D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    "-D_LIBCPP_PSTL_BACKEND_SERIAL",
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
]
# Generated code, and the GPU module: CUDA does not exist for macOS.
EXCLUDED_SOURCES = re.compile(r"\.pb\.cc$|/cudnn/module/|/cuda_\w*test\.cc$")
# A file is compiled with the first of these that it includes anyway, precompiled.
PRECOMPILED_HEADERS = [
    ["grpcpp/grpcpp.h", "absl/status/statusor.h"],
    ["gtest/gtest.h", "absl/status/statusor.h"],
    ["absl/status/status_macros.h"],
    ["absl/status/statusor.h"],
]


def read_sources(build_directory: Path) -> dict[str, list[str]]:
    """Maps each translation unit to its preprocessor and language flags."""
    sources: dict[str, list[str]] = {}
    for entry in json.loads((build_directory / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]
        unity_text = Path(entry["file"]).read_text() if "/Unity/" in entry["file"] else ""
        paths = re.findall(r'#include "(.+)"', unity_text) or [entry["file"]]
        included = [path for path in paths if not EXCLUDED_SOURCES.search(path)]
        sources |= dict.fromkeys([entry["file"]] if included == paths else included, flags)
    return sources


def precompile_headers(headers: list[str], output_path: Path) -> Path:
    source = output_path.with_suffix(".h")
    source.write_text("".join(f"#include <{header}>\n" for header in headers))
    flags = ["-std=c++23", "-DNDEBUG", "-xc++-header", "-fpch-instantiate-templates"]
    subprocess.run([*CLANG, *flags, source, "-o", output_path], check=True)
    return output_path


def check_source(path: str, flags: list[str], precompiled: dict[Path, list[str]]) -> bool:
    command = [*CLANG, *flags, path]
    if "-std=c++23" in flags:
        included = subprocess.run(
            [*command, "-M"], capture_output=True, check=False
        ).stdout.decode()
        for pch_path, headers in precompiled.items():
            if all(header in included for header in headers):
                command += ["-include-pch", str(pch_path)]
                break
    result = subprocess.run([*command, "-fsyntax-only"], capture_output=True, check=False)
    print(result.stderr.decode(), end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_directory", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="check only paths that match")
    arguments = parser.parse_args()
    sources = read_sources(arguments.build_directory)
    paths = [path for path in sources if re.search(arguments.pattern, path)]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as pool:
        precompiled = {
            precompile_headers(headers, Path(directory, f"{index}.pch")): headers
            for index, headers in enumerate(PRECOMPILED_HEADERS)
        }
        passed = list(pool.map(lambda path: check_source(path, sources[path], precompiled), paths))
    print(f"{sum(passed)} of {len(passed)} translation units compile for arm64 macOS")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
