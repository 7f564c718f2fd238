"""Describes the computer that runs this process."""

import functools
import platform
import subprocess


@functools.cache
def get_host_labels() -> dict[str, str]:
    """Returns the `model` and `os_version` of a Device. Neither identifies one machine."""
    if platform.system() != "Darwin":
        model = f"{platform.system()} {platform.machine()}"
        return {"model": model, "os_version": platform.release()}
    model = subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.model"], text=True).strip()
    return {"model": model, "os_version": f"macOS {platform.mac_ver()[0]}"}
