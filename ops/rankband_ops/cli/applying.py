"""`rankband apply`: definitions that are kept in a file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.leaderboards import definition_json, note_shortenings
from rankband_ops.cli.options import argument, flag
from rankband_ops.cli.output import printable

if TYPE_CHECKING:
    from rankband import Definition

# `update` only adds to these, and replaces or refuses all other options.
_LOSING = {
    "windows": "none can be removed unless remove_windows names it, and the first stays first",
    "scopes": "none can be removed unless remove_scopes names it",
    "follow": "a key can be removed only along with its scopes",
}


@dataclass(frozen=True)
class _Table:
    """What the file says of one leaderboard."""

    wanted: "Definition"
    removals: dict[str, tuple[str, ...]]  # The windows and scopes that it may lose.


@dataclass(frozen=True)
class _Step:
    wanted: "Definition"
    before: "Definition | None"
    after: "Definition"  # For teams, with what they take from their source.
    changes: dict[str, Any]  # The options of `update`.

    @property
    def action(self) -> str:
        return "create" if not self.before else "update" if self.changes else "none"


@command("apply")
def apply(
    cli: Cli,
    file: Annotated[Path, argument("FILE.toml", "A table of options for each leaderboard.")],
    dry_run: Annotated[
        bool, flag("--dry-run", "Show what would be done, and change nothing.")
    ] = False,
) -> None:
    """Create or update leaderboards so that they match a file. Others are left alone."""

    tables = _read(file)
    with cli.connect() as client:
        steps = _plan(client.leaderboards(), tables)
        for step in () if dry_run else steps:
            name = step.wanted.name
            if not step.before:
                client.create(name, **step.wanted.options())
            elif step.changes:
                updated = client.leaderboard(name).update(**step.changes)
                if not cli.as_json:
                    note_shortenings(step.before, updated)
    rows = [{"name": s.wanted.name, "action": s.action, "changes": list(s.changes)} for s in steps]
    full = [
        row | {"values": _values(s), "definition": definition_json(s.after)}
        for row, s in zip(rows, steps, strict=True)
    ]
    cli.print_list(full, rows, f"{file} defines no leaderboard")
    lines = (f"{s.wanted.name}: {line}" for s in steps for line in _differences(_values(s)))
    if not cli.as_json and (text := "\n".join(map(printable, lines))):
        print(f"\n{text}")


def _values(step: _Step) -> dict[str, dict[str, Any]]:
    """The `old` and `new` value of each option that an update changes."""
    if not step.before:
        return {}
    old, new = definition_json(step.before), definition_json(step.before.updated(step.changes))
    return {name: {"old": old[name], "new": new[name]} for name in old if old[name] != new[name]}


def _differences(values: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Rules and tiers get a line each, as do the windows and scopes that go."""
    for option, value in values.items():
        old, new = value["old"], value["new"]
        if option in ("rules", "tiers") and (old := dict(old)) != (new := dict(new)):
            for name in old | new:
                what = f"{option.removesuffix('s')} {_text(name)}"
                if name not in new:
                    yield f"deletes {what}, which was {_text(old[name])}"
                elif name not in old:
                    yield f"adds {what}, as {_text(new[name])}"
                elif old[name] != new[name]:
                    yield f"changes {what} from {_text(old[name])} to {_text(new[name])}"
            continue
        yield f"changes {option} from {_text(value['old'])} to {_text(value['new'])}"
        for name in old if option in ("windows", "scopes") else ():
            if name not in new:
                yield f"deletes every board of {option.removesuffix('s')} {_text(name)}"


def _text(value: object) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _read(file: Path) -> list[_Table]:
    import tomllib

    from rankband import InvalidArgument
    from rankband.errors import quoted
    from rankband.limits import DEFINITIONS_BYTES

    with file.open("rb") as opened:
        content = opened.read(DEFINITIONS_BYTES + 1)
    if len(content) > DEFINITIONS_BYTES:
        raise InvalidArgument(f"{file} has over {DEFINITIONS_BYTES:,} bytes, the most for `apply`")
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{file} is not TOML: {error}") from None
    found = []
    for name, options in tables.items():
        if not isinstance(options, dict):
            raise InvalidArgument(
                f"{file}: {quoted(name)} must be in a table named for its leaderboard, like [arena]"
            )
        try:
            found.append(_table(name, options))
        except InvalidArgument as error:
            raise InvalidArgument(f"{file}, leaderboard {quoted(name)}: {error}") from None
    return found


def _table(name: str, options: dict[str, Any]) -> _Table:
    from rankband import Definition, InvalidArgument
    from rankband.errors import quoted
    from rankband.model.definition import OPTIONS, key_set
    from rankband.model.options import REMOVALS, checked_options

    checked = checked_options(options, (*OPTIONS, *REMOVALS))
    removals = {option: checked.pop(option) for option in REMOVALS if checked.get(option)}
    wanted = Definition.of(name, {o: v for o, v in checked.items() if o not in REMOVALS})
    for removal, names in removals.items():
        if wanted.teams:
            raise InvalidArgument(f"teams take no {removal}; give it to their source")
        kept = list(map(key_set, getattr(wanted, option := removal.removeprefix("remove_"))))
        for both in (each for each in names if key_set(each) in kept):
            raise InvalidArgument(f"{quoted(both)} is in both {option} and {removal}")
    return _Table(wanted, removals)


def _plan(existing: Sequence["Definition"], tables: Sequence[_Table]) -> list[_Step]:
    """Tries every change on a copy of the catalog, with the cluster's own checks of teams.

    Sources come before their teams.
    """
    from rankband_coordinator.catalog import teams
    from rankband_coordinator.metadata.definitions import Definitions
    from rankband_coordinator.metadata.state import Catalog

    by_name, by_id = {each.name: each for each in existing}, Definitions().changed(existing)
    last_id, steps = max(by_id, default=0), []
    for table in sorted(tables, key=lambda table: bool(table.wanted.teams)):
        wanted, before = table.wanted, by_name.get(table.wanted.name)
        changes = _changes(before, table) if before else {}
        after = replace(wanted, id=before.id if before else (last_id := last_id + 1))
        if wanted.teams:
            after = teams.created(Catalog(by_id=by_id.changed([], [after.id])), after)
        elif before:
            teams.with_teams(Catalog(by_id=by_id), before.updated(changes))
        by_id = by_id.changed([after])
        steps.append(_Step(wanted, before, after, changes))
    return steps


def _changes(existing: "Definition", table: _Table) -> dict[str, Any]:
    """The options of the `update` that makes one the other. Raises if there can be none."""
    from rankband import Conflict
    from rankband.errors import quoted
    from rankband.model.definition import key_set

    wanted = table.wanted
    changes = {option: getattr(wanted, option) for option in existing.differences(wanted)}
    for removal, names in table.removals.items():
        present = list(map(key_set, getattr(existing, removal.removeprefix("remove_"))))
        if doomed := [name for name in names if key_set(name) in present]:
            changes[removal] = doomed
    for option in existing.updated(changes).differences(wanted):
        has, rule = ", ".join(map(repr, getattr(existing, option))), _LOSING[option]
        raise Conflict(f"leaderboard {quoted(existing.name)} has {has} in {option}; {rule}")
    return changes
