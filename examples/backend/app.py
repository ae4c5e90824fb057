"""A game's web backend, which keeps no state of its own. docs/guides/backend.md explains it."""

import os
import re

from flask import Flask, abort, render_template, request
from werkzeug.exceptions import HTTPException

import rankband

# The other errors, such as a revoked token, are this backend's fault and so are status 500.
STATUSES = {
    rankband.InvalidArgument: 400,
    rankband.NotFound: 404,
    rankband.Conflict: 409,
    rankband.Rejected: 422,
}

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 4096

# The token comes from RANKBAND_TOKEN or RANKBAND_TOKEN_FILE. The client works across a fork.
client = rankband.connect(os.environ.get("RANKBAND_ADDRESS", "127.0.0.1:7400"))
xp, clans = client.leaderboard("xp"), client.leaderboard("clans")


@app.put("/players/<player>/matches/<match_id>")
def submit_match(player, match_id):
    receipt = xp.submit(player, field("points"), match_id=match_id)
    return {"status": receipt.status, "cut": receipt.cut}, 202 if receipt.status == "held" else 200


@app.put("/players/<player>/name")
def set_name(player):
    client.set_names({player: field("name")})
    return own_cut()


@app.put("/players/<player>/country")
def change_country(player):
    country = field("country")
    if not (country is None or (isinstance(country, str) and re.fullmatch("[A-Z]{2}", country))):
        abort(400, "country must be a code such as FR, or null")
    xp.move(player, scope={"country": country})
    return own_cut()


@app.put("/players/<player>/clan")
def join_clan(player):
    xp.move(player, scope={"clan": field("clan")})
    clans.catch_up(timeout=10)  # Teams trail their members, and the next screen is the clans'.
    return own_cut()


@app.get("/players/<player>/screen")
def screen(player):
    query = request.args
    scope = {key: query[key] for key in ("country", "clan") if key in query}
    board = xp.board(scope=scope, period=query.get("week"))
    options = {"with_profile": True, "min_cut": query.get("cut")}
    neighbours = board.around(player, 2, **options)  # The player is among them.
    return {
        "top": [row(entry) for entry in board.top(10, **options)],
        "me": next((row(entry) for entry in neighbours if entry.player == player), None),
        "neighbours": [row(entry) for entry in neighbours],
        "friends": [row(e) for e in board.friends([player, *query.getlist("friend")], **options)],
    }


@app.get("/players/<player>/screen.html")
def screen_page(player):
    return render_template("screen.html", **screen(player))


@app.get("/clans")
def top_clans():
    # Without profiles, or a clan would show the name of the player who has the same id.
    board = clans.board(period=request.args.get("week"))
    return {"top": [row(entry) for entry in board.top(10, min_cut=request.args.get("cut"))]}


def field(name):
    """A value from the request's JSON. rankband checks its type and its size."""
    body = request.get_json()
    if not (isinstance(body, dict) and name in body):
        abort(400, f"the body must be a JSON object with {name!r}")
    return body[name]


def own_cut():
    """For a write that has no receipt: any read by the same client has a cut that includes it."""
    return {"cut": xp.board().top(0).cut}


def row(entry):
    name = (entry.profile and entry.profile.name) or entry.player
    # The score is text, because JavaScript rounds numbers past 2^53.
    return {"rank": entry.rank, "id": entry.player, "name": name, "score": str(entry.score)}


@app.errorhandler(rankband.Error)
def rankband_error(error):
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return {"error": str(error)}, status
    app.logger.error("%r: %s", request.path, error)  # It may name nodes, so users do not see it.
    if isinstance(error, rankband.Unavailable):
        return {"error": "the leaderboard is unavailable"}, 503, {"Retry-After": "1"}
    return {"error": "the backend cannot use the leaderboard"}, 500


@app.errorhandler(HTTPException)
def http_error(error):
    return {"error": error.description}, error.code
