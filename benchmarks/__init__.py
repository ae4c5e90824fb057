"""The measurements behind docs/reference/performance.md. They are not part of the wheel."""

import importlib
import importlib.util
import sys

# `--against` runs these scripts on another release. Release 0.1.0 has their imports elsewhere.
_IN_FIRST_RELEASE = {
    "rankband.transport": "rankband.wire.grpc_network",
    "rankband_ops.cli": "rankband_ops.command",
    "rankband_ops.local": "rankband_ops",
    "rankband_ops.local.cluster": "rankband_ops.local_cluster",
    "rankband_ops.local.processes": "rankband_ops.processes",
}
if not importlib.util.find_spec("rankband.transport"):
    sys.modules.update(
        {new: importlib.import_module(old) for new, old in _IN_FIRST_RELEASE.items()}
    )
