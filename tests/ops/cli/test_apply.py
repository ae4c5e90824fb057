from datetime import UTC, datetime

import pytest


@pytest.fixture
def file(tmp_path):
    return tmp_path / "leaderboards.toml"


def actions(rows):
    return [(row["action"], row["changes"]) for row in rows]


def test_leaderboard_follows_the_file(command, client, name, file):
    start = f"[{name}]\nends = 2125-03-08T01:00:00+01:00\n"
    file.write_text(f'{start}retain = "9d"\n[{name}.tiers]\nz = "top 1"\na = "top 5%"\n')
    assert actions(command.json("apply", file)) == [("create", [])]
    created = client.leaderboard(name).definition()
    assert created.ends == datetime(2125, 3, 8, tzinfo=UTC)
    assert created.tiers == (("z", "top 1"), ("a", "top 5%"))

    file.write_text(f'{start}windows = ["all", "daily"]\n')
    update = [("update", ["windows", "retain", "tiers"])]
    assert actions(command.json("apply", file, "--dry-run")) == update
    assert client.leaderboard(name).definition() == created
    assert actions(command.json("apply", file)) == update
    assert actions(command.json("apply", file)) == [("none", [])]


def test_impossible_change_stops_the_whole_file(command, client, name, file):
    client.create(name, windows=["all", "daily"])
    file.write_text(f"[{name}-new]\n[{name}]\n")
    assert "'all', 'daily'; none can be removed" in command.failure("apply", file)
    assert f"{name}-new" not in [each.name for each in client.leaderboards()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[a", "is not TOML"),
        ('keep = "sum"', "must be in a table"),
        ("[a]\nends = 2125-03-08T00:00:00", "leaderboard 'a': ends must be a datetime with a time"),
    ],
)
def test_wrong_file_names_its_fault(command, file, content, cause):
    file.write_text(content)
    assert cause in command.failure("apply", file)


def test_a_file_past_the_limit_is_refused(command, tmp_path):
    (tmp_path / "huge.toml").write_bytes(b"#" * (16 * 2**20 + 1))
    assert "over 16,777,216 bytes" in command.failure("apply", str(tmp_path / "huge.toml"))
