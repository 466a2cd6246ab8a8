"""Numbers and column names, as people type them and spreadsheets save them."""

from __future__ import annotations

import math
import re
import unicodedata

_MISSING = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def number(cell: str) -> float:
    """NaN for a missing value. A lone comma or point is the decimal sign."""
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
    if text in _MISSING:
        return math.nan
    grouped = _GROUPED.fullmatch(text)
    if grouped and (grouped[1] in " '" or grouped[2] or grouped[3]):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        raise ValueError("is not a number")
    return value


def doubtful_sign(cell: str) -> str | None:
    """The comma of `1,234` or the point of `1.234`, which may part either decimals or thousands."""
    found = _DOUBTFUL.fullmatch(cell.strip())
    return found[1] if found else None


def decimal_sign(cell: str) -> str | None:
    """The sign before the number's decimals, where the cell leaves no doubt of it."""
    found = None if doubtful_sign(cell) else re.fullmatch(r"\s*\d*([.,])\d+\s*", cell)
    return found[1] if found else None


def count(cell: str) -> float:
    """A whole number, in which a comma or point before three digits parts the thousands."""
    grouped = _GROUPED.fullmatch(cell.strip())
    value = number(cell.replace(grouped[1], "") if grouped else cell)
    if value < 0 or value % 1 > 0:
        raise ValueError("is not a whole number")
    return value


def score(cell: str) -> float:
    value = number(cell.strip().removesuffix("%"))
    if value < 0 or value > 100:
        raise ValueError("lies outside 0 to 100")
    return value


def defused(text: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{text}" if _FORMULA.match(text.lstrip(" \n")) else text


def name(cell: str) -> str:
    """A name as it was before `defused`, and without what pasting leaves in it unseen."""
    text = unicodedata.normalize("NFC", cell).translate(_UNSEEN).strip()
    if not text:
        raise ValueError("is empty; fill in every row, also under a merged cell")
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
