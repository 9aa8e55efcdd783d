"""Puts the libraries in the wheel. ctypes loads the host's, so one wheel serves every Python."""

import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        runner = Path(self.root).parent / "scripts/run"
        subprocess.run([runner, "python/build-library.sh", self.folder.name], check=True)
        for built in Path(self.folder.name).iterdir():
            build_data["force_include"][str(built)] = f"warpslab/{built.name}"
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
