"""The names in a source become those of the players' profiles."""

from collections.abc import Container, Iterable
from contextlib import suppress

from rankband import aio
from rankband.errors import PermissionDenied, Rejected, Unauthenticated
from rankband_ops.transfer.table import Block


async def require_permission(client: aio.Client, player: str, timeout: float) -> None:
    """A token may submit and yet set no profile. To find out, one name is set to what it is."""
    try:
        profile = await client.profile(player, timeout=timeout)
        with suppress(Rejected):
            await client.set_names({player: profile.name if profile else None}, timeout=timeout)
    except Unauthenticated:
        raise
    except PermissionDenied as error:
        raise PermissionDenied(f"--name sets profiles: {error}. Nothing was imported") from None


async def set_names(
    client: aio.Client, blocks: Iterable[Block], refused: Container[int], timeout: float
) -> int:
    """Takes checked blocks whose last column has the names. Returns how many rows set one."""
    count = 0
    for block in blocks:
        rows = zip(block.numbers, block.columns[0], block.columns[-1], strict=True)
        named = [(player, name) for number, player, name in rows if name and number not in refused]
        await client.set_names(dict(named), timeout=timeout)
        count += len(named)
    return count
