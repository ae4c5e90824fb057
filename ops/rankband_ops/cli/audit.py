"""`rankband events`, `rankband replay` and `rankband kafka`."""

import contextlib
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import Cli, command, until_stopped
from rankband_ops.cli.options import argument, flag, option
from rankband_ops.cli.output import complain

if TYPE_CHECKING:
    from rankband import EventBatch


@command("events")
def events(
    cli: Cli,
    after: Annotated[str | None, option("CURSOR", "By default, from the cluster's start.")] = None,
    follow: Annotated[bool, flag("--follow", "Go on until Ctrl-C.")] = False,
) -> None:
    """Print the audit stream as JSON Lines, with a cursor after each batch."""
    with until_stopped() if follow else contextlib.nullcontext():
        from rankband_ops.audit.lines import lines_of, read_stream

        with cli.connect() as client:
            for batch in _reporting_gaps(read_stream(client, after, follow)):
                print(lines_of(batch), end="", flush=True)


@command("replay")
def replay(
    cli: Cli, file: Annotated[Path, argument("FILE", "What `rankband events` printed.")]
) -> None:
    """Make the leaderboards that another cluster's events add up to."""
    from rankband_ops.audit.lines import replayable

    with cli.connect() as client:
        taken = {each.name for each in client.leaderboards() if not each.timeline.replaying}
        names = client.replay(replayable(file, taken))
    sentence = f"replayed {', '.join(names)}" if names else "the events leave no leaderboard"
    cli.print({"leaderboards": names}, sentence)


@command("kafka")
def kafka(
    cli: Cli,
    brokers: Annotated[str, option("HOST:PORT[,...]", "Any of Kafka's.")],
    topic: Annotated[str, option("NAME", "It must not be compacted.")],
    data: Annotated[Path, option("DIR", "Keeps the cursor.")] = Path("kafka-sink"),
    config: Annotated[
        Path | None, option("FILE", "librdkafka's settings, as KEY=VALUE lines.")
    ] = None,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C, or end once caught up.")] = True,
) -> None:
    """Forward the audit stream to a Kafka topic: at least once, and in order for each player."""
    from rankband.errors import counted

    if not find_spec("confluent_kafka"):
        raise typer.TyperException(
            "the Kafka sink needs confluent-kafka: install rankband with its extra, [kafka]"
        )
    count = 0
    with until_stopped() if follow else contextlib.nullcontext():
        from rankband_ops.audit.kafka import Topic, forward, producer_settings

        destination = Topic(topic, producer_settings(brokers, config), complain)
        with cli.connect() as client:
            for batch in _reporting_gaps(forward(client, destination, data, follow, complain)):
                count += len(batch.events)
    cli.print({"events": count}, f"forwarded {counted(count, 'event')}")


def _reporting_gaps(batches: Iterable["EventBatch"]) -> Iterator["EventBatch"]:
    """A stream that had one goes on, but fails when it ends."""
    whole = True
    for batch in batches:
        for gap in (event for event in batch.events if event.kind == "gap"):
            complain(f"gap at {gap.id}: {gap.reason}")
            whole = False
        yield batch
    if not whole:
        raise typer.Exit(1)
