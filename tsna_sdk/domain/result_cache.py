"""Caches the secondary outcomes' results in `State` at the finish, so that a status need not fit them.

`apply_event` clears the cache at the next event that has a reducer, and queries then compute the results again.
"""

from functools import cache

from pydantic import TypeAdapter

from tsna_sdk.domain.state import CachedResults, State
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION, __version__


@cache
def _get_results_adapter() -> TypeAdapter[dict[str, Recommendation]]:
    return TypeAdapter(dict[str, Recommendation])


def _get_cache_version() -> str:
    """Include the release, which can reword a result's sentences under the same rules."""
    return f"{__version__}/{ANALYSIS_RULES_VERSION}"


def write_cached_results(state: State, sequence: int, results: dict[str, Recommendation]) -> None:
    """Cache `results`, which were computed for the recommendation at `sequence`."""
    state.cached_results = CachedResults(
        sequence, _get_cache_version(), _get_results_adapter().dump_json(results).decode()
    )


def get_current_cache(state: State | None) -> CachedResults | None:
    """Return the cache of `state`, unless another version wrote it."""
    cached = state.cached_results if state else None
    return cached if cached and cached.version == _get_cache_version() else None


def decode_results(cached: CachedResults) -> dict[str, Recommendation]:
    return _get_results_adapter().validate_json(cached.data)
