"""`rankband events`, `rankband replay` and `rankband kafka`."""

import contextlib
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json
from rankband_ops.command.output import complain, print_result
from rankband_ops.command.signals import until_stopped

if TYPE_CHECKING:
    from rankband import EventBatch


def events(
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="By default, from the cluster's start.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until Ctrl-C.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Print the audit stream as JSON Lines, with a cursor after each batch."""
    with until_stopped() if follow else contextlib.nullcontext():
        import rankband
        from rankband_ops.audit.lines import lines_of

        with rankband.connect(address) as client:
            for batch in _reporting_gaps(client.events(after=after, follow=follow)):
                print(lines_of(batch), end="", flush=True)


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `rankband events` printed.")],
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Make the leaderboards that another cluster's events add up to."""
    import rankband
    from rankband_ops.audit.lines import replayable

    with rankband.connect(address) as client:
        taken = {each.name for each in client.leaderboards() if not each.timeline.replaying}
        names = client.replay(replayable(file, taken))
    sentence = f"replayed {', '.join(names)}" if names else "the events leave no leaderboard"
    print_result({"leaderboards": names}, sentence, as_json)


def kafka(
    brokers: Annotated[str, typer.Option(metavar="HOST:PORT[,...]", help="Any of Kafka's.")],
    topic: Annotated[str, typer.Option(metavar="NAME", help="It must not be compacted.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="Keeps the cursor.")] = Path(
        "kafka-sink"
    ),
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="librdkafka's settings, as KEY=VALUE lines.")
    ] = None,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C, or end once caught up.")] = True,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Forward the audit stream to a Kafka topic: at least once, and in order for each player."""
    from rankband.errors import counted

    if not find_spec("confluent_kafka"):
        raise typer.TyperException(
            "the Kafka sink needs confluent-kafka: install rankband with its extra, [kafka]"
        )
    count = 0
    with until_stopped() if follow else contextlib.nullcontext():
        import rankband
        from rankband_ops.audit.kafka import Topic
        from rankband_ops.audit.settings import producer_settings
        from rankband_ops.audit.sink import forward

        destination = Topic(topic, producer_settings(brokers, config), complain)
        with rankband.connect(address) as client:
            for batch in _reporting_gaps(forward(client, destination, data, follow, complain)):
                count += len(batch.events)
    print_result({"events": count}, f"forwarded {counted(count, 'event')}", as_json)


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
