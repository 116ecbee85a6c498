"""A withdrawal erases its subject's data from the stored bytes, and the trial still verifies."""

import random
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

from tests.helpers import DATA, enroll, execute_sql, run_in_waves
from tsna_sdk import Candidate, Design, Experiment, SubjectWithdrawn

BASELINE, OUTCOME, CORRECTION, SECONDARY, AMENDED = 187.625, 98765.4321, 91234.5678, 76543.2109, 193.875
VALUES = BASELINE, OUTCOME, CORRECTION, SECONDARY, AMENDED
TEXTS = "cough", "misheard", "pregnant", "miscarried", "thermometer"
DESIGN = Design(budget=40, outcome=["y", "z"], baseline="x")


def find_traces(data, values=VALUES, texts=TEXTS):
    """Return the values and texts in `data`, as JSON or as either database stores a float."""
    patterns = {text.encode(): text for text in texts}
    for value in values:
        patterns |= dict.fromkeys([repr(value).encode(), struct.pack(">d", value), struct.pack("<d", value)], value)
    return {name for pattern, name in patterns.items() if pattern in data}


def read_files(path):
    """Return the bytes of a trial and of its journal."""
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def read_rows(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def fill_trial(trial):
    """Finish a trial whose first subject, "p" and later "P1", has all of VALUES and TEXTS."""
    trial.exclude("p", reason="pregnant")
    trial.readmit("p", reason="miscarried")
    trial.allocate("p", baseline=BASELINE)
    trial.record("p", {"y": OUTCOME, "z": SECONDARY})
    trial.correct("p", CORRECTION, reason="misheard")
    trial.amend("p", id="P1", baseline=AMENDED, reason="thermometer")
    trial.add_note("has a cough", subject="P1")
    run_in_waves(trial, range(39))


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    with Experiment.create(tmp_path_factory.mktemp("erasure") / "t.tsna", DESIGN, seed=1) as trial:
        fill_trial(trial)
    return trial.path


@pytest.fixture
def trial(original_path, tmp_path):
    with Experiment.open(shutil.copyfile(original_path, tmp_path / "t.tsna")) as copy:
        yield copy


@pytest.fixture
def erased_trial(trial):
    trial.withdraw("P1", reason="took back consent")
    return trial


def test_file_has_every_trace_before_withdrawal(original_path):
    assert find_traces(read_files(original_path)) == {*VALUES, *TEXTS}


def test_withdrawal_leaves_no_trace_in_open_file(erased_trial):
    assert find_traces(read_files(erased_trial.path)) == set()


def test_later_backup_has_no_trace(erased_trial, tmp_path):
    erased_trial.backup(tmp_path / "backup.tsna")
    assert find_traces(read_files(tmp_path / "backup.tsna")) == set()


def test_withdrawal_purges_copies_in_free_pages(trial):
    script = "PRAGMA secure_delete = OFF; CREATE TABLE mine AS SELECT * FROM events; DROP TABLE mine"
    execute_sql(trial.path, script)
    trial.withdraw("P1", reason="took back consent")
    assert find_traces(read_files(trial.path)) == set()


def test_withdrawal_purges_copies_left_by_page_splits(create_trial):
    trial, rng = create_trial(600, method="balanced", outcome=["y", "z"]), random.Random(1)
    subjects = [allocation.subject for allocation in trial.allocate_roster(range(600))]
    values = {subject: rng.uniform(1, 9) for subject in subjects[1:]}
    for outcome in ("y", "z"):
        for start in range(6):
            trial.record_many({subject: values[subject] for subject in subjects[1:][start::6]}, outcome=outcome)
    withdrawn = rng.sample(subjects[1:], 12)
    for subject in withdrawn:
        trial.withdraw(subject, reason="took back consent")
    assert find_traces(read_files(trial.path), [values[subject] for subject in withdrawn]) == set()


def test_withdrawal_deletes_salts(trial):
    ((salt,),) = read_rows(trial.path, "SELECT data ->> 'salt' FROM events WHERE type = 'outcome_corrected'")
    trial.withdraw("P1", reason="took back consent")
    assert salt.encode() not in read_files(trial.path)


def test_earlier_fingerprint_verifies(trial):
    fingerprint = trial.verify().fingerprint
    trial.withdraw("P1", reason="took back consent")
    assert trial.verify(fingerprint=fingerprint)


def test_verification_counts_erased_events(erased_trial):
    # Eight events of the subject, the pilot's result and the recommendation.
    assert erased_trial.verify().erased == 10


def test_withdrawal_changes_only_listed_rows(original_path, erased_trial):
    changed = set(read_rows(original_path, "SELECT * FROM events")) - set(
        read_rows(erased_trial.path, "SELECT * FROM events")
    )
    (withdrawal,) = [event for event in erased_trial.events() if isinstance(event, SubjectWithdrawn)]
    assert {row[0] for row in changed} == withdrawal.erased.keys()


def test_erased_value_is_null_in_log(erased_trial):
    sql = "SELECT data ->> 'value' FROM events WHERE type = 'outcome_corrected'"
    assert read_rows(erased_trial.path, sql) == [(None,)]


def test_triggers_protect_log_after_erasure(erased_trial):
    with pytest.raises(sqlite3.IntegrityError, match="never changed"):
        execute_sql(erased_trial.path, "UPDATE events SET data = ''")


def test_withdrawal_erases_figures_computed_from_value(trial):
    status, arm = trial.status(), trial.subject("P1").arm
    figures = [status.pilot_sds[arm], status.w_hat, status.recommendation.effect, status.recommendation.means[arm]]
    trial.withdraw("P1", reason="took back consent")
    assert find_traces(read_files(trial.path), figures) == set()


def test_withdrawal_keeps_exact_shares(trial):
    expected = trial.status().shares
    trial.withdraw("P1", reason="took back consent")
    assert trial.status().shares == expected


def test_withdrawal_after_pilot_keeps_pilot_figures(trial):
    expected = trial.status().pilot_sds
    trial.withdraw(list(trial.subjects())[-1].subject, reason="took back consent")
    assert trial.status().pilot_sds == expected


def test_running_totals_do_not_depend_on_erased_value(create_trial):
    def read_totals(value):
        trial = create_trial()
        enroll(trial, 6, lambda subject, arm: value if subject == "1" else 3)
        trial.withdraw(1, reason="took back consent")
        return read_rows(trial.path, "SELECT data FROM state")

    assert read_totals(0.1) == read_totals(4096)


def test_keep_data_erases_nothing(trial):
    trial.withdraw("P1", reason="moved", keep_data=True)
    assert find_traces(read_files(trial.path)) == {*VALUES, *TEXTS}


def test_zero_is_erased_like_any_value(create_trial):
    trial = create_trial(binary=True)
    trial.record(trial.allocate("a").subject, 0)
    trial.withdraw("a", reason="took back consent")
    assert trial.verify().erased == 1


def test_placeholder_outside_outcome_range_verifies(create_trial):
    trial = create_trial(minimum=1, maximum=5)
    trial.record(trial.allocate("a").subject, 3)
    trial.withdraw("a", reason="took back consent")
    assert trial.verify()


def test_withdrawing_again_appends_nothing(erased_trial):
    expected = erased_trial.status().sequence
    erased_trial.withdraw("P1", reason="again")
    assert erased_trial.status().sequence == expected


def test_withdrawing_again_erases_later_note(erased_trial):
    erased_trial.add_note("still has a cough", subject="P1")
    erased_trial.withdraw("P1", reason="again")
    assert find_traces(read_files(erased_trial.path)) == set()


# Members


@pytest.fixture(params=["blocks", "minimization"])
def cluster_trial(request, create_trial):
    """A cluster of three members, two of whom have withdrawn in turn."""
    trial = create_trial(clustered=True, baseline="x", allocation=request.param)
    members = {"a": {"x": BASELINE}, "b": {"x": AMENDED}, "c": {"x": 55.75}}
    trial.allocate_roster([Candidate("v", members=members), Candidate("w", members={"d": {"x": 1}})])
    trial.record_many({("v", "a"): OUTCOME, ("v", "b"): CORRECTION, ("v", "c"): 44.125})
    trial.add_note("a has a cough", subject="v")
    for member in "AB":
        trial.withdraw("v", member=member, reason="took back consent")
    return trial


def test_member_withdrawal_leaves_no_trace(cluster_trial):
    means = (BASELINE + AMENDED + 55.75) / 3, (AMENDED + 55.75) / 2, (CORRECTION + 44.125) / 2
    assert find_traces(read_files(cluster_trial.path), [*VALUES, *means]) == set()


def test_member_withdrawal_keeps_other_members_in_log(cluster_trial):
    assert cluster_trial.verify(repair=True)
    cluster = cluster_trial.subject("v")
    assert (cluster.baseline, cluster.outcome) == (55.75, 44.125)


def test_member_withdrawal_verifies(cluster_trial):
    assert cluster_trial.verify()


def test_cluster_withdrawal_after_members_verifies(cluster_trial):
    cluster_trial.withdraw("v", reason="took back consent")
    assert cluster_trial.verify()


# Older formats


def copy_fixture(name, tmp_path):
    return Experiment.open(shutil.copyfile(DATA / name, tmp_path / "old.tsna"))


def read_logged_values(path, subject):
    sql = f"SELECT data ->> 'value' FROM events WHERE subject = '{subject}' AND data ->> 'value' IS NOT NULL"
    return read_rows(path, sql)


@pytest.mark.parametrize(
    "name",
    ["released/finished.tsna", "released/merged.tsna", "released/2-dropped.tsna", "released/2-clusters.tsna"],
)
def test_old_trial_verifies_against_old_fingerprint_after_erasure(name, tmp_path):
    with copy_fixture(name, tmp_path) as trial:
        fingerprint, subject = trial.verify().fingerprint, next(trial.subjects(state="observed")).subject
        trial.withdraw(subject, reason="took back consent")
        assert read_logged_values(trial.path, subject) == []
        assert trial.verify(fingerprint=fingerprint).erased_old_format > 0


def test_erasure_keeps_ids_of_format_1_events(tmp_path):
    with copy_fixture("released/finished.tsna", tmp_path) as trial:
        expected = [event.id for event in trial.events()]
        trial.withdraw(next(trial.subjects()).subject, reason="took back consent")
        assert [event.id for event in trial.events()][: len(expected)] == expected


@pytest.fixture
def old_withdrawal(tmp_path):
    """A format-2 trial, and a subject whose withdrawal left its values in the log."""
    with copy_fixture("released-2/amended.tsna", tmp_path) as trial:
        events = [event for event in trial.events() if isinstance(event, SubjectWithdrawn) and not event.keep_data]
        assert read_logged_values(trial.path, events[0].subject)
        yield trial, events[0].subject


def test_withdrawing_again_erases_format_2_withdrawal(old_withdrawal):
    trial, subject = old_withdrawal
    fingerprint = trial.verify().fingerprint
    trial.withdraw(subject, reason="erase it")
    assert read_logged_values(trial.path, subject) == []
    assert trial.verify(fingerprint=fingerprint)


def test_withdrawing_again_changes_no_subject(old_withdrawal):
    trial, subject = old_withdrawal
    expected = list(trial.subjects()), trial.status().arms
    trial.withdraw(subject, reason="erase it")
    assert (list(trial.subjects()), trial.status().arms) == expected


# Merges


@pytest.fixture
def copy(trial, tmp_path):
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as opened:
        yield opened


def test_merged_withdrawal_erases(trial, copy):
    copy.withdraw("P1", reason="took back consent")
    trial.merge(copy.path)
    assert find_traces(read_files(trial.path)) == set()
    assert trial.verify()


def test_note_merged_after_withdrawal_is_stored_without_text(trial, copy):
    copy.add_note("her cough is worse", subject="P1")
    trial.withdraw("P1", reason="took back consent")
    trial.merge(copy.path)
    assert find_traces(read_files(trial.path)) == set()
    assert trial.verify()


def test_pilot_result_merged_after_withdrawal_is_rounded(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 1)
    trial.backup(tmp_path / "backup.tsna")
    trial.withdraw(1, reason="took back consent")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "other.tsna") as other:
        other.confirm_restore()
        enroll(other, 20)
        other.issue_site(tmp_path / "north.tsna", "north", slots=5)
        sd = other.status().pilot_sds[other.subject(1).arm]
    trial.merge(other.path)
    assert find_traces(read_files(trial.path), [sd]) == set()
    assert trial.verify()


def test_merge_takes_shares_that_an_erased_value_set(tmp_path):
    with Experiment.create(tmp_path / "live.tsna", DESIGN, seed=1) as live:
        live.backup(tmp_path / "backup.tsna")
        fill_trial(live)
        live.withdraw("P1", reason="took back consent")
        expected = live.status().shares, live.estimate().effect
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        restored.add_note("restored")
        restored.merge(live.path)
        assert (restored.status().shares, restored.estimate().effect) == expected
        assert restored.verify()


@pytest.fixture(params=[False, True], ids=["open", "sealed"])
def home_and_site(request, create_trial, tmp_path):
    home = create_trial(baseline="x")
    home.issue_site(tmp_path / "north.tsna", "north", slots=5, sealed=request.param)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate("n1", baseline=BASELINE)
        site.record("n1", OUTCOME)
        site.add_note("has a cough", subject="n1")
        if request.param:
            site.reveal("n1", reason="pregnant")
        yield home, site


@pytest.mark.parametrize("was_merged", [False, True])
def test_site_withdrawal_erases_at_site_and_at_home(home_and_site, was_merged):
    home, site = home_and_site
    if was_merged:
        home.merge(site.path)
    site.withdraw("n1", reason="took back consent")
    home.merge(site.path)
    assert find_traces(read_files(home.path) + read_files(site.path)) == set()
    assert site.verify()
    assert home.verify()


def test_reissued_site_file_lacks_data_erased_at_home(home_and_site):
    home, site = home_and_site
    site.close()
    home.merge(site.path)
    home.withdraw("n1", reason="took back consent")
    home.issue_site(site.path, "north", slots=5)
    assert find_traces(read_files(site.path)) == set()
    with Experiment.open(site.path) as reissued:
        assert reissued.verify()


@pytest.mark.parametrize("has_own_entry", [False, True])
def test_restored_home_erases_when_it_recovers_withdrawal_from_site(home_and_site, tmp_path, has_own_entry):
    home, site = home_and_site
    site.close()
    home.merge(site.path)
    home.backup(tmp_path / "backup.tsna")
    home.withdraw("n1", reason="took back consent")
    home.issue_site(site.path, "north", slots=5)
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        if has_own_entry:
            restored.add_note("restored")
        restored.merge(site.path)
        assert find_traces(read_files(restored.path)) == set()
        assert restored.verify()


# Any history


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_history_with_withdrawals_verifies(create_trial, seed):
    rng = random.Random(seed)
    treatment = ["a", "b"] if seed % 2 else "a"
    allocation = "minimization" if seed > 3 else "blocks"
    trial = create_trial(48, seed, treatment=treatment, baseline="x", early_stop=True, allocation=allocation)
    roster, erased_values = [Candidate(str(index), baseline=rng.random()) for index in range(48)], []
    while trial.status().stage != "finished":
        wave = [row.subject for row in trial.allocate_roster(roster, count=12) if not row.repeat]
        trial.record_many({subject: rng.gauss(0, 1) for subject in wave})
        for subject in rng.sample(list(trial.subjects(state="observed")), 2):
            match rng.randrange(4):
                case 0:
                    trial.amend(subject.subject, baseline=rng.random(), reason="typo")
                case 1:
                    trial.mark_missing(subject.subject, reason="wrong subject")
                case 2:
                    trial.withdraw(subject.subject, reason="moved", keep_data=True)
            trial.estimate()
            trial.withdraw(subject.subject, reason="took back consent")
            erased_values += [subject.baseline, subject.outcome]
    assert find_traces(read_files(trial.path), erased_values) == set()
    assert trial.verify()


# PostgreSQL


@pytest.fixture
def server_trial(original_path, url):
    with Experiment.restore(original_path, url) as trial:
        yield trial


def read_server_files(server, trial):
    """Return the bytes of the tables of `trial`, as they are on the server's disk."""
    import psycopg

    sql = (
        "SELECT pg_read_binary_file(pg_relation_filepath(unnest(array_remove(ARRAY[oid, reltoastrelid], 0)))) "
        "FROM pg_class WHERE relkind = 'r' AND relnamespace = %s::regnamespace"
    )
    with psycopg.connect(server.build_url(), autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        return b"".join(data for (data,) in connection.execute(sql, [f"tsna_{trial.path.name}"]))


def test_withdrawal_leaves_no_trace_in_server_tables(server, server_trial):
    assert find_traces(read_server_files(server, server_trial)) == {*VALUES, *TEXTS}
    server_trial.withdraw("P1", reason="took back consent")
    assert find_traces(read_server_files(server, server_trial)) == set()


def test_server_backup_has_no_trace_and_verifies_against_earlier_fingerprint(server_trial, tmp_path):
    fingerprint = server_trial.verify().fingerprint
    server_trial.withdraw("P1", reason="took back consent")
    server_trial.backup(tmp_path / "backup.tsna")
    assert find_traces(read_files(tmp_path / "backup.tsna")) == set()
    with Experiment.open(tmp_path / "backup.tsna") as backup:
        assert backup.verify(fingerprint=fingerprint)
