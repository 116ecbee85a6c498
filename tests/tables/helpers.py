"""Queries and text builders that the table tests share."""


def list_ids(trial):
    return sorted(subject.subject for subject in trial.subjects())


def list_outcomes(trial):
    return [subject.outcome for subject in trial.subjects()]


def list_recorded_outcomes(trial):
    """List the outcomes that are not pending, with None for a missing one."""
    return [subject.outcome for subject in trial.subjects() if subject.state != "pending"]


def list_observations(trial, subject_id):
    """List a subject's observed values, with the state in place of any other."""
    return [item.value if item.state == "observed" else item.state for item in trial.observations(subject_id)]


def format_column(*cells):
    """Return a tab-separated table with `cells` as the outcomes of subjects 1, 2 and so on."""
    return "id\toutcome\n" + "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells, 1))
