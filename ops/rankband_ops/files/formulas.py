"""Apostrophes that keep a spreadsheet from running a cell, and a reader from trimming it.

Both patterns look past apostrophes, so text that already looks guarded is guarded once more and
`unguard(guard(text))` is always the text.
"""

import re

# A spreadsheet that expects another separator starts a cell after a comma or a semicolon.
_CELL_START = r"(^|[,;])"
_FORMULA_AHEAD = r"""(?=['"\s]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
_BARE = re.compile(_CELL_START + _FORMULA_AHEAD)
_GUARDED = re.compile(_CELL_START + "'" + _FORMULA_AHEAD)


def guard(text: str) -> str:
    """The cell to write for this text.

    >>> guard("=1+1"), guard("ana "), guard("'t Hart")
    ("'=1+1", "'ana '", "'t Hart")
    """
    if _BARE.search(text):
        text = _BARE.sub(r"\1'", text)
    return f"'{text}'" if _is_padded(text) else text


def unguard(cell: str) -> str:
    if "'" not in cell:
        return cell
    if cell[0] == cell[-1] == "'" and _is_padded(cell):
        cell = cell[1:-1]
    return _GUARDED.sub(r"\1", cell)


def _is_padded(text: str) -> bool:
    core = text.strip("'")
    return core != core.strip()
