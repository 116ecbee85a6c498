"""The data frame libraries that results convert to. Neither is a dependency."""

from importlib.util import find_spec
from typing import Literal, get_args

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import join_words, quote_text

Backend = Literal["polars", "pandas"]
# In order of preference, where either will do.
BACKENDS: tuple[Backend, ...] = get_args(Backend)


def check_backend(backend: str) -> None:
    """Raise unless `backend` names a supported library that is installed."""
    if backend not in BACKENDS:
        raise InvalidInput(f"backend must be {join_words(sorted(BACKENDS), 'or')}, got {quote_text(backend)}.")
    if not find_spec(backend):
        raise InvalidInput(f"backend {quote_text(backend)} is not installed. Run `pip install {backend}`.")
