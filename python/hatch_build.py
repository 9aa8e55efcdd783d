"""Puts the libraries in the wheel. ctypes loads the host's, so one wheel serves every Python."""

import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def platform_tag(library: Path) -> str:
    """Name the oldest glibc that has every symbol that `library` needs."""
    versions = subprocess.check_output(["readelf", "--version-info", library], text=True)
    minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)))
    return f"manylinux_2_{minor}_{platform.machine()}"


class LibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        runner = Path(self.root).parent / "scripts/run"
        subprocess.run([runner, "python/build-library.sh", self.folder.name], check=True)
        for built in Path(self.folder.name).iterdir():
            build_data["force_include"][str(built)] = f"warpslab/{built.name}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + platform_tag(Path(self.folder.name) / "libwarpslab.so")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
