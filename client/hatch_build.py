"""The build hook of `rankband-client`, which also takes in the protos from the folder beside it."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source distribution has the protos inside it, and a checkout has them one level up.
        own = Path(self.root)
        root = own if (own / "protos").is_dir() else own.parent
        if self.target_name == "sdist":
            included = {root / "protos": "protos", root / "LICENSE": "LICENSE"}
        else:
            runpy.run_path(str(root / "protos" / "generate.py"))["generate"]()
            included = {root / "protos" / "rankband_protos": "rankband_protos"}
            build_data["extra_metadata"][str(root / "LICENSE")] = "LICENSE"
        build_data["force_include"].update({str(path): name for path, name in included.items()})
