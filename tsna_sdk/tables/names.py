"""What column names mean, however they are spelled."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tsna_sdk.tables.tools import BOOKKEEPING

_DIGIT = re.compile(r"\d")
_NUMBER_BOUNDARY = re.compile(r"(?<=\d)[\W_]+(?=\d)")
_ID_WORDS = {"id", "ids", "hhid", "caseid", "uid", "pid", "identifier", "identifiant", "n°", "nº"}
_MEMBER_WORDS = {"member", "person", "respondent", "child", "pupil", "student", "patient", "household", "hh", "farmer"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code", "name"}
_ID_NAMES = {"subject", "participant", "externalreference", "recordid", "subjectid", "participantid", "usubjid"}


def text_of(cell: Any) -> str:
    """A cell as text; a spreadsheet's `101.0` is the id `101`."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else str(cell).removesuffix(".0")


def simple(name: Any) -> str:
    """A name without its case, accents, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text_of(name)).casefold()))


def normalize_name(name: Any) -> str:
    """Return `simple(name)`, but with a boundary between numbers, so that `Q1_1` differs from `Q11`."""
    return "_".join(map(simple, _NUMBER_BOUNDARY.split(text_of(name))))


def has_digit(text: str) -> bool:
    return _DIGIT.search(text) is not None


def is_bookkeeping(name: str) -> bool:
    """Whether the column has no name, or the survey tool and not the researcher made it."""
    return name.startswith("_") or not simple(name) or simple(name) in BOOKKEEPING


def words_of(name: str) -> list[str]:
    """The words of `plot_id`, `Plot ID` or `plotId`, in lower case."""
    return re.findall(r"[^\W_]+°?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_an_id(name: str) -> bool:
    return not is_bookkeeping(name) and (simple(name) in _ID_NAMES or not _ID_WORDS.isdisjoint(words_of(name)))


def strip_group_prefix(heading: str) -> str:
    """Return a question's name without the group that ODK and Kobo put before it, or R and pandas with a dot."""
    # R also writes a dot for a space, so the last word of `price.per.kg` is no question's name.
    has_dotted_group = not re.search(r"\s|\.\d*$|(?i:\bper\.)", heading)
    return re.split("[-/:.]" if has_dotted_group else "[-/:]", heading)[-1]


def could_name_members(heading: str) -> bool:
    spellings = (set(words_of(name)) for name in (heading, strip_group_prefix(heading)))
    return names_an_id(heading) or any(
        words & _MEMBER_WORDS and words <= _MEMBER_WORDS | _NUMBER_WORDS for words in spellings
    )


def matching(columns: Sequence[str], name: str) -> list[int]:
    """The columns that `name` means: exactly, else loosely, else without ODK's group prefix."""
    name, wanted = text_of(name), normalize_name(name)
    exact = [index for index, column in enumerate(columns) if column == name]
    if exact or not wanted:
        return exact if name else []
    loose = [index for index, column in enumerate(columns) if normalize_name(column) == wanted]
    return loose or [
        index for index, column in enumerate(columns) if normalize_name(strip_group_prefix(column)) == wanted
    ]
