"""The build hook that turns the `.proto` files into Python modules, so that none is committed.

Beside protoc's modules, each package gets a `methods.py` with a typed constant for each `rpc`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        generate()


def generate() -> None:
    root = Path(__file__).parent
    plugin = shutil.which("protoc-gen-mypy") or Path(sys.executable).with_name("protoc-gen-mypy")
    sources = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        described = Path(scratch, "descriptors")
        options = [
            "-I.",
            f"--plugin=protoc-gen-mypy={plugin}",
            "--python_out=.",
            "--mypy_out=quiet:.",
            f"--descriptor_set_out={described}",
            "--include_imports",
        ]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *sources]
        subprocess.run(command, cwd=root, check=True)
        files = FileDescriptorSet.FromString(described.read_bytes()).file
    for package in ("internal", "v1"):
        text = "\n".join(_methods_module(files, f"rankband.{package}"))
        (root / "rankband_protos" / package / "methods.py").write_text(text + "\n")


def _methods_module(files: Sequence[FileDescriptorProto], package: str) -> Iterator[str]:
    yield '"""Generated from the services in the `.proto` files."""'
    yield "from rankband_protos import Method"
    classes = {}
    for file in files:
        module = file.name.removesuffix(".proto").replace("/", ".") + "_pb2"
        classes |= {f".{file.package}.{m.name}": f"{module}.{m.name}" for m in file.message_type}
        if file.package == package or module.endswith("empty_pb2"):
            yield f"import {module}"
    for service in (each for file in files if file.package == package for each in file.service):
        for rpc in service.method:
            name = re.sub(r"\B(?=[A-Z])", "_", rpc.name).lower()
            kinds = f"{classes[rpc.input_type]}, {classes[rpc.output_type]}"
            yield f'{name.upper()} = Method("{package}.{service.name}", "{rpc.name}", "{name}", {kinds})'  # noqa: E501
