"""One leaderboard's entries as commands print them: with names, and scores in its unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rankband_ops.cli import output

if TYPE_CHECKING:
    from rankband import Client, Definition, Entry, Page, Profile, Standing
    from rankband.model.scores import Score

INEXACT = "a band is behind, so these ranks may not be exact"
# A board can be read while a partition is down, and that partition's profiles cannot.
PROFILE_SECONDS = 3.0


@dataclass(frozen=True)
class Display:
    client: "Client"
    definition: "Definition"
    as_json: bool

    def score(self, score: "Score | None") -> str | None:
        """For people."""
        return None if score is None else output.score_text(score, self.definition.unit)

    def _profiles(self, players: Sequence[str]) -> "list[Profile | None]":
        from rankband import Unavailable

        try:
            if players and not self.definition.teams:
                return self.client.profiles(players, timeout=PROFILE_SECONDS)
        except Unavailable as error:
            output.complain(f"profiles are left out: {error}")
        return [None] * len(players)

    def add_profiles(self, entries: Sequence["Entry"]) -> None:
        profiles = self._profiles([entry.player for entry in entries])
        for entry, profile in zip(entries, profiles, strict=True):
            entry.profile = profile

    def named(self, rows: output.Rows) -> output.Rows:
        """With a column of names after that of players, if any player has one."""
        profiles = self._profiles([str(row["player"]) for row in rows])
        names = [profile.name if profile else None for profile in profiles]
        if not any(names):
            return rows
        keys = list(rows[0])
        keys.insert(keys.index("player") + 1, "name")
        return [
            {key: row.get(key, name) for key in keys} for row, name in zip(rows, names, strict=True)
        ]

    def rows(self, entries: Sequence["Entry"]) -> output.Rows:
        """For a table, without the columns that no entry fills."""
        rows = [
            output.entry_json(entry)
            | {"score": self.score(entry.score), "at": entry.at}
            | {"tier": entry.tier, "zone": entry.zone}
            for entry in entries
        ]
        return output.without_empty_columns(rows)

    def print_entries(self, entries: Sequence["Entry"], answer: "Page | Standing") -> None:
        from rankband.errors import counted

        if self.as_json:
            self.add_profiles(entries)
            output.print_json([output.ranked_json(entry, answer) for entry in entries])
            return
        output.print_table(self.named(self.rows(entries)), numbers={"rank", "score"})
        print(f"{counted(answer.total, 'entry', 'entries')} on the board")
        if not answer.exact and not getattr(answer, "rank_error", 0):
            output.complain(INEXACT)
