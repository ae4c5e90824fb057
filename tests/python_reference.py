"""`make reference`: writes the Python reference from the client library's docstrings."""

import dataclasses
import inspect
import re
from pathlib import Path

import rankband
from rankband import aio
from rankband.model.definition import OPTIONS

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "python.md"
HANDLES = ("Client", "Leaderboard", "Board", "Cluster")
INTRODUCTION = """# The Python reference

This page lists all that `import rankband` gives. `make reference` writes it from the docstrings, so
change those and not this page. [The Python client](../start/python.md) is where to begin.

`rankband.aio` has the same classes for asyncio, whose calls are awaited. A call that has a
`timeout` takes it in seconds, and raises `Unavailable` once it has passed.
"""
_FIELD = re.compile(r"^((?:`\w+`(?:, )?)+): (.*(?:\n    .*)*)", re.MULTILINE)


def _text(documented):
    return (inspect.getdoc(documented) or "").strip()


def _type(annotation):
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\b(?:[a-z_]+\.)+(?=\w)", "", text).replace("AsyncIterator", "Iterator")
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", text).replace("'", '"').strip('"')


def _call(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = str(inspect.Signature([p for p in parameters if p.name != "self"]))
    returns = _type(signature.return_annotation)
    assert _text(function), f"{name} has no docstring"
    return f"### {name}\n\n`{name.rpartition('.')[2]}{shown} -> {returns}`\n\n{_text(function)}\n"


def _handle(name):
    kind = getattr(aio, name)
    yield f"## {name}\n\n{_text(kind)}\n"
    for member, value in vars(getattr(rankband, name)).items():
        if not member.startswith("_") and callable(value):
            yield _call(f"{name}.{member}", getattr(kind, member))


def meanings_of(kind):
    """What its own docstring says of each field."""
    found = _FIELD.findall(inspect.cleandoc(kind.__doc__))
    return {
        name: " ".join(text.split()) for names, text in found for name in re.findall(r"\w+", names)
    }


def _fields(kind):
    """The name, type and meaning of each that it does not inherit."""
    meanings = meanings_of(kind)
    types = (
        inspect.get_annotations(kind) if dataclasses.is_dataclass(kind) else {"next": "str | None"}
    )
    types = {name: each for name, each in types.items() if not name.startswith("_")}
    assert set(types) == set(meanings), f"{kind.__name__}: {set(types) ^ set(meanings)}"
    yield from ((name, each, meanings[name]) for name, each in types.items())
    for name, member in vars(kind).items():
        if isinstance(member, property):
            yield name, inspect.get_annotations(member.fget)["return"], _text(member)


def _result(kind):
    about = _FIELD.sub("", inspect.cleandoc(kind.__doc__)).strip()
    if (base := kind.__bases__[0].__name__) in rankband.__all__:
        about += f" It also has the fields of [{base}](#{base.lower()})."
    cells = (
        (f"`{name}`", f"`{_type(each)}`", text[0].upper() + text[1:])
        for name, each, text in _fields(kind)
    )
    rows = "".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |\n" for row in cells)
    return (
        f"### {kind.__name__}\n\n{about}\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n{rows}"
    )


def _definition():
    options = ", ".join(f"`{option}`" for option in OPTIONS)
    return (
        "### Definition\n\nA leaderboard's `name`, and its "
        f"[options](../start/python.md#options-of-a-leaderboard): {options}.\n"
    )


def reference():
    classes = [each for each in map(vars(rankband).get, rankband.__all__) if inspect.isclass(each)]
    errors = [each for each in classes if issubclass(each, Exception)]
    results = [each for each in classes if each not in errors and each.__name__ not in HANDLES]
    parts = [
        INTRODUCTION,
        "## Functions\n",
        _call("connect", aio.connect),
        _call("sign", rankband.sign),
    ]
    parts += [part for name in HANDLES for part in _handle(name)]
    parts.append("## Results and arguments\n")
    parts += [_definition() if each is rankband.Definition else _result(each) for each in results]
    rows = (f"| `{e.__name__}` | `{e.__bases__[0].__name__}` | {_text(e)} |\n" for e in errors)
    parts.append(
        "## Errors\n\n| Error | Derives from | Meaning |\n| --- | --- | --- |\n" + "".join(rows)
    )
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference())
