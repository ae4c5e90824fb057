"""The Kafka sink, between a real node and librdkafka's mock cluster."""

import contextlib
import json
import socket

import pytest

import rankband
from rankband import Conflict, Event, InvalidArgument, Unavailable
from rankband_node.storage.disk import LocalDisk
from rankband_node.storage.documents import read_document
from rankband_ops.audit.kafka import Topic, forward, producer_settings
from rankband_ops.audit.lines import replayable
from rankband_ops.local.processes import NodeProcess
from tests.ops.audit.processes import shown
from tests.ops.audit.streams import by_player
from tests.ops.cli.running import Command, wait_until

WAITING, RESUMED = "rankband: waiting for Kafka: ", "rankband: Kafka takes events again, after "


def events_of(messages):
    return [Event.from_json(json.loads(message.value())) for message in messages]


def assert_same(delivered, committed):
    """Each event once, and each player's in order."""
    assert sorted(event.id for event in delivered) == sorted(event.id for event in committed)
    assert by_player(delivered) == by_player(committed)


def complaints(text):
    """On a busy machine even a live broker may be waited for."""
    return [line for line in text.splitlines() if not line.startswith((WAITING, RESUMED))]


def topic_on(broker, name, **settings):
    return Topic(name, producer_settings(broker.addresses, None) | settings, print)


def catch_up(client, topic, folder):
    return [e for batch in forward(client, topic, folder, False, print) for e in batch.events]


def test_submits_go_on_while_the_brokers_hang_and_then_arrive_in_order(
    source, broker, name, tmp_path
):
    source.play()
    arguments = shown("kafka", brokers=broker.addresses, topic=name, data=tmp_path)
    with source.command.started(*arguments) as sink:
        wait_until((tmp_path / "cursor").exists)
        with broker.frozen():
            before = len(source.events())
            source.play()
            assert sink.stderr.readline().startswith(WAITING)
            source.play(20)  # Each is acknowledged, so none has waited for a broker.
            saved = read_document(LocalDisk(), tmp_path / "cursor", "cursor")
            assert len(source.events(saved["cursor"])) >= len(source.events()) - before
        assert sink.stderr.readline().startswith(RESUMED)
        committed = source.events()
        wait_until(lambda: len(broker.messages(name)) >= len(committed))
        with pytest.raises(rankband.Error, match="in use by another rankband process"):
            catch_up(source.client, topic_on(broker, name), tmp_path)
        sink.terminate()
        assert (sink.wait(), complaints(sink.stderr.read())) == (0, [])
    messages = broker.messages(name)
    assert_same(events_of(messages), committed)
    assert [m.key().decode() for m in messages] == [
        event.player or event.leaderboard for event in events_of(messages)
    ]
    places = {(message.key(), message.partition()) for message in messages}
    assert len(places) == len(dict(places))
    assert len({partition for _, partition in places}) > 1


def test_a_sink_that_is_killed_while_its_broker_is_dead_loses_nothing(
    source, broker, name, tmp_path
):
    source.play()
    first = catch_up(source.client, topic_on(broker, name), tmp_path)
    source.play()
    sink = ("kafka", f"--topic={name}", f"--data={tmp_path}")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # It never listens.
        with source.command.started(*sink, f"--brokers=127.0.0.1:{dead.getsockname()[1]}") as stuck:
            assert "Connection refused" in stuck.stderr.readline()
            source.play()
            stuck.kill()
    done = source.command.run(*sink, f"--brokers={broker.addresses}", "--no-follow", "--json")
    assert (done.returncode, complaints(done.stderr)) == (0, [])
    assert json.loads(done.stdout) == {"events": len(source.events()) - len(first)}
    assert_same(events_of(broker.messages(name)), source.events())


def test_a_batch_whose_cursor_was_not_saved_comes_again_and_the_topic_replays(
    source, copy, broker, name, tmp_path
):
    source.play(2)
    topic = topic_on(broker, name, **{"queue.buffering.max.messages": "50"})
    dying = forward(source.client, topic, tmp_path, False, print)
    repeated = next(dying).events
    dying.close()
    source.play()
    catch_up(source.client, topic, tmp_path)
    assert catch_up(source.client, topic, tmp_path) == []

    messages = broker.messages(name)
    assert len(messages) == len(source.events()) + len(repeated) > len(source.events())
    firsts = {message.value(): message for message in messages}
    assert_same(events_of(firsts.values()), source.events())
    (tmp_path / "topic.jsonl").write_bytes(b"\n".join(firsts))
    copy.replay(replayable(tmp_path / "topic.jsonl", ()))
    assert source.boards(copy) == source.boards(source.client)


def test_a_refused_event_stops_the_sink_before_its_cursor(source, broker, name, tmp_path):
    source.play()
    source.client.leaderboard(source.NAMES[0]).submit("ana", 1, data=bytes(1024))
    with pytest.raises(rankband.Error, match=f"cannot write to topic {name}: .*too large"):
        catch_up(source.client, topic_on(broker, name, **{"message.max.bytes": "1200"}), tmp_path)
    rest = catch_up(source.client, topic_on(broker, name), tmp_path)
    assert [event.kind for event in by_player(rest)["ana"]] == ["submit", "entry"]
    with pytest.raises(Conflict, match=f"belongs to topic {name}; give another --data"):
        catch_up(source.client, topic_on(broker, "other"), tmp_path)


def test_the_sink_waits_for_its_cluster_and_reports_a_gap_once(broker, name, tmp_path, monkeypatch):
    topic, folder, said = topic_on(broker, name), tmp_path / "sink", []
    with NodeProcess(tmp_path / "node").wait_ready() as first:
        with rankband.connect(first.address) as client:
            client.create("arena").submit("ana", 1)
            catch_up(client, topic, folder)
            client.leaderboard("arena").submit("bo", 2)
        first.kill()

    with rankband.connect(first.address) as client, contextlib.ExitStack() as nodes:

        def start_again(line):
            if not said:
                nodes.enter_context(NodeProcess(first.data, first.address).wait_ready())
            said.append(line)

        monkeypatch.setattr("rankband_ops.audit.lines.DEFAULT_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(Unavailable):
            catch_up(client, topic, folder)
        with contextlib.closing(forward(client, topic, folder, True, start_again)) as batches:
            assert next(event for batch in batches for event in batch.events).player == "bo"
        assert said[0].startswith("waiting for the cluster: ")
        catch_up(client, topic, folder)

        client.leaderboard("arena").submit("never-forwarded", 3)
        client.erase("never-forwarded", wait=True)  # That drops the log.
        client.leaderboard("arena").submit("cy", 4)
        command = Command(RANKBAND_ADDRESS=first.address)
        sink = command.run(
            "kafka",
            f"--brokers={broker.addresses}",
            f"--topic={name}",
            f"--data={folder}",
            "--no-follow",
        )
        printed = command.run("events")
        assert catch_up(client, topic, folder) == []

    delivered = events_of(broker.messages(name))
    (gap,) = (event for event in delivered if event.kind == "gap")
    assert by_player(delivered).keys() == {"ana", "bo", "cy"}
    for result in (sink, printed):
        assert complaints(result.stderr) == [f"rankband: gap at {gap.id}: {gap.reason}"]
        assert result.returncode == 1
    assert json.loads(printed.stdout.splitlines()[0]) == gap.to_json()
    assert '"player": "cy"' in printed.stdout


def test_a_file_adds_settings(broker, tmp_path):
    (tmp_path / "file").write_text("# Ours.\n\n client.id = a=b \r\ncompression.type=zstd")
    settings = producer_settings(broker.addresses, tmp_path / "file")
    assert (settings["client.id"], settings["enable.idempotence"]) == ("a=b", "true")
    assert settings["compression.type"] == "zstd"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"\nsasl.password hunter2", "line 2 of 'file' must be like"),
        (b"enable.idempotence=false", "enable.idempotence is for the sink to set"),
        (b"topic.partitioner=random", "partitioner is for the sink to set"),
        (b"delivery.timeout.ms=5", "delivery.timeout.ms is for the sink to set"),
        (b"acks=1", "`acks` must be set to `all`"),
        (b"sasl.pasword=hunter2", 'No such configuration property: "sasl.pasword"'),
        (b"on_delivery=x", "Kafka's settings are wrong"),
        (b"client.id=\xff", "is not UTF-8"),
        (b"#" * 65_537, "the limit is 65,536 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_settings_are_refused_without_showing_a_password(content, error, broker, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidArgument, match=error) as refused:
        Topic("t", producer_settings(broker.addresses, tmp_path / "file"), print)
    assert "hunter2" not in str(refused.value)


def test_bad_flags_are_refused_before_anything_is_made(source, broker, tmp_path):
    flags = f"--brokers={broker.addresses}", f"--data={tmp_path / 'sink'}"
    assert "a topic's name is 1 to 249" in source.command.failure("kafka", "--topic=a/b", *flags)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(InvalidArgument, match="--brokers needs at least one"):
        producer_settings(" ,", None)
