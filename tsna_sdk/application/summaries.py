"""Summaries of a trial over time. Each range of positions has its own transaction, so that no writer waits long."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

from tsna_sdk.application.due_visits import Schedule
from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.blinding import check_arms_visible
from tsna_sdk.domain.status import should_pool_variances
from tsna_sdk.model.fieldwork import Enrollment, Fieldwork
from tsna_sdk.model.results import Checkpoint
from tsna_sdk.model.visits import get_local_date
from tsna_sdk.stats.moments import compute_sd, compute_variance
from tsna_sdk.stats.sd_interval import compute_sd_interval
from tsna_sdk.store.protocol import ArmSums

ENROLLMENT_POINT_COUNT = 60
MAX_LISTED_PENDING = 60


def compute_trajectory(service: TrialService, point_count: int) -> list[Checkpoint]:
    """Return the treated share and each arm's SD at up to `point_count` evenly spaced positions."""
    design = service.design

    def read_origin_and_pooling(unit: UnitOfWork) -> tuple[float, bool]:
        check_arms_visible(design, unit.state)
        return unit.state.sum_all_arms().mean or 0.0, should_pool_variances(design, unit.state)

    origin, is_pooled = service.read(read_origin_and_pooling)

    def sum_range(after: int, through: int, unit: UnitOfWork) -> dict[str, ArmSums]:
        return unit.transaction.sum_by_arm(origin, after, through)

    running_sums = dict.fromkeys(design.arms, ArmSums(0, 0, 0.0, 0.0))
    checkpoints = []
    for range_sums in _query_ranges(service, point_count, sum_range):
        for arm, sums in range_sums.items():
            running_sums[arm] = _add_sums([running_sums[arm], sums])
        total = _add_sums(running_sums.values())
        if total.allocated:
            treated_share = (total.allocated - running_sums[design.control].allocated) / total.allocated
            sds = tuple(_compute_sd(total if is_pooled else running_sums[arm]) for arm in design.arms)
            if design.primary_model.is_censorable:
                sds = (None,) * len(sds)
            checkpoints.append(Checkpoint(total.allocated, treated_share, sds))
    return checkpoints


def compute_sd_intervals(unit: UnitOfWork) -> dict[str, tuple[float, float] | None]:
    """Return a confidence interval for each arm's SD. One page of outcomes gives the kurtosis."""
    check_arms_visible(unit.design, unit.state)
    if should_pool_variances(unit.design, unit.state) or unit.design.primary_model.is_censorable:
        return dict.fromkeys(unit.design.arms)
    subjects = unit.transaction.read_subjects(0, state="observed")
    intervals = {}
    for arm in unit.design.arms:
        moments = unit.state.sum_arm(arm)
        sample = [subject.outcome for subject in subjects if subject.arm == arm and subject.outcome is not None]
        intervals[arm] = compute_sd_interval(moments.sd or 0.0, moments.observed, sample)
    return intervals


def summarize_fieldwork(service: TrialService) -> Fieldwork:
    """Return the enrollment over time, and the outcomes that are overdue."""
    enrollment = list(_iter_enrollment(service))
    now = datetime.now(UTC)

    def add_pending_outcomes(unit: UnitOfWork) -> Fieldwork:
        schedule = Schedule(unit, get_local_date(now))
        due_by_site = schedule.count_by_site()
        overdue_count = sum(counts.overdue for counts in due_by_site.values())
        urgent_visits = schedule.list_most_urgent(MAX_LISTED_PENDING) if due_by_site else []
        days_pending = {
            subject.subject: max((get_local_date(now) - get_local_date(subject.allocated_at)).days, 0)
            for subject in unit.transaction.read_subjects(0, MAX_LISTED_PENDING, "pending")
        }
        return Fieldwork(enrollment, schedule.usual_days, overdue_count, days_pending, due_by_site, urgent_visits)

    return service.read(add_pending_outcomes)


def _query_ranges[T](
    service: TrialService, range_count: int, query: Callable[[int, int, UnitOfWork], T]
) -> Iterator[T]:
    """Yield the result of `query` for each of up to `range_count` equal ranges of positions, (after, through]."""
    last_position = service.read(lambda unit: unit.state.last_position)
    bounds = {last_position * index // max(range_count, 1) for index in range(range_count + 1)}
    for after, through in pairwise(sorted(bounds)):
        yield service.read(partial(query, after, through))


def _add_sums(parts: Iterable[ArmSums]) -> ArmSums:
    return ArmSums._make(map(sum, zip(*parts, strict=True)))


def _compute_sd(sums: ArmSums) -> float | None:
    return compute_sd(compute_variance(sums.observed, sums.total, sums.squares))


def _iter_enrollment(service: TrialService) -> Iterator[Enrollment]:
    """Yield the cumulative number of subjects, in all and by stratum, at evenly spaced positions."""
    counts_by_stratum = dict.fromkeys(service.design.strata, 0)
    subject_count, latest_time = 0, ""

    def count_range(after: int, through: int, unit: UnitOfWork) -> list[tuple[str | None, int, str]]:
        return unit.transaction.count_enrolled(after, through)

    for rows in _query_ranges(service, ENROLLMENT_POINT_COUNT, count_range):
        for stratum, count, time in rows:
            subject_count += count
            latest_time = max(latest_time, time)
            if stratum:
                counts_by_stratum[stratum] += count
        if subject_count:
            yield Enrollment(datetime.fromisoformat(latest_time), subject_count, dict(counts_by_stratum))
