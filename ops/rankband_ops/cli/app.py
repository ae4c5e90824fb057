"""The tree of commands. Each loads its heavy modules only when it runs."""

from importlib import import_module
from typing import Annotated

import typer

from rankband_ops.cli.command import Cli, TakesNegativeNumbers, with_groups_expanded

# The modules that have commands, in the order of `--help`.
_MODULES = (
    "serve demo console loadtest leaderboards applying writes players moderation rollbacks "
    "reads periods audit files backups usage bands planner nodes access cluster"
)
_GROUPS = {
    "profile": "Set, show and clear what a player shows on every leaderboard.",
    "season": "End a leaderboard's season.",
    "held": "Review the submits that a rule has held.",
    "rollbacks": "List, cancel and undo rollbacks.",
    "signing-keys": "Add, list and remove the keys that sign submits.",
    "bands": "See and rebalance the score ranges that hold a board.",
    "nodes": "See, drain and remove a cluster's nodes.",
    "tokens": "Make, list, limit and revoke access tokens.",
    "cluster": "Create, run and inspect a cluster.",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rankband {version('rankband')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version."
)


def _before_any_command(cli: Cli, version: Annotated[bool, _VERSION] = False) -> None:
    """A sharded leaderboard database with exact ranks."""


def _tree() -> typer.Typer:
    root = typer.Typer(add_completion=False, rich_markup_mode=None)
    root.callback()(with_groups_expanded(_before_any_command))
    groups = {name: typer.Typer(help=summary) for name, summary in _GROUPS.items()}
    for name, group in groups.items():
        root.add_typer(group, name=name)
    for module in _MODULES.split():
        for function in vars(import_module(f"rankband_ops.cli.{module}")).values():
            if words := getattr(function, "command_words", None):
                parent = groups[words[0]] if words[1:] else root
                parent.command(words[-1], cls=TakesNegativeNumbers)(with_groups_expanded(function))
    return root


app = _tree()
