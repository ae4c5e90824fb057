"""An operator's work in the console, in Chromium against real nodes."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

import rankband
from rankband import Submit
from rankband_ops.local.cluster import LocalCluster
from tests.ops.cli.running import Command, wait_until
from tests.ops.console.pages import button, card, confirm, needs_chromium, players
from tests.ops.console.running import running_console

pytestmark = needs_chromium


def row_of(page, address):
    return card(page, "Nodes").get_by_role("row").filter(has_text=address)


def test_submits_that_improve_nothing_are_charted_by_leaderboard_and_token(
    page, visit, admin, name
):
    arena = admin.create(name)
    arena.submit_many(Submit("ana", 5) for _ in range(1_000))
    visit(view="load")
    card(page, "Load").get_by_role("link", name=name, exact=True).click()
    expect(page.locator("[data-key=name]")).to_have_value(name)
    expect(page.get_by_label("Submits a second")).to_contain_text("highest 200")
    expect(page.get_by_label("Reads a second")).to_contain_text("highest 0")
    page.locator("[data-key=by]").select_option("token")
    expect(card(page, "Load").locator("tbody tr")).to_contain_text(["root"])


def test_rebalancing_draining_and_removing_are_done_and_logged(page):
    with (
        LocalCluster(3, partitions=2, replicas=2) as cluster,
        rankband.connect(cluster.addresses) as client,
        running_console(cluster.addresses[0]) as console,
    ):
        page.goto(console.url)
        expect(page.get_by_role("main")).to_contain_text("No leaderboards yet")
        page.get_by_role("link", name="healthy").click()
        button(page, "Pause planner").click()
        confirm(page, "Pause planner")
        expect(card(page, "Nodes")).to_contain_text("planner paused")
        client.cluster().settings(most_entries=150)
        arena = client.create("arena")
        arena.submit_many(Submit(f"p{score}", score) for score in range(200))
        expect(card(page, "Bands")).to_contain_text("200")

        def run_a_round():
            button(page, "Preview").click()
            expect(card(page, "Rebalance")).to_contain_text("200 entries (0.0 MiB) of 'arena'")
            button(page, "Run this round").click()
            confirm(page, "Run")

        run_a_round()
        for tab in ("Boards", "Cluster"):
            page.get_by_role("link", name=tab).click()
        expect(card(page, "Rebalance")).to_contain_text("Done")
        expect(card(page, "Log")).to_contain_text(re.compile("finished step.*split"))
        page.get_by_role("link", name="Boards").click()
        bands = arena.board().bands()[::-1]
        assert len(bands) > 1
        expect(page.locator(".band code")).to_have_text([n for b in bands for n in b.nodes])

        page.get_by_role("link", name="Cluster").click()
        row = row_of(page, last := cluster.addresses[2])
        for verb, state in ("Drain", "drained"), ("Undrain", "up"), ("Drain", "drained"):
            button(row, verb).click()
            confirm(page, verb)
            expect(row.locator(".badge").first).to_have_text(state)
        button(row, "Remove").click()
        confirm(page, "Remove")
        expect(row).to_have_count(0)
        expect(card(page, "Log")).to_contain_text(re.compile(f"drains .*{last} \\(by anonymous\\)"))
        assert (cluster.nodes[2].process.wait(), arena.board().count()) == (0, 200)


def test_a_failover_an_outage_and_cancelling_what_it_holds_up(page, context):
    with (
        LocalCluster(3, partitions=3) as cluster,
        rankband.connect(cluster.addresses) as client,
        running_console(dead := cluster.addresses[0]) as console,
    ):
        arena = client.create("arena")
        arena.submit("ana", 5)
        page.goto(console.url)
        expect(players(page)).to_have_text(["ana"])
        cluster.nodes[0].kill()
        arena.submit("bo", 9)
        expect(players(page)).to_have_text(["bo", "ana"])
        expect(page.locator(".band code.bad")).to_have_text(f"{dead} down")
        assert console.call("top", "a-new-visitor", name="arena")[0] == 200

        page.get_by_role("link", name="at risk").click()
        expect(page.locator(".summary.warn")).to_contain_text("are being served")
        expect(row_of(page, dead)).to_contain_text("down")
        printed = Command(RANKBAND_ADDRESS=cluster.addresses[1]).run("cluster", "status").stdout
        advice = page.locator(".notice").filter(has_text=f"{dead} is down").locator("dd")
        assert [text in printed for text in advice.all_text_contents()] == [True] * 3

        cluster.nodes[1].kill()
        expect(page.locator(".summary.bad")).to_contain_text("Submits are being refused")
        expect(page.locator("#health")).to_have_text("outage")
        now = datetime.now(UTC)
        span = [f"--since={(now - timedelta(hours=1)).isoformat()}", f"--until={now.isoformat()}"]
        with Command(RANKBAND_ADDRESS=cluster.addresses[2]).started("rollback", "arena", *span):
            button(page, "Cancel rollback").click()
            confirm(page, "Cancel rollback")
            expect(card(page, "Rollbacks")).to_contain_text("undoing")
        expect(card(page, "Log")).to_contain_text(re.compile(r"cancel rollback \w+ \(by anonymous"))
        cluster.nodes[2].kill()


def test_a_running_step_can_be_cancelled(page):
    with (
        LocalCluster(2, partitions=1) as cluster,
        rankband.connect(cluster.addresses) as client,
        running_console(cluster.addresses[0]) as console,
    ):
        client.create("arena").submit("ana", 5)
        page.goto(console.link(view="cluster"))
        splitting = ("bands", "split", "arena", "--at-score=3")
        with Command(RANKBAND_ADDRESS=cluster.addresses[0]).started(*splitting) as process:
            wait_until(lambda: client.cluster().status()["steps"])
            cluster.nodes[1].kill()  # The step now waits for this node.
            expect(card(page, "Running steps")).to_contain_text("of 'arena'")
            button(page, "Cancel step").click()
            confirm(page, "Cancel step")
            expect(card(page, "Log")).to_contain_text("cancelled step")
            # If the dead node had the call, it is sent again, and refused for lack of nodes.
            assert re.search("was cancelled|needs 2 replicas", process.communicate()[1])
        cluster.nodes[0].kill()
