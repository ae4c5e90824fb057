import pytest

from rankband_ops.local.processes import NodeProcess
from tests.node.auth.files import Files
from tests.node.monitoring.asking import metrics_address


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("monitoring") / "certs")


@pytest.fixture(scope="session")
def watched(files):
    """It has every metric, as it is its own coordinator and has secrets that expire."""
    options = [*files.flags, "--metrics=0"]
    with NodeProcess(files.folder.with_name("data"), options=options).wait_ready() as process:
        with files.connect(process.address) as client:
            client.cluster().create_token("expiring", "read", expires="90d")
        yield process
    assert "Traceback" not in process.log.read_text()


@pytest.fixture(scope="session")
def port(watched):
    return metrics_address(watched)
