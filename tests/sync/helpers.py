"""Constants and queries that the sync tests share."""

SUBJECT_IDS = [f"{number:03}" for number in range(1, 9)]
# The outcomes of the `central` fixture's form.
INCOMES = {"001": 120.5, "003": 101, "006": 1250, "007": 75, "008": 60}


def get_outcomes(trial):
    return {subject.subject: subject.outcome for subject in trial.subjects() if subject.outcome is not None}


def list_problem_subjects(result):
    return [problem.subject for problem in result.problems]


def format_problems(result):
    return "\n".join(map(str, result.problems))
