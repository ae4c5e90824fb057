"""`rankband apply`: definitions that are kept in a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.leaderboards import definition_json, note_shortenings
from rankband_ops.cli.options import argument, flag

if TYPE_CHECKING:
    from rankband import Definition


@command("apply")
def apply(
    cli: Cli,
    file: Annotated[Path, argument("FILE.toml", "A table of options for each leaderboard.")],
    dry_run: Annotated[
        bool, flag("--dry-run", "Show what would be done, and change nothing.")
    ] = False,
) -> None:
    """Create or update leaderboards so that they match a file. Others are left alone."""

    wanted = _read(file)
    rows: list[dict[str, object]] = []
    with cli.connect() as client:
        existing = {definition.name: definition for definition in client.leaderboards()}
        # Every change is checked before the first is made.
        changes = {d.name: _changes(existing[d.name], d) for d in wanted if d.name in existing}
        for definition in wanted:
            name, changed = definition.name, changes.get(definition.name, {})
            action = "create" if name not in existing else "update" if changed else "none"
            if action == "create" and not dry_run:
                client.create(name, **definition.options())
            elif action == "update" and not dry_run:
                updated = client.leaderboard(name).update(**changed)
                if not cli.as_json:
                    note_shortenings(existing[name], updated)
            rows.append({"name": name, "action": action, "changes": list(changed)})
    full = [row | {"definition": definition_json(d)} for row, d in zip(rows, wanted, strict=True)]
    cli.print_list(full, rows, f"{file} defines no leaderboard")


def _read(file: Path) -> list["Definition"]:
    import tomllib

    from rankband import Definition, InvalidArgument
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
    definitions = []
    for name, options in tables.items():
        if not isinstance(options, dict):
            raise InvalidArgument(
                f"{file}: {quoted(name)} must be in a table named for its leaderboard, like [arena]"
            )
        try:
            definitions.append(Definition.of(name, options))
        except InvalidArgument as error:
            raise InvalidArgument(f"{file}, leaderboard {quoted(name)}: {error}") from None
    return definitions


def _changes(existing: "Definition", wanted: "Definition") -> dict[str, Any]:
    """The options of the `update` that makes one the other. Raises if there can be none."""
    from rankband import Conflict
    from rankband.errors import quoted

    changes = {option: getattr(wanted, option) for option in existing.differences(wanted)}
    for option in existing.updated(changes).differences(wanted):
        order = ", and the first stays first" if option == "windows" else ""
        raise Conflict(
            f"leaderboard {quoted(existing.name)} has the {option} "
            f"{', '.join(map(repr, getattr(existing, option)))}; none can be removed{order}"
        )
    return changes
