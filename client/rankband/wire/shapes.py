"""Reading JSON from outside by a type annotation, so that its receiver can trust its types."""

import dataclasses
import functools
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from rankband import limits
from rankband.checks import check_choice, check_whole
from rankband.errors import InvalidArgument, quoted

_HEX = re.compile(f"[0-9a-f]{{0,{2 * limits.KEY_BYTES}}}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NAMES = {str: "text", bool: "true or false", list: "a list", dict: "an object"}


def parse_request(text: str) -> Any:
    """Counts before it parses, as three bytes of JSON can take sixty of memory."""
    if len(text) > limits.DOCUMENT_BYTES or sum(map(text.count, ",[{")) > limits.DOCUMENT_VALUES:
        raise InvalidArgument(
            f"a request is at most {limits.DOCUMENT_BYTES:,} bytes of JSON, "
            f"with {limits.DOCUMENT_VALUES:,} values"
        )
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidArgument("the request is not JSON, or is nested too deeply") from None


def shaped(value: Any, kind: Any, what: str) -> Any:
    """The value as a `kind`, or `InvalidArgument`. It never quotes text, which may be a secret.

    An `int` has 64 bits and `bytes` are in hex. A dataclass is built from its fields. A TypedDict
    keeps the keys that it does not list. Any other kind is left for the receiver to check.
    """
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        others = [part for part in parts if part is not NoneType]
        return value if value is None or len(others) > 1 else shaped(value, others[0], what)
    if origin in (list, Sequence) or (origin is tuple and parts[-1] is ...):
        return [
            shaped(item, parts[0], f"an item of {what}") for item in _exactly(value, list, what)
        ]
    if origin is tuple:
        if len(_exactly(value, list, what)) != len(parts):
            raise InvalidArgument(f"{what} must have {len(parts)} items")
        return tuple(shaped(*pair, f"an item of {what}") for pair in zip(value, parts, strict=True))
    if origin in (dict, Mapping):
        return {
            shaped(key, str, f"a key of {what}"): shaped(item, parts[1], f"a value of {what}")
            for key, item in _exactly(value, dict, what).items()
        }
    if is_typeddict(kind):
        _require(kind.__required_keys__ - _exactly(value, dict, what).keys(), what)
        kinds = _kinds(kind)
        return {key: shaped(item, kinds.get(key), key) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**arguments_for(kind, value, what))
    if origin is Literal:
        check_choice(what, value, parts)
    return _scalar(value, kind, what)


def arguments_for(receiver: Callable[..., object], fields: object, what: str) -> dict[str, Any]:
    """An object's fields as the arguments of a function or a dataclass."""
    given, parameters = _exactly(fields, dict, what), _parameters(receiver)
    if unknown := sorted(given.keys() - parameters.keys()):
        raise InvalidArgument(
            f"this node knows no field {quoted(unknown[0])} in {what}; is it older than the client?"
        )
    _require({n for n, p in parameters.items() if p.default is p.empty} - given.keys(), what)
    return {name: shaped(item, parameters[name].annotation, name) for name, item in given.items()}


@functools.cache
def _kinds(typed_dict: type) -> dict[str, Any]:
    return get_type_hints(typed_dict)


def _parameters(receiver: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(receiver, eval_str=True).parameters


def _scalar(value: Any, kind: Any, what: str) -> Any:
    if kind is int:
        check_whole(what, value, -(2**63), 2**63 - 1)
    elif kind is bool:
        _exactly(value, bool, what)
    elif kind is str and _SURROGATE.search(_exactly(value, str, what)):
        raise InvalidArgument(f"{what} is not Unicode")
    elif kind is bytes:
        if len(_exactly(value, str, what)) % 2 or not _HEX.fullmatch(value):
            raise InvalidArgument(f"{what} must be up to {limits.KEY_BYTES:,} bytes in hex")
        return bytes.fromhex(value)
    return value


def _exactly(value: Any, kind: type, what: str) -> Any:
    if type(value) is not kind:
        raise InvalidArgument(f"{what} must be {_NAMES[kind]}")
    return value


def _require(missing: set[str], what: str) -> None:
    if missing:
        raise InvalidArgument(f"{what} lacks the field {min(missing)!r}")
