"""The planner alone, through a season at 48 nodes and 250 million players, on made-up reports."""

import dataclasses

import numpy as np
import pytest

from rankband.model.boards import leaderboard_prefix
from rankband.model.map import Node
from rankband_coordinator.metadata import bootstrap, records
from rankband_coordinator.metadata.records import Holder
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement import planner, steps
from rankband_coordinator.placement.balance import balance
from rankband_coordinator.placement.decision import Situation, rewrite
from rankband_coordinator.report import BandReport, PartitionReport, Report
from tests.simulation.etcd import FakeEtcd

SAMPLE = 8_000  # Each made-up player stands for many.
# For each board: players, keys changed each second, rows read each second.
BOARDS = [
    (250e6, 80e3, 45e3),
    (90e6, 30e3, 20e3),
    (60e6, 20e3, 10e3),
    (20e6, 8e3, 8e3),
    (5e6, 3e3, 5e3),
]
HOT_BOARD = 3
ROUND_SECONDS = 45  # The wait before a round, and the time that its steps take.


class Season:
    def __init__(self, seed, nodes=48):
        self.random = np.random.default_rng(seed)
        self.scores = np.zeros((len(BOARDS), SAMPLE))
        self.zeal = 1 + np.minimum(self.random.pareto(1.5, self.scores.shape), 30)
        self.heat = np.ones(len(BOARDS))
        self.noise = 0.01
        self.etcd, self.state = FakeEtcd(), ClusterState()
        for number in range(nodes):
            self.add_node(f"n{number:02}", "abc"[number % 3])
        self.commit(bootstrap.create(self.state, 192, 3, nodes))
        while not self.state.map:
            self.tend({})
        self.play(seconds=0)

    def commit(self, transaction):
        assert self.etcd.commit(transaction)
        self.state = self.state.updated(self.etcd.updates[-1])

    def add_node(self, name, zone):
        node, holder = records.encode(Node(name, name, zone)), records.encode(Holder(name, 1))
        self.commit(Transaction(put={records.NODES + name: node, records.LIVE + name: holder}))

    def play(self, seconds=ROUND_SECONDS):
        """The zealous play more, and so climb faster and are looked up more."""
        share = self.zeal / self.zeal.sum(axis=1, keepdims=True) * self.heat[:, None]
        players, writes, reads = np.array(BOARDS).T[:, :, None]
        matches = self.random.poisson(writes / 2 * seconds * share * SAMPLE / players)
        self.scores += matches * self.random.pareto(2, self.zeal.shape)
        keys = [
            leaderboard_prefix(board + 1)
            + (2**40 - int(1000 * score)).to_bytes(6)
            + b"%05d" % player
            for board, scores in enumerate(self.scores.tolist())
            for player, score in enumerate(scores)
        ]
        order = np.argsort(keys)
        self.keys = np.array(keys)[order]
        columns = (
            np.repeat(players / SAMPLE, SAMPLE),
            (writes * share).ravel(),
            (reads * share).ravel(),
        )
        self.entries, self.writes, self.reads = (column[order] for column in columns)

    def band_report(self, band):
        part = slice(*self.keys.searchsorted([band.start, band.end]))
        entries, writes = self.entries[part], self.writes[part]
        reads = self.reads[part] / len(band.nodes)

        def dividing(weights):
            places = np.cumsum(weights).searchsorted(weights.sum() * np.arange(1, 16) / 16)
            return [key.hex() for key in self.keys[part][places].tolist()] if len(weights) else []

        noise = self.random.normal(1, self.noise)
        return BandReport(
            band.id,
            int(entries.sum()),
            serving=True,
            ready_for_cutover=True,
            nbytes=int(36 * entries.sum()),
            writes=float(writes.sum() * noise),
            reads=float(reads.sum() * noise),
            quantiles=dividing(entries),
            hot_keys=dividing(writes + reads),
        )

    def reports(self):
        bands = [(band, self.band_report(band)) for band in self.state.all_bands]
        partitions = self.state.partitions.values()
        return {
            node: Report(
                tuple(
                    PartitionReport(p.number, "log", serving=True, nbytes=10**8)
                    for p in partitions
                    if p.is_on(node)
                ),
                tuple(report for band, report in bands if node in band.nodes),
                (),
                memory_bytes=32 * 2**30,
            )
            for node in self.state.nodes
        }

    def tend(self, reports):
        for decision in planner.plan(Situation(self.state, self.state.cluster, reports, {}, 300)):
            self.commit(decision.transaction)

    def round(self):
        """Plans, and lets the steps finish. Returns them."""
        proposals = balance(self.state, self.reports())
        assert len(proposals) <= self.state.tuning.most_steps
        if proposals:
            self.commit(steps.begin(self.state, proposals).transaction)
            for number in [p.relocation.partition for p in proposals if p.relocation]:
                partition = self.state.partitions[number]
                in_sync = dict.fromkeys(partition.replicas, "log")
                self.commit(rewrite(self.state, dataclasses.replace(partition, in_sync=in_sync)))
            for decision in steps.end_steps(
                Situation(self.state, self.state.cluster, self.reports(), {}, 300)
            ):
                self.commit(decision.transaction)
            assert not self.state.steps
        return proposals

    def spread(self):
        """The busiest node over the mean, in entries and in load."""
        bands = [report.bands for report in self.reports().values()]
        totals = np.array(
            [
                [sum(b.entries for b in held), sum(b.writes + b.reads for b in held)]
                for held in bands
            ]
        )
        return totals.max(axis=0) / totals.mean(axis=0)

    def settle(self, rounds):
        """How many steps each round took."""
        return [len(self.round()) for _ in range(rounds)]


@pytest.mark.timeout(600)
def test_nodes_stay_even_through_a_season_and_the_planner_then_goes_quiet():
    season = Season(seed=0)
    season.settle(10)
    before, after, taken = [], [], 0
    for turn in range(200):
        season.heat[HOT_BOARD] = 10 ** np.clip((turn - 80) / 80, 0, 1)
        season.play()
        before.append(max(season.spread()))
        taken += len(season.round())
        after.append(max(season.spread()))
    print(f"Busiest over mean: {max(after):.2f} after a round, {max(before[3:]):.2f} before one,")
    print(f"{max(before[:3]):.2f} at the opening. {taken} steps, {len(season.state.bands)} bands.")
    # As the season opens, all who play leap from zero into the top band before any round can act.
    assert max(after + before[3:]) <= 1.25
    assert sum(season.settle(30)) <= 2  # The rates are noisy, which may tip a node over once.
    season.noise = 0
    assert season.settle(6)[2:] == [0] * 4


def test_a_board_that_turns_ten_times_hotter_at_once_is_spread_within_five_rounds():
    season = Season(seed=1)
    season.settle(10)
    season.heat[HOT_BOARD] = 10
    season.play()
    assert max(season.spread()) > 2
    season.settle(5)
    assert max(season.spread()) <= 1.25


def test_a_new_node_takes_its_share_and_no_other_node_gains_a_partition():
    season = Season(seed=2)
    season.settle(15)
    season.add_node("new", "a")
    moves = [step.relocation for _ in range(12) for step in season.round() if step.relocation]
    entries = {node: sum(b.entries for b in r.bands) for node, r in season.reports().items()}
    assert entries["new"] > 0.5 * np.mean(list(entries.values()))
    assert [move.added for move in moves] == [("new",)] * (192 * 3 // 49)
    assert sum(p.replicas[0] == "new" for p in season.state.partitions.values()) == 192 // 49
