"""Every command, under its name. Each loads its heavy modules only when it runs."""

import os
from typing import Annotated

import typer

from rankband_ops.command import (
    access,
    applying,
    audit,
    backups,
    bands,
    cluster,
    console,
    demo,
    files,
    history,
    leaderboards,
    loadtest,
    moderation,
    nodes,
    periods,
    planner,
    reads,
    rollbacks,
    serve,
    signing_keys,
    watching,
    writes,
)
from rankband_ops.command.options import (
    ADDRESS_VARIABLE,
    DEFAULT_ADDRESS,
    JSON_VARIABLE,
    Address,
    Json,
    TakesNegativeNumbers,
)

app = typer.Typer(add_completion=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rankband {version('rankband')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A sharded leaderboard database with exact ranks."""
    # Given before the command, these two become the defaults of its own options.
    os.environ[ADDRESS_VARIABLE] = address
    os.environ[JSON_VARIABLE] = str(as_json)


app.command()(serve.serve)
app.command()(access.certs)
app.command()(demo.demo)
app.command()(console.console)
app.command()(loadtest.loadtest)
app.command()(leaderboards.create)
app.command()(leaderboards.update)
app.command()(applying.apply)
app.command("list")(leaderboards.list_leaderboards)
app.command()(leaderboards.delete)
app.command(cls=TakesNegativeNumbers)(writes.submit)
app.command(cls=TakesNegativeNumbers)(writes.remove)
app.command(cls=TakesNegativeNumbers)(moderation.retract)
app.command(cls=TakesNegativeNumbers)(moderation.ban)
app.command(cls=TakesNegativeNumbers)(moderation.unban)
app.command(cls=TakesNegativeNumbers)(moderation.disqualify)
app.command(cls=TakesNegativeNumbers)(moderation.reinstate)
app.command(cls=TakesNegativeNumbers)(moderation.erase)
app.command(cls=TakesNegativeNumbers)(history.history)
app.command()(rollbacks.rollback)
app.command()(reads.top)
app.command(cls=TakesNegativeNumbers)(reads.rank)
app.command(cls=TakesNegativeNumbers)(reads.around)
app.command(cls=TakesNegativeNumbers)(reads.standings)
app.command("score-at", cls=TakesNegativeNumbers)(reads.score_at)
app.command(cls=TakesNegativeNumbers)(watching.watch)
app.command("periods")(periods.list_periods)
app.command("boards")(periods.list_boards)
app.command()(periods.finals)
app.command()(audit.events)
app.command()(audit.replay)
app.command()(audit.kafka)
app.command("import")(files.import_file)
app.command("import-redis")(files.import_redis)
app.command("export")(files.export_file)
app.command()(backups.backup)
app.command()(backups.restore)

_season = typer.Typer(help="End a leaderboard's season.")
_season.command("end")(periods.end_season)
app.add_typer(_season, name="season")

_held = typer.Typer(help="Review the submits that a rule has held.")
_held.command("list")(history.list_held)
_held.command(cls=TakesNegativeNumbers)(moderation.approve)
_held.command(cls=TakesNegativeNumbers)(moderation.reject)
app.add_typer(_held, name="held")

_rollbacks = typer.Typer(help="List, cancel and undo rollbacks.")
_rollbacks.command("list")(rollbacks.list_rollbacks)
_rollbacks.command()(rollbacks.cancel)
_rollbacks.command()(rollbacks.undo)
app.add_typer(_rollbacks, name="rollbacks")

_signing_keys = typer.Typer(help="Add, list and remove the keys that sign submits.")
_signing_keys.command()(signing_keys.add)
_signing_keys.command("list")(signing_keys.list_keys)
_signing_keys.command()(signing_keys.remove)
app.add_typer(_signing_keys, name="signing-keys")

_bands = typer.Typer(help="See and rebalance the score ranges that hold a board.")
_bands.command("list")(bands.list_bands)
for _each in (bands.split, bands.merge, bands.move, bands.release, bands.pin, bands.unpin):
    _bands.command()(_each)
for _step in (
    planner.rebalance,
    planner.pause,
    planner.resume,
    planner.settings,
    planner.steps,
    planner.cancel,
    planner.log,
):
    _bands.command()(_step)
app.add_typer(_bands, name="bands")

_nodes = typer.Typer(help="See, drain and remove a cluster's nodes.")
_nodes.command("list")(nodes.list_nodes)
_nodes.command()(nodes.drain)
_nodes.command()(nodes.undrain)
_nodes.command()(nodes.remove)
app.add_typer(_nodes, name="nodes")

_tokens = typer.Typer(help="Make, list and revoke access tokens.")
_tokens.command()(access.create)
_tokens.command("list")(access.list_tokens)
_tokens.command()(access.revoke)
app.add_typer(_tokens, name="tokens")

_cluster = typer.Typer(help="Create, run and inspect a cluster.")
_cluster.command()(cluster.init)
_cluster.command()(cluster.up)
_cluster.command()(cluster.status)
_cluster.command()(cluster.replicas)
_cluster.command()(cluster.verify)
_cluster.command()(cluster.force)
app.add_typer(_cluster, name="cluster")
