"""A node with a game on it, librdkafka's mock cluster, and the commands of docs/guides/audit.md."""

import contextlib
import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from rankband import Submit
from tests.ops.cli.running import Command

PAGE = Path(__file__).parents[3] / "docs/guides/audit.md"
PLAYERS = ["zoë", "-5", 'a "b" \u202e', *(f"p{number}" for number in range(17))]

_MOCK_CLUSTER = """
import sys, confluent_kafka
owner = confluent_kafka.Producer({"test.mock.num.brokers": 3, "log_level": 0})
brokers = owner.list_topics(timeout=60).brokers.values()
print(",".join(f"{each.host}:{each.port}" for each in brokers), flush=True)
sys.stdin.read()
"""


def shown(words, **replacements):
    """The arguments of the page's command that starts so, up to any redirection."""
    (line,) = re.findall(rf"^rankband ({words}[^>\n]*)", PAGE.read_text(), re.M)
    arguments = shlex.split(line)
    for flag, value in replacements.items():
        arguments[arguments.index(f"--{flag}") + 1] = str(value)
    return arguments


class Source:
    NAMES = ("audited-laps", "audited-points")

    def __init__(self, address, client):
        self.client, self.command = client, Command(RANKBAND_ADDRESS=address)
        self._numbers = itertools.count()
        laps = client.create(self.NAMES[0], keep="latest", decimals=2, scopes=["region"])
        self._leaderboards = laps, client.create(self.NAMES[1], keep="sum")

    def play(self, rounds=1):
        """Every submit changes an entry, so any that is lost or out of order shows."""
        laps, points = self._leaderboards
        for number in itertools.islice(self._numbers, rounds):
            lap = {"scope": {"region": "eu"}, "data": b"\x00%d" % number}
            receipts = [
                *laps.submit_many(Submit(p, f"{number}.25", **lap) for p in PLAYERS),
                *points.submit_many(Submit(p, 2**53 + 1, match_id=f"m{number}") for p in PLAYERS),
            ]
            assert {receipt.status for receipt in receipts} == {"applied"}
            points.retract(PLAYERS[number % len(PLAYERS)], f"m{number}", reason="speed hack")

    def events(self, after=None):
        batches = self.client.events(after=after, follow=False)
        return [event for batch in batches for event in batch.events]

    def boards(self, client):
        laps, points = map(client.leaderboard, self.NAMES)
        boards = laps.board(), laps.board(scope={"region": "eu"}), points.board()
        return [list(board.top(100, with_data=True)) for board in boards]


class Broker(subprocess.Popen):
    """Three brokers on loopback, in a process that can be frozen. It ends with its input."""

    def __init__(self):
        command = [sys.executable, "-c", _MOCK_CLUSTER]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.addresses = self.stdout.readline().strip()

    @contextlib.contextmanager
    def frozen(self):
        self.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def messages(self, topic):
        """All that the topic holds, one partition after another."""
        settings = {"bootstrap.servers": self.addresses, "group.id": "tests", "log_level": 0}
        settings |= {"enable.auto.commit": False, "enable.partition.eof": True}
        with contextlib.closing(Consumer(settings | {"fetch.wait.max.ms": 10})) as consumer:
            unread = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unread])
            found = []
            while unread:
                message = consumer.poll(60)
                if message.error():
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    unread.discard(message.partition())
                else:
                    found.append(message)
        return sorted(found, key=lambda message: (message.partition(), message.offset()))
