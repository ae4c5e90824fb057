"""Zones come from the package tzdata, whatever files the host has."""

import os
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from importlib import resources

import pytest

from rankband import InvalidArgument
from rankband.admin.definitions import foreign_definition
from rankband.model.definition import Definition
from rankband.model.times import to_us


def day_starts_us(definition):
    return definition.schedule.at(0, to_us(datetime(2026, 7, 1, 12, tzinfo=UTC))).start_us


def test_a_host_whose_files_differ_has_the_same_periods_and_imports(tmp_path):
    (tmp_path / "Europe").mkdir()
    (tmp_path / "Europe/Berlin").write_bytes(
        resources.files("tzdata").joinpath("zoneinfo/Asia/Tokyo").read_bytes()
    )
    program = """if True:
        from rankband.model.definition import Definition
        from rankband_ops.transfer.times import _find_zone
        import datetime
        schedule = Definition("a", windows=("daily",), timezone="Europe/Berlin").schedule
        print(schedule.describe(schedule.named(0, "2026-07-01")).start)
        print(datetime.datetime(2026, 7, 1, tzinfo=_find_zone("Europe/Berlin")))
    """
    host = {**os.environ, "PYTHONTZPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=host, text=True)
    assert printed.splitlines() == ["2026-06-30 22:00:00+00:00", "2026-07-01 00:00:00+02:00"]


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        ("posix/Europe/Berlin", "Europe/Berlin"),
        ("right/Asia/Tokyo", "Asia/Tokyo"),
        ("asia/tokyo", "Asia/Tokyo"),
        ("posixrules", "America/New_York"),
        ("US/Pacific-New", "America/Los_Angeles"),
        ("localtime", "UTC"),
        ("office", "UTC"),
    ],
)
def test_a_name_of_the_hosts_is_refused_but_opens_if_it_is_stored(stored, meant):
    with pytest.raises(InvalidArgument, match="timezone must be a name like"):
        Definition.of("a", {"timezone": stored})
    right = Definition.of("a", {"timezone": meant, "windows": ["daily"]})
    value = right.to_json() | {"timezone": stored}
    value["timeline"] = {**value["timeline"], "opened_us": [], "season_ends_us": []}
    for opened in (Definition.from_json(value), foreign_definition(value)):
        assert (opened.timezone, day_starts_us(opened)) == (meant, day_starts_us(right))


def test_a_zone_of_a_later_tzdata_is_not_guessed():
    with pytest.raises(InvalidArgument, match="upgrade that package"):
        Definition.from_json(Definition("a").to_json() | {"timezone": "America/Newly_Made"})


def test_a_definition_can_still_be_pickled():
    definition = Definition.of("a", {"timezone": "Asia/Tokyo", "windows": ["daily"]})
    assert day_starts_us(pickle.loads(pickle.dumps(definition))) == day_starts_us(definition)
