"""build_wheel.py PREFIX OUTPUT_DIRECTORY: packs the programs under PREFIX as a platform wheel.

pip installs the wheel's bin, lib and share into the environment, so the programs find their
libraries as they do under PREFIX.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def read_output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def get_platform_tag(binaries: list[Path]) -> str:
    """Returns the tag of the oldest system on which all of `binaries` load."""
    if platform.system() == "Darwin":
        versions = re.findall(r"minos (\d+)", read_output("otool", "-l", *binaries))
        return f"macosx_{max(map(int, versions))}_0_{platform.machine()}"
    versions = re.findall(r"GLIBC_2\.(\d+)", read_output("objdump", "-p", *binaries))
    return f"manylinux_2_{max(map(int, versions))}_{platform.machine()}"


def copy_binaries(prefix: Path, data_directory: Path) -> list[Path]:
    """A wheel cannot hold symbolic links, so a library gets the name at the start of its chain."""
    sources = [*prefix.glob("bin/*"), *prefix.glob("lib/verifyop/*")]
    link_targets = {path.parent / path.readlink() for path in sources if path.is_symlink()}
    binaries = []
    for source in sorted(set(sources) - link_targets):
        binary = data_directory / source.relative_to(prefix)
        binary.parent.mkdir(parents=True, exist_ok=True)
        binaries.append(Path(shutil.copy(source, binary)))
        binary.chmod(0o755)
    subprocess.run(["strip", "-x", *binaries], check=True)
    return binaries


def build_wheel(prefix: Path, output_directory: Path) -> None:
    version = read_output(prefix / "bin/verifyop-server", "--version").strip()
    with tempfile.TemporaryDirectory() as root:
        binaries = copy_binaries(prefix, Path(root, f"verifyop_server-{version}.data/data"))
        info_directory = Path(root, f"verifyop_server-{version}.dist-info")
        shutil.copytree(prefix / "share/verifyop/licenses", info_directory / "licenses")
        shutil.copy(prefix / "share/verifyop/LICENSE", info_directory / "licenses")
        (info_directory / "METADATA").write_text(
            f"Metadata-Version: 2.4\nName: verifyop-server\nVersion: {version}\n"
            "Summary: The verifyop command and server\n"
        )
        (info_directory / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{get_platform_tag(binaries)}\n"
        )
        pack_command = [sys.executable, "-m", "wheel", "pack", "--dest-dir", str(output_directory)]
        subprocess.run([*pack_command, root], check=True)


if __name__ == "__main__":
    build_wheel(*map(Path, sys.argv[1:3]))
