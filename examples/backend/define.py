"""Run once, with an admin's token. It prints the backend's token. See docs/guides/backend.md."""

import os

import rankband


def define(client: rankband.Client) -> str:
    client.create(
        "xp",
        keep="sum",
        windows=["weekly"],
        scopes=["country", "clan"],
        follow=["country", "clan"],
        rules={"negative": "reject score < 0", "unusual": "hold score > 10000"},
    )
    client.create("clans", teams=rankband.Teams(of="xp", by="clan"))
    # Profiles belong to no leaderboard, so a token that is limited to some could not set names.
    return client.cluster().create_token("backend", "submit").secret


if __name__ == "__main__":
    with rankband.connect(os.environ.get("RANKBAND_ADDRESS", "127.0.0.1:7400")) as admin:
        print(define(admin))
