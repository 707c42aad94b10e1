"""Build the muster binary from the clone, and put it among the wheel's scripts."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PLATFORMS: dict[object, str] = {("linux", "amd64"): "linux_x86_64", ("linux", "arm64"): "linux_aarch64"}


class BinaryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        clone = Path(self.root).parent
        if not shutil.which("go") or not (clone / "go.mod").exists():
            raise RuntimeError("the wheel is built in a clone of muster, with Go 1.26 or later on PATH")
        self.folder = tempfile.mkdtemp()
        binary = os.path.join(self.folder, "muster")
        build = ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/muster"]
        subprocess.run(build, cwd=clone, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
        build_data["shared_scripts"][binary] = "muster"
        build_data["pure_python"] = False
        target = (os.environ.get("GOOS"), os.environ.get("GOARCH"))
        platform = PLATFORMS.get(target, sysconfig.get_platform())
        build_data["tag"] = "py3-none-" + platform.replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.folder)
