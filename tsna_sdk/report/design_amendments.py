"""The amendments to a trial's design, and whether each came before any view of the results."""

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.design_amendments import DesignAmended


def is_after_view(reader: TrialReader, amendment: DesignAmended) -> bool:
    """Return whether anyone could have seen results, which includes a view in a copy that was merged later."""
    views = list(reader.iter_events(["comparison_viewed"]))
    return amendment.after_view or any(view.time < amendment.time for view in views)


def describe_amendment(reader: TrialReader, amendment: DesignAmended) -> str:
    timing = "after the results could be seen" if is_after_view(reader, amendment) else "before any view of the results"
    return f"The design was amended {timing}, {amendment.summary}."


def list_exploratory_subgroups(reader: TrialReader) -> list[str]:
    amendments = [event for event in reader.iter_events(["design_amended"]) if isinstance(event, DesignAmended)]
    return [name for amendment in amendments if is_after_view(reader, amendment) for name in amendment.subgroups]
