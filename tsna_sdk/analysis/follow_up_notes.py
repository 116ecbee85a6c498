"""What a reader of a time-to-event result should know of its follow-up."""

from collections.abc import Iterator

import numpy as np

from tsna_sdk.analysis.columns import StudyData
from tsna_sdk.analysis.sentences import format_no_result
from tsna_sdk.model.formatting import format_exact, format_number, join_words
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Recommendation

MIN_EVENTS_PER_ARM = 5


def add_follow_up(
    data: StudyData, outcome: Outcome, result: Recommendation, sentence: str, notes: tuple[str, ...]
) -> tuple[str, tuple[str, ...]]:
    """Return the result's `sentence` and `notes`, which then name any arm that is not followed to the horizon."""
    assert outcome.horizon_days
    notes = (*notes, *_iter_censoring_notes(data, outcome, outcome.horizon_days, result))
    if not (short_arms := data.find_short_arms(outcome)):
        return sentence, notes
    ends = join_words(f"at day {format_number(last_day)} in {arm}" for arm, last_day in short_arms.items())
    cause = f"ends {ends}, before the horizon of {format_exact(outcome.horizon_days)} days, and is not extrapolated"
    if result.effect is not None:
        return sentence, (f"Follow-up {cause}, so the choice is among the other arms.", *notes)
    source = "" if data.source else " an export"
    remedy = f"Record later follow-up, or analyze{source} with a horizon of at most {min(short_arms.values()):g} days."
    return format_no_result(data.design, outcome, f"follow-up {cause}"), (remedy, *notes)


def _iter_censoring_notes(
    data: StudyData, outcome: Outcome, horizon_days: float, result: Recommendation
) -> Iterator[str]:
    if result.effect is None:
        return
    recorded, arms = data.read_recorded(outcome), data.design.arms
    times_by_arm = dict(zip(arms, data.split_by_arm(recorded), strict=True))
    lost_counts = {arm: int(((times < 0) & (times > -horizon_days)).sum()) for arm, times in times_by_arm.items()}
    if lost_count := sum(lost_counts.values()):
        by_arm = ", ".join(f"{arm} {count:,}" for arm, count in lost_counts.items())
        yield (
            f"Censored before the horizon: {lost_count:,} ({by_arm}). Assumes that censoring is unrelated to the "
            "risk of the event."
        )
    if (data.is_included & (np.bincount(recorded.row, minlength=data.is_included.size) == 0)).any():
        yield "Subjects with no recorded time are left out, which overstates the risk if they had no event."
    event_counts = {arm: ((times >= 0) & (times < horizon_days)).sum() for arm, times in times_by_arm.items()}
    if sparse_arms := [arm for arm in arms if result.counts[arm] and event_counts[arm] < MIN_EVENTS_PER_ARM]:
        yield (
            f"Fewer than {MIN_EVENTS_PER_ARM} events precede the horizon in {join_words(sparse_arms)}, so the "
            "confidence interval may be too narrow."
        )
