"""The build hook that turns the `.proto` files into Python modules, so that none is committed."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root, "protos")
        plugin = shutil.which("protoc-gen-mypy") or Path(sys.executable).with_name(
            "protoc-gen-mypy"
        )
        options = [
            "-I.",
            f"--plugin=protoc-gen-mypy={plugin}",
            "--python_out=.",
            "--mypy_out=quiet:.",
        ]
        sources = sorted(str(path.relative_to(root)) for path in root.rglob("*.proto"))
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *sources]
        subprocess.run(command, cwd=root, check=True)
