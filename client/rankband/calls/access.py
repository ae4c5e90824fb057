"""Creating, listing and revoking access tokens."""

from collections.abc import Sequence
from dataclasses import replace

from rankband.access import NewToken, Role, TokenInfo, digest_of, new_secret
from rankband.calls.operating import ask
from rankband.calls.router import Router
from rankband.errors import InvalidArgument, NotFound, quoted
from rankband.text import encode_text
from rankband.wire import methods


async def create_token(
    router: Router, name: str, role: Role, leaderboards: Sequence[str] | None, timeout: float
) -> NewToken:
    """The secret is made here. So only its hash travels, and a retry makes no second token."""
    if leaderboards is not None and not (isinstance(leaderboards, list | tuple) and leaderboards):
        raise InvalidArgument("leaderboards must be a list of one or more names, or None for all")
    for text in (name, role, *(leaderboards or ())):
        encode_text(text, "a name or role")
    secret = new_secret()
    wanted = {"name": name, "role": role, "leaderboards": leaderboards or []}
    made = await ask(router, timeout, methods.CREATE_TOKEN, **wanted, digest=digest_of(secret))
    return replace(NewToken.from_json(made), secret=secret)


async def list_tokens(router: Router, timeout: float) -> list[TokenInfo]:
    return list(map(TokenInfo.from_json, await ask(router, timeout, methods.LIST_TOKENS)))


async def revoke_token(router: Router, name: str, timeout: float) -> None:
    encode_text(name, "a token's name")
    doomed = 0

    async def attempt() -> None:
        # Naming the id keeps a retry from failing, or from revoking a new token of the same name.
        nonlocal doomed
        if not doomed:
            ids = {each["name"]: each["id"] for each in await router.ask(methods.LIST_TOKENS, {})}
            if name not in ids:
                # Not the name itself, in case a secret was given in its place.
                shown = "that" if name.startswith("rb_") else quoted(name)
                raise NotFound(f"there is no token named {shown}")
            doomed = ids[name]
        await router.ask(methods.REVOKE_TOKEN, {"id": doomed})

    await router.retrying(timeout, attempt)
