"""Programs that `make test` fetches."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def program(name):
    search_path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    found = shutil.which(name, path=search_path)
    return found or pytest.skip(f"{name} is not on PATH or beside the Python interpreter")
