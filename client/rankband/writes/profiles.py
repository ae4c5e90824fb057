"""Setting players' profiles."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from rankband import limits
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import SEPARATOR, checked_data, encode_text
from rankband.results import Profile
from rankband.transport.router import Router, check_timeout
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import WriteProfilesRequest


class _Row(NamedTuple):
    player: bytes
    name: bytes
    data: bytes


async def write_profiles(
    router: Router, profiles: Mapping[str, Profile | None], timeout: float, *, with_data: bool
) -> None:
    """All are checked before any is set. Without `with_data`, only the names change."""
    check_timeout(timeout)
    rows = [
        _row(player, Profile() if profile is None else profile)
        for player, profile in profiles.items()
    ]
    for start in range(0, len(rows), limits.SUBMIT_ROWS):
        batch = rows[start : start + limits.SUBMIT_ROWS]
        await router.retrying(timeout, partial(_send, router, batch, with_data))


def _row(player: str, profile: Profile) -> _Row:
    if not isinstance(profile, Profile):
        raise InvalidArgument(f"a profile must be a rankband.Profile, not {quoted(profile)}")
    return _Row(
        encode_text(player, "a player id"),
        b"" if profile.name is None else encode_text(profile.name, "a profile's name"),
        b"" if profile.data is None else checked_data(profile.data),
    )


async def _send(router: Router, rows: list[_Row], with_data: bool) -> None:
    calls = []
    for number, places in (await router.map()).by_partition([row.player for row in rows]).items():
        players, names, data = zip(*(rows[place] for place in places), strict=True)
        request = WriteProfilesRequest(
            partition=number,
            players=SEPARATOR.join(players),
            names=SEPARATOR.join(names),
            data=data if with_data else (),
        )
        calls.append(router.call_partition(number, methods.WRITE_PROFILES, request))
    unwrap(await settle(calls))
