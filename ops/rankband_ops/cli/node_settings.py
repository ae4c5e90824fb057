"""The settings of `rankband serve`: from the environment, from a file, and its secrets.

The first two only supply defaults for the flags. So a flag wins, and a new flag is a setting too.
"""

import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rankband.transport import Credentials, KeyPair
    from rankband_coordinator.metadata.etcd_login import EtcdUser

# Not plain RANKBAND_, or a client's RANKBAND_INSECURE would open up a node in the same shell.
PREFIX = "RANKBAND_SERVE_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

_Flags = Mapping[str, Any]  # Typer's parameters, by name.


def load_defaults(context: typer.Context, file: Path | None) -> None:
    """The callback of `--config`, which runs before the other flags are read."""
    parameters: list[Any] = context.command.params
    flags = {p.name: p for p in parameters if not (p.hidden or p.is_eager)}
    from_file = _from_file(context, flags, file) if file else {}
    context.default_map = from_file | _from_environment(context, flags)


def _from_file(context: typer.Context, flags: _Flags, file: Path) -> dict[str, object]:
    values = {}
    for key, value in _read(file).items():
        if key not in flags:
            raise _refusal(f"{file}: {_unknown(key, flags)}")
        values[key] = _checked(context, flags[key], value, f"{file}: {key}")
    return values


def _from_environment(context: typer.Context, flags: _Flags) -> dict[str, object]:
    variables = {PREFIX + name.upper(): flag for name, flag in flags.items()}
    values = {}
    for name, text in os.environ.items():
        if not name.startswith(PREFIX) or name == CONFIG_VARIABLE or not text:
            continue
        if not (flag := variables.get(name)):
            raise _refusal(_unknown(name, [*variables, CONFIG_VARIABLE]))
        value: object = text.split(",") if flag.multiple else text
        if flag.is_flag:
            value = {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
        values[flag.name] = _checked(context, flag, value, name)
    return values


def _read(file: Path) -> dict[str, object]:
    import tomllib

    from rankband.limits import SETTINGS_BYTES

    with file.open("rb") as opened:
        content = opened.read(SETTINGS_BYTES + 1)
    if len(content) > SETTINGS_BYTES:
        raise _refusal(f"{file}: a file of settings has at most {SETTINGS_BYTES:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _refusal(f"{file} is not TOML: {error}") from None


def _checked(context: typer.Context, flag: Any, value: object, where: str) -> object:
    if flag.is_flag:
        fits, expected = isinstance(value, bool), "true or false"
    elif flag.multiple:
        fits = isinstance(value, list) and all(map(_is_text, value))
        expected = 'a list of printable strings, such as ["a", "b"]'
    else:
        fits, expected = _is_text(value), "a printable string, in quotes"
    if not fits:
        raise _refusal(f"{where} must be {expected}")
    try:
        flag.process_value(context, value)
    except typer.BadParameter as error:
        raise _refusal(f"{where}: {error.message}") from None
    return value


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def _unknown(name: str, known: Collection[str]) -> str:
    from rankband.errors import quoted

    # Without the prefix, which would make any two variables look alike.
    stems = {each.removeprefix(PREFIX).lower(): each for each in known}
    close = get_close_matches(name.removeprefix(PREFIX).lower(), stems, 1)
    hint = f"did you mean {stems[close[0]]}?" if close else "see `rankband serve --help`"
    return f"{quoted(name)} is not a setting; {hint}"


def _refusal(cause: str) -> Exception:
    from rankband.errors import InvalidArgument

    return InvalidArgument(cause)


def key_pair(certificate: Path | None, key: Path | None, flag: str) -> "KeyPair | None":
    if bool(certificate) != bool(key):
        raise typer.BadParameter(f"{flag}-cert and {flag}-key go together")
    if not (certificate and key):
        return None
    from rankband_node.auth.certificate import read_key_pair

    return read_key_pair(certificate, key)


def etcd_credentials(ca: Path | None, certificate: Path | None, key: Path | None) -> "Credentials":
    from rankband.transport import Credentials, read_ca

    if (own := key_pair(certificate, key, "--etcd")) and not ca:
        raise typer.BadParameter("--etcd-cert needs --etcd-ca")
    return Credentials(bool(ca), read_ca(ca) if ca else None, own)


def etcd_login(user: str | None, password_file: Path | None) -> "EtcdUser | None":
    from rankband.transport import read_secret
    from rankband_coordinator.metadata.etcd_login import EtcdUser

    if bool(user) != bool(password_file):
        raise typer.BadParameter("--etcd-user and --etcd-password-file go together")
    if not (user and password_file):
        return None
    return EtcdUser(user, read_secret(password_file, "etcd's password"))
