"""The console in Chromium, against real nodes."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

import rankband
from rankband import Leagues, Submit, Teams
from rankband_ops.local.cluster import LocalCluster
from tests.ops.console.running import CHROMIUM, chromium, running_console

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def context(browser):
    """Its pages poll five times as often."""
    hurried = browser.new_context(viewport={"width": 1200, "height": 900})
    hurried.add_init_script("{const set = setTimeout; setTimeout = (f, ms) => set(f, ms / 5)}")
    return hurried


@pytest.fixture
def page(context):
    """A new tab. It may raise no error, break no policy, and ask only its own origin."""
    opened, trouble, origins = context.new_page(), [], set()
    opened.on("pageerror", trouble.append)
    opened.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    opened.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield opened
    opened.close()
    # Tests provoke refusals, and may stop their console while the page still polls it.
    assert [each for each in trouble if "Failed to load resource" not in str(each)] == []
    assert len(origins) == 1


@pytest.fixture
def visit(page, console, root_token):
    """Opens a route, signed in."""

    def go(token=root_token, **route):
        page.add_init_script(f"sessionStorage.setItem('token', {json.dumps(token)})")
        page.goto(console.link(**route))

    return go


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def players(page, title="Top"):
    return card(page, title).locator("td a")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, verb, reason=None):
    dialog = page.get_by_role("dialog")
    if reason:
        dialog.get_by_label("Reason").fill(reason)
    button(dialog, verb).click()
    expect(dialog).to_have_count(0)


def test_signing_in_and_out_and_being_revoked(page, console, admin, token_for, name):
    admin.create(name).submit("ana", 5)
    token = token_for("read")

    def sign_in(secret):
        page.get_by_label("Token").fill(secret)
        button(page, "Sign in").click()

    page.goto(console.link(name=name, player="ana"))
    sign_in("wrong")
    expect(page.locator(".sign-in")).to_contain_text("not valid")
    sign_in(token.secret)
    expect(players(page)).to_have_text(["ana"])
    expect(card(page, "History")).to_contain_text("has the role read, and this needs moderate")
    expect(button(page, "Ban")).to_have_count(0)
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert token.secret not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    sign_in(token.secret)
    expect(players(page)).to_have_text(["ana"])
    admin.cluster().revoke_token(token.name)
    expect(page.get_by_label("Token")).to_be_visible()
    expect(players(page)).to_have_count(0)


def test_the_top_of_any_board_is_live(page, visit, admin, name):
    arena = admin.create(name, windows=["all", "season"], scopes=["region"])
    visit(name=name)
    expect(card(page, "Top")).to_contain_text("No entries")
    arena.submit_many(
        Submit(f"p{n}", n, scope={"region": "eu" if n < 2 else "us"}) for n in range(12)
    )
    expect(players(page)).to_have_text([f"p{n}" for n in range(11, 1, -1)])
    page.get_by_role("link", name="Next").click()
    expect(players(page)).to_have_text(["p1", "p0"])
    players(page).first.click()
    expect(page.locator("dd")).to_have_text(["11 of 12", "1", "16.6"])
    expect(players(page, "Player")).to_have_text(["p3", "p2", "p1", "p0"])

    arena.end_season("1")
    arena.submit("late", 1)
    page.get_by_label("Window").select_option("season")
    expect(players(page)).to_have_text(["late"])
    expect(card(page, "Player")).to_contain_text("p1 has no entry here")
    page.get_by_label("Period").select_option("1")
    expect(players(page)).to_have_count(10)
    page.get_by_label("region").fill("eu")
    page.keyboard.press("Enter")
    expect(players(page)).to_have_text(["p1", "p0"])
    page.get_by_label("Player id").fill("half typed")
    admin.create(f"{name}-new")
    expect(page.get_by_label("Leaderboard")).to_contain_text(f"{name}-new")
    expect(page.get_by_label("Player id")).to_have_value("half typed")
    page.goto(page.url.replace(name, "absent"))
    expect(card(page, "Top")).to_contain_text("absent")


def test_text_stays_text_and_scores_stay_exact(page, visit, admin):
    markup = "<img src=x>\"'&amp;#a=+%20"
    arena = admin.create(markup, scopes=["<b>"], subscores=["high"], tiers={"<u>": "top 1"})
    rest = {"match_id": markup, "scope": {"<b>": markup}, "subscores": [2**53 + 1]}
    arena.submit(markup, 2**63 - 1, **rest)
    arena.submit("ana\u202e", -(2**53) - 1, **rest)
    admin.set_profile(markup, name="<u>Ana\u202e")
    visit(name=markup)
    expect(card(page, "Top").locator("td").nth(2)).to_have_text(r"<u>Ana\u{202e}")
    expect(players(page)).to_have_text([markup, r"ana\u{202e}"])
    expect(card(page, "Top").locator("td.number")).to_have_text(
        [
            "9,223,372,036,854,775,807 · 9,007,199,254,740,993",
            "-9,007,199,254,740,993 · 9,007,199,254,740,993",
        ]
    )
    expect(page.locator(".ends span").last).to_have_text("9,223,372,036,854,775,807")
    players(page).first.click()
    button(page, "Retract").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"775,807 in match {markup} by {markup}")
    confirm(page, "Retract", markup)
    expect(card(page, "History").locator("tbody tr").first).to_contain_text(f"root{markup}")
    assert page.locator("main :is(img, b, u)").count() == 0
    assert arena.board().rank(markup) is None


def test_retracting_and_banning_need_a_reason_and_a_confirmation(
    page, visit, admin, token_for, name
):
    arena, moderator = admin.create(name), token_for("moderate", name)
    arena.submit("ana", 10, match_id="fair")
    arena.submit("ana", 99, match_id="foul")
    visit(moderator.secret, name=name, player="ana")
    expect(card(page, "Scores and bands")).to_contain_text("Not allowed")
    button(page, "Ban").click()
    button(page.get_by_role("dialog"), "Ban").click()
    expect(page.locator("dialog input:invalid")).to_be_focused()
    confirm(page, "Cancel", "second thoughts")
    button(page.get_by_role("row").filter(has_text="foul"), "Retract").click()
    confirm(page, "Retract", "a glitch")
    expect(page.locator("dd").nth(1)).to_have_text("10")
    button(page, "Ban").click()
    confirm(page, "Ban", "again")
    expect(card(page, "Top")).to_contain_text("No entries")
    button(page, "Unban").click()
    confirm(page, "Unban", "appeal")
    expect(players(page)).to_have_text(["ana"])
    assert [(event.kind, event.by, event.reason) for event in arena.history("ana") if event.by] == [
        ("unban", moderator.name, "appeal"),
        ("ban", moderator.name, "again"),
        ("retract", moderator.name, "a glitch"),
    ]


def test_leagues_teams_and_times(page, visit, admin, name):
    race = admin.create(
        name,
        order="low",
        decimals=1,
        unit="seconds",
        subscores=["high"],
        subscore_decimals=[1],
        windows=["season"],
        scopes=["club"],
        leagues=Leagues(2, ["B", "A"], promote=1),
    )
    for player, time in (("ana", "1:23.4"), ("bo", "2:03:11")):
        race.submit(player, time, subscores=["0.5"], scope={"club": "wolves"})
    admin.create(f"{name}-clubs", teams=Teams(name, "club", "best")).catch_up()
    admin.set_profile("wolves", name="a player of the same id")
    visit(name=f"{name}-clubs", player="wolves")
    expect(card(page, "Top").locator("td")).to_contain_text(["1", "wolves", "1:23.4"])
    expect(card(page, "Top")).not_to_contain_text("same id")
    expect(card(page, "History")).to_have_count(0)
    card(page, "Members").get_by_role("link").click()
    expect(card(page, "Top").locator("td.number")).to_have_text(["1:23.4 · 0.5", "2:03:11.0 · 0.5"])
    expect(page.locator(".ends span")).to_have_text(["1:23.4", "2:03:11.0"])
    players(page).first.click()
    expect(card(page, "History")).to_contain_text("1:23.4 · 0.5")
    page.get_by_role("link", name="B-1").click()
    expect(card(page, "Top").locator("td .badge")).to_have_text(["up", "stay"])


def test_reviewing_held_scores(page, visit, admin, token_for, name):
    arena = admin.create(name, rules={"big": "hold score > 100"})
    for player in ("ana", "bo", "cy"):
        arena.submit(player, 500, match_id="m")
    admin.set_profile("cy", name="Cyrus")
    visit(token_for("moderate").secret, view="held", name=name)
    expect(card(page, "Held scores")).to_contain_text("cyCyrus")
    expect(card(page, "Held scores")).to_contain_text("big hold score > 100")
    # Each row moves up into the place of the last, and its buttons must go with it.
    for verb, left in (("Reject", ["bo", "cy"]), ("Approve", ["cy"])):
        button(page, verb).first.click()
        confirm(page, verb)
        expect(players(page, "Held scores")).to_have_text(left)
    button(page, "Approve").click()
    arena.reject("cy", "m")
    button(page.get_by_role("dialog"), "Approve").click()
    expect(page.locator("dialog .notice.bad")).to_contain_text("already rejected")
    confirm(page, "Cancel")
    expect(card(page, "Held scores")).to_contain_text("Nothing to review")
    assert [entry.player for entry in arena.board().top()] == ["bo"]


def test_a_phone_shows_rank_player_and_score_on_one_line(page, visit, admin, name):
    admin.create(name).submit("mighty-badger-15", 3098)
    page.set_viewport_size({"width": 390, "height": 800})
    visit(name=name)
    score = card(page, "Top").locator("td.number").bounding_box()
    assert score["x"] + score["width"] < 390
    assert players(page).bounding_box()["height"] < 25
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_an_outage_is_shown_and_ends_by_itself(page, visit, admin, guarded_node, name):
    admin.create(name).submit("ana", 5)
    visit(name=name)
    expect(players(page)).to_have_text(["ana"])
    guarded_node.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#outage")).to_contain_text("The cluster does not answer")
        expect(card(page, "Top").locator(".stale")).to_contain_text(re.compile("ana.*Out of date"))
    finally:
        guarded_node.process.send_signal(signal.SIGCONT)
    expect(page.locator("#outage")).to_be_empty()
    expect(card(page, "Top").locator(".stale")).to_have_count(0)


def test_rebalancing_a_cluster_and_seeing_a_node_fail(page):
    with (
        LocalCluster(2, partitions=2) as cluster,
        rankband.connect(cluster.addresses) as client,
        running_console(cluster.addresses[0]) as console,
    ):
        page.goto(console.url)
        expect(page.get_by_role("main")).to_contain_text("No leaderboards yet")
        client.cluster().settings(paused=True, most_entries=150)
        arena = client.create("arena")
        arena.submit_many(Submit(f"p{score}", score) for score in range(200))
        page.get_by_role("link", name="healthy").click()
        expect(card(page, "Bands")).to_contain_text("200")
        button(page, "Preview").click()
        expect(card(page, "Rebalance")).to_contain_text("it has 200 entries")
        button(page, "Run this round").click()
        assert len(arena.board().bands()) == 1
        confirm(page, "Run")
        expect(card(page, "Rebalance")).to_contain_text("Done")
        expect(card(page, "Coordinator's log")).to_contain_text(re.compile("finished step.*split"))

        page.get_by_role("link", name="Boards").click()
        bands = arena.board().bands()[::-1]
        assert len(bands) > 1
        expect(page.locator(".band code")).to_have_text([n for b in bands for n in b.nodes])
        expect(page.locator(".ends span")).to_have_text(
            [str(score) for band in bands for score in (band.worst_score, band.best_score)]
        )

        cluster.nodes[0].kill()  # The only one that the console was told of.
        page.get_by_role("link", name="Cluster").click()
        lost = card(page, "Nodes").get_by_role("row").filter(has_text=cluster.addresses[0])
        expect(lost).to_contain_text("down")
        expect(card(page, "Partitions")).to_contain_text(f"{cluster.addresses[0]} down")
        cluster.nodes[1].kill()
