"""Reads the TOML files that users write: designs and descriptions."""

import re
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any
lazy import tomllib

from tsna_sdk.model.errors import FileError, InvalidInput

MAX_FILE_BYTES = 2_000_000
MAX_DEPTH = 8
# A table costs tomllib several kilobytes. The largest design has a few hundred.
MAX_TABLES = 5_000
# The TOML specification's range.
MAX_INTEGER_BITS = 63
# tomllib needs time and memory quadratic in the number of parts of a dotted key.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?m)^[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}")


def read_toml(path: str | PathLike[str], kind: str, example: str, error_type: type[InvalidInput]) -> dict[str, Any]:
    """Parse a file, or raise `error_type`. Messages call it a `kind` file, and show `example` as valid syntax."""
    file = Path(expanduser(path))
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise error_type(
                f"{file.name} is too large to be a {kind} file: the limit is {MAX_FILE_BYTES:,} bytes. Check the path."
            )
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"{file} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeError:
        raise error_type(f"{file.name} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    if len(re.findall(r"(?m)^[ \t]*+\[", text)) > MAX_TABLES:
        raise error_type(f"{file.name} has over {MAX_TABLES:,} tables, so it is not a {kind} file. Check the path.")
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        document = tomllib.loads(text)
        _check_value(document, depth=0)
    except tomllib.TOMLDecodeError as error:
        cause = f"is not valid TOML: {error}"
    except RecursionError:
        cause = f"has lists or tables nested over {MAX_DEPTH} levels deep"
    except ValueError:
        cause = "has a number with too many digits: an integer must fit in 64 bits"
    else:
        return document
    raise error_type(f"{file.name} {cause}. Write lines such as {example}.")


def _check_value(value: object, depth: int) -> None:
    """Raise the exceptions that tomllib raises at its own, higher limits on depth and digits."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise ValueError
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(item, depth + 1)
