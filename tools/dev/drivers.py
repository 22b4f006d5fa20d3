"""CPU drivers, for tests and for machines without a GPU."""

from __future__ import annotations

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.dev import environment as env

# Debian's packages, and a library that shows each to be there. conda-forge has
# no Oclgrind, and its Mesa gives no GLES context.
_LIBRARIES = {
    "ocl-icd-libopencl1": "OpenCL",
    "pocl-opencl-icd": "pocl",
    "libegl1": "EGL",
    "libgles2": "GLESv2",
    "libegl-mesa0 libgl1-mesa-dri": "EGL_mesa",
}


def install_for_tests() -> None:
    """Installs PoCL, llvmpipe and Oclgrind where the system lacks them."""
    missing = [
        name for name, library in _LIBRARIES.items() if not ctypes.util.find_library(library)
    ]
    if not shutil.which("oclgrind"):
        missing.append("oclgrind")
    if not missing:
        return
    packages = " ".join(missing)
    if not shutil.which("apt-get"):
        sys.exit(f"dev: the tests need your system's equivalents of Debian's {packages}")
    env.say(f"the tests need CPU drivers: installing {packages}")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run(
        [*apt, "install", "-y", "--no-install-recommends", *packages.split()], check=True
    )


def intel_runtime() -> dict[str, str]:
    """The variables under which Intel's CPU runtime is the only OpenCL driver."""
    env.ensure("intel")
    return {"OCL_ICD_VENDORS": str(env.prefix("intel") / "etc/OpenCL/vendors")}


def some_device(convd: Path) -> dict[str, str]:
    """The variables under which `convd` finds a device: none, if it finds one already."""
    found = subprocess.run([convd, "devices"], capture_output=True, text=True, check=False)
    if found.returncode == 0:
        return {}
    env.say(f"{found.stdout}{found.stderr}Using a CPU driver of ./dev's own instead.")
    env.ensure("pocl")
    pocl = env.prefix("pocl")
    # The loader alone, so that no other library there takes the place of ours.
    loader = pocl / "loader"

    def link_loader() -> None:
        loader.mkdir()
        (loader / "libOpenCL.so.1").symlink_to(pocl / "lib/libOpenCL.so.1")

    env.make_once(loader, link_loader)
    return {"LD_LIBRARY_PATH": str(loader), "OCL_ICD_VENDORS": str(pocl / "etc/OpenCL/vendors")}
