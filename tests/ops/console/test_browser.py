"""The console's boards and moderation in Chromium, against real nodes."""

import contextlib
import re
import signal
from datetime import UTC, datetime

from playwright.sync_api import expect

import rankband
from rankband import Leagues, Submit, Teams
from rankband_ops.local.processes import NodeProcess
from rankband_ops.testing import Server
from tests.ops.cli.running import wait_until
from tests.ops.console.pages import button, card, confirm, needs_chromium, players
from tests.ops.console.running import running_console

pytestmark = needs_chromium

LINES = "cell => { const all = new Range(); all.selectNode(cell.firstChild); return all.getClientRects().length }"  # noqa: E501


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
    expect(page.locator("#caller")).to_have_text(f"{token.name} read")
    expect(card(page, "History")).to_contain_text("has the role read, and this needs moderate")
    expect(button(page, "Ban")).to_have_count(0)
    page.get_by_role("link", name="Cluster").click()
    expect(card(page, "Nodes")).to_contain_text("coordinator")
    expect(button(page, "Pause planner")).to_be_hidden()
    page.go_back()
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
    region = page.get_by_role("combobox", name="region")
    expect(region.locator("option")).to_have_text(["all", "eu", "us"])
    region.select_option("eu")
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
    expect(card(page, "Top").locator(".name")).to_have_text(r"<u>Ana\u{202e}")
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
    expect(card(page, "Scores and bands")).to_contain_text("1 entry")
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
    admin.set_profile("wolves", name="The Wolves")
    visit(name=f"{name}-clubs", player="wolves")
    expect(card(page, "Top").locator("td")).to_contain_text(["1", "wolvesThe Wolves", "1:23.4"])
    expect(card(page, "Team")).to_contain_text("1 of 1")
    expect(card(page, "History").get_by_role("button")).to_have_text(["Disqualify"])
    card(page, "Members").get_by_role("link").click()
    expect(card(page, "Top").locator("td.number")).to_have_text(["1:23.4 · 0.5", "2:03:11.0 · 0.5"])
    expect(page.locator(".ends span")).to_have_text(["1:23.4", "2:03:11.0"])
    players(page).first.click()
    expect(card(page, "History")).to_contain_text("1:23.4 · 0.5")
    page.get_by_role("link", name="B-1").click()
    expect(card(page, "Top").locator("td .badge")).to_have_text(["up", "stay"])
    page.get_by_role("combobox", name="club").select_option("wolves")  # No scope has both keys.
    expect(page.get_by_role("combobox", name="league")).to_have_value("")
    expect(page.locator(".notice.bad")).to_have_count(0)


def test_without_a_board_for_everyone_it_asks_for_a_scope(page, visit, admin, name):
    laps = admin.create(name, scopes=["track"], everyone=False)
    laps.submit_many(Submit("ana", 5, scope={"track": f"t-{n}"}) for n in range(12))
    visit(name=name)
    expect(card(page, "Top")).to_contain_text("Give a value for track")
    tracks = page.get_by_role("combobox", name="track")
    expect(tracks.locator("option")).to_have_text(["all", *(f"t-{n}" for n in range(12))])
    tracks.select_option("t-2")
    expect(players(page)).to_have_text(["ana"])


def test_a_winner_without_history_is_disqualified_and_not_only_banned(page, visit, admin, name):
    cup = admin.create(name, windows=["season"], grace="0s", history="1s")
    cup.submit_many([Submit("eve", 999), Submit("ana", 5)])
    visit(name=name, window="season", player="eve")
    expect(page).to_have_url(re.compile("period=1"))
    page.get_by_label("Period").select_option("1")  # The page now stays with it.
    cup.end_season(1)
    wait_until(lambda: cup.board(period=1).period().archived)
    expect(card(page, "Top")).to_contain_text("final")
    expect(card(page, "History")).to_contain_text("No history")
    expect(page.locator("[data-for*='\"stays\":true']").first).to_be_visible()
    expect(card(page, "History")).not_to_contain_text("No recent score")
    button(page, "Ban").click()
    expect(page.get_by_role("dialog")).to_contain_text("This will not change the board in view.")
    button(page.get_by_role("dialog"), "Disqualify").click()
    page.get_by_label("Reason").last.fill("aim bot")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(players(page)).to_have_text(["ana"])
    expect(card(page, "History").locator(".lead")).to_contain_text("disqualified in season 1")
    expect(card(page, "History").get_by_role("button")).to_have_text(["Ban", "Reinstate"])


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


def test_a_pasted_id_is_not_banned_without_a_warning(page, visit, admin, name):
    arena = admin.create(name)
    arena.submit_many(Submit("p21", score) for score in range(30))
    visit(name=name, player="p21 ")
    button(page, "Ban").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(
        r"No recent score of p21\u{20} is known on this leaderboard. Did you mean p21?"
    )
    dialog.get_by_role("link", name="p21").click()
    expect(card(page, "History").locator("tbody tr")).to_have_count(25)
    button(page, "Ban").click()
    expect(dialog).not_to_contain_text("No recent score")
    confirm(page, "Ban", "a bot")
    page.get_by_role("link", name="Older").click()  # The ban itself is on the first page.
    expect(card(page, "History").locator("tbody tr")).to_have_count(6)
    expect(card(page, "History").locator(".lead")).to_contain_text("banned")
    assert arena.board().count() == 0


def test_a_score_of_a_final_period_is_taken_off_by_disqualifying(page, visit, admin, name):
    cup = admin.create(name, windows=["season"], grace="0s")
    cup.submit_many([Submit("eve", 999, match_id="foul"), Submit("ana", 5)])
    cup.end_season(1)
    wait_until(lambda: cup.board(period=1).period().archived)
    visit(name=name, period="1", player="eve")
    expect(card(page, "Scores and bands")).to_contain_text("Archive 2 entries")
    button(page, "Retract").click()
    expect(page.get_by_role("dialog")).to_contain_text("This will change no board.")
    page.get_by_role("dialog").get_by_label("Reason").fill("aim bot")
    button(page.get_by_role("dialog"), "Retract").click()
    expect(page.locator("#toast")).to_contain_text("It still counts in season 1.")
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Disqualify").click()
    confirm(page, "Disqualify", "aim bot")
    expect(players(page)).to_have_text(["ana"])
    button(page, "Reinstate").click()
    confirm(page, "Reinstate", "appeal")
    expect(players(page)).to_have_text(["eve", "ana"])


def test_older_held_scores_are_shown_once_the_last_page_is_decided(page, visit, admin, name):
    arena = admin.create(name, windows=["season"], rules={"big": "hold score > 100"})
    arena.submit("last", 70)
    arena.submit_many(Submit(f"p{n}", 500, match_id="m") for n in range(25))
    arena.submit("last", 900)
    admin.create(f"{name}-quiet")
    visit(view="held", name=f"{name}-quiet")
    page.get_by_role("link", name=f"{name} (26)").click()
    expect(card(page, "Held scores")).to_contain_text("26 scores are waiting; this page shows 25")
    page.get_by_role("link", name="Newer").click()
    expect(players(page, "Held scores")).to_have_text(["last"])
    expect(page.locator('td[data-title="Previous best"]')).to_have_text("70")
    expect(page.locator('td[data-title="Period"]')).to_have_text("season 1")
    button(page, "Reject").click()
    confirm(page, "Reject")
    expect(card(page, "Held scores")).to_contain_text("25 scores are waiting")
    expect(players(page, "Held scores")).to_have_count(25)


def test_cancel_stops_a_decision_that_is_being_tried_again(page, tmp_path):
    with (
        NodeProcess(tmp_path / "data").wait_ready() as node,
        rankband.connect(node.address) as client,
        running_console(node.address) as console,
    ):
        client.create("arena").submit("ana", 5)
        page.goto(console.link(name="arena", player="ana"))
        button(page, "Ban").click()
        node.kill()
        page.get_by_label("Reason").fill("in haste")
        with page.expect_request("**/api/ban"):
            button(page.get_by_role("dialog"), "Ban").click()
        confirm(page, "Cancel")
        expect(page.locator("#toast")).to_contain_text("Stopped trying")
        with NodeProcess(tmp_path / "data", listen=node.address).wait_ready():
            for score in range(6, 12):  # A retry would come within these polls.
                client.leaderboard("arena").submit("ana", score)
                expect(card(page, "Top").locator("td.number")).to_have_text(str(score))


def test_getting_around_keeps_the_user_s_place(page, visit, admin, name):
    admin.create(name).submit_many(Submit(f"p{n}", -n) for n in range(1, 601))
    page.set_viewport_size({"width": 1200, "height": 500})
    visit(name=name)
    page.get_by_label("Go to rank").fill("500")
    page.keyboard.press("Enter")
    expect(players(page).first).to_have_text("p500")
    page.get_by_label("Page size").select_option("25")
    expect(players(page)).to_have_count(25)
    page.get_by_label("Player id").fill("half typed")
    following = page.get_by_role("link", name="Next")
    following.focus()
    scrolled = page.evaluate("scrollY")
    for first in ("p525", "p550"):
        page.keyboard.press("Enter")
        expect(players(page).first).to_have_text(first)
    assert page.evaluate("scrollY") == scrolled > 0
    expect(following).to_be_focused()
    expect(page.get_by_label("Player id")).to_have_value("half typed")
    players(page).last.click()
    expect(card(page, "Player").locator("h3")).to_be_in_viewport()


def test_the_open_page_rolls_over_and_a_copied_link_does_not(page, context):
    with (
        Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server,
        running_console(server.address) as console,
    ):
        daily = server.client.create("daily", windows=["daily"])
        daily.submit("monday", 5)
        page.goto(console.url)
        expect(page).to_have_url(re.compile("period=2030-01-07"))
        copied = page.url
        server.advance("1d")
        daily.submit("tuesday", 5)
        expect(players(page)).to_have_text(["tuesday"])
        expect(page).to_have_url(re.compile("period=2030-01-08"))
        with contextlib.closing(context.new_page()) as other:
            other.goto(copied)
            expect(players(other)).to_have_text(["monday"])
            expect(card(other, "Scores and bands")).to_contain_text("Archive 1 entry")


def test_emoji_stay_whole_and_one_extreme_score_leaves_the_chart_its_shape(
    page, visit, admin, name
):
    ids = ["👩\u200d🚀", "🏳\ufe0f\u200d🌈", "山田\u3000太郎"]
    arena = admin.create(name)
    arena.submit_many(Submit(f"p{n}", n) for n in range(200))
    arena.submit_many(map(Submit, ids, (10**15, 202, 201)))
    visit(name=name)
    expect(players(page)).to_have_count(10)
    assert players(page).all_text_contents()[:3] == ids
    expect(page.locator(".ends span")).to_have_text(["0", "202"])
    expect(page.locator(".bars .filled")).to_have_count(16)
    expect(page.locator("p.far")).to_have_text("1 far above, up to 1,000,000,000,000,000")


def test_on_a_phone_scores_and_buttons_stay_in_view(page, visit, admin, name):
    arena = admin.create(name, windows=["all", "daily"], rules={"big": "hold score > 9000"})
    for score in (3098, 9999):
        arena.submit(
            "mighty-badger-with-a-long-name-15", score, match_id=f"a-long-match-id-{score}"
        )
    admin.set_profile("mighty-badger-with-a-long-name-15", name="DragonSlayer9")
    page.set_viewport_size({"width": 390, "height": 800})
    for route in ({"player": "mighty-badger-with-a-long-name-15"}, {"view": "held"}):
        visit(name=name, **route)
        expect(button(page, "Reject")).to_be_visible()
        expect(page.locator(".loading, .waiting")).to_have_count(0)
        boxes = [each.bounding_box() for each in page.locator("td.number, td button").all()]
        assert max(box["x"] + box["width"] for box in boxes if box) < 390
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("td.number").first.evaluate(LINES) == 1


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
