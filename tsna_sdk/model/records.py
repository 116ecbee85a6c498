"""The base classes of validated, immutable records."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Validators are built on first use, which keeps them out of every command's start-up.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Readable(Frozen):
    """A record that a notebook shows as its sentences."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def describe_fields(record: type[BaseModel]) -> None:
    """Copy each field's line in the docstring of `record` to its description, which every interface shows."""
    for name, description in re.findall(r"(?m)^ +(\w+): (.*)", record.__doc__ or ""):
        if name in record.model_fields:
            record.model_fields[name].description = description
