"""The new-trial form."""

import pytest

from tests.console_driver import (
    get_screen_words,
    press_keys,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_text,
)
from tsna_sdk import Covariate, Design, Experiment, Outcome
from tsna_tui.console.dialogs import design_rows


async def fill_form(app, **values):
    await wait_for_text(app, "Sample size")
    app.screen.set_values(**values)


async def lock_design(app, path):
    """Pass the review, and return the design that is stored at `path`."""
    type_text(app, "✓")
    await wait_for_text(app, "Lock and create")
    type_text(app, "✓")
    await wait_for_text(app, "1 Dashboard")
    with Experiment.open(path) as trial:
        return trial.design


@run_async
async def test_first_page_creates_plain_trial(tmp_path):
    async with run_console(tmp_path, "nmaize\n40\nvoucher\nnone\nyield") as app:
        design = await lock_design(app, tmp_path / "maize.tsna")
    assert design == Design(budget=40, treatment="voucher", control="none", outcome="yield")


@run_async
async def test_review_precedes_lock(tmp_path):
    async with run_console(tmp_path, "nmaize\n40\n\n\npain\n\n→\n") as app:
        await wait_for_text(app, "pain: a number; LOWER is better", "Lock and create")
    assert list(tmp_path.glob("*.tsna")) == []


@run_async
async def test_list_of_outcomes_is_refused(tmp_path):
    async with run_console(tmp_path, "nt\n40\n\n\npain, adverse events✓") as app:
        await wait_for_text(app, "F3 adds others, each with its type and goal")
        assert "Lock and create" not in get_screen_words(app)


@run_async
async def test_added_outcome_has_no_default_goal(tmp_path):
    async with run_console(tmp_path, "n") as app:
        press_keys(app, "f3")
        type_text(app, "↓\nadverse events✓")
        await wait_for_text(app, "Say whether a higher or a lower value is better")


@run_async
async def test_table_declares_outcome_and_covariate(tmp_path):
    async with run_console(tmp_path, "nt\n40") as app:
        press_keys(app, "f3")
        type_text(app, "↓\n")
        await submit_dialog(app, "Own baseline", "adverse events\n→\n→→")
        await wait_for_text(app, "adverse events secondary yes or no lower")
        type_text(app, "↓↓\n")
        await submit_dialog(app, "Categories", "sex\nf, m")
        await wait_for_text(app, "sex covariate a category")
        design = await lock_design(app, tmp_path / "t.tsna")
    expected = (Outcome("adverse events", "minimize", binary=True),), (Covariate("sex", categories=["f", "m"]),)
    assert (design.other_outcomes, design.covariates) == expected


@run_async
async def test_hint_follows_choice(tmp_path):
    async with run_console(tmp_path, "n↓↓↓↓↓→") as app:
        await wait_for_text(app, "◂ yes or no ▸ Reported as a rate")


@run_async
async def test_form_shows_design_files_values(tmp_path):
    (tmp_path / "d.toml").write_text('budget = 60\noutcome = "pain"\ngoal = "minimize"\n', "utf-8")
    async with run_console(tmp_path, "nt") as app:
        await fill_form(app, design_file="d.toml")
        await wait_for_text(app, "Sample size 60", "Outcome pain", "◂ lower ▸")


@run_async
async def test_strata_are_read_from_filtered_roster(tmp_path):
    (tmp_path / "r.csv").write_text("sex,site,eligible\nf,hill,1\nm,hill,1\nf,port,1\n,,0\n", "utf-8")
    async with run_console(tmp_path, "n") as app:
        await fill_form(app, file="t", budget="100", roster="r.csv", column="sex, site", where="eligible=1")
        type_text(app, "✓")
        await wait_for_text(app, "3 strata")


@pytest.mark.parametrize(
    ("text", "filters", "expected"),
    [
        (
            "id,eligible\n" + "".join(f"p{number},{number % 2}\n" for number in range(120)),
            "eligible=1",
            "Sample size 60 subjects",
        ),
        ("id,eligible\np1,1\n", "consent=1", "no column"),
        ("<html><table></table></html>", "", "is a web page"),
        ("height,weight\n1,2\n", "", "no clear column of ids"),
    ],
    ids=["filtered", "unknown filter", "not a table", "no ids"],
)
@run_async
async def test_roster_sets_sample_size_or_names_its_error(tmp_path, text, filters, expected):
    (tmp_path / "r.csv").write_text(text, "utf-8")
    async with run_console(tmp_path, "n") as app:
        await fill_form(app, file="t", budget="r.csv", where=filters)
        type_text(app, "✓")
        await wait_for_text(app, expected)


@run_async
async def test_escape_asks_before_discarding_design(tmp_path):
    async with run_console(tmp_path, "nmaize\n40⎋") as app:
        await wait_for_text(app, "Press Esc again", "maize")


@pytest.mark.slow
@run_async
async def test_planner_sets_sample_size(tmp_path):
    async with run_console(tmp_path, "nm") as app:
        press_keys(app, "f2")
        type_text(app, "1\n1\n0.5\n\n\n \n0.8\n")
        await wait_for_text(app, "80% power")
        type_text(app, "✓")
        await wait_for_text(app, "The pilot will be 26 subjects")


@run_async
async def test_options_page_sets_strata(tmp_path):
    async with run_console(tmp_path, "nt\n40") as app:
        press_keys(app, "f4")
        type_text(app, "north, south✓")
        await wait_for_text(app, "2 strata: north, south")


@pytest.mark.parametrize(
    "fields",
    [
        {"strata": {"region": ["north", "south"], "sex": ["f", "m"]}, "allocation": "minimization"},
        {"factors": {"seed": ["local", "hybrid"], "loan": ["none", "cash"]}, "drop_arms": True},
        {"cost": {"treatment": 50, "control": 5}, "funds": 9_000, "clustered": True, "cluster_weight": "equal"},
        {"treatment": ["a", "b"], "method": "balanced", "ratio": [2, 1, 1], "margin": {"a": 2}},
        {"early_stop": True, "stop_rule": "prove", "pilot_fraction": 0.25, "id_pattern": "P-###"},
    ],
    ids=lambda fields: next(iter(fields)),
)
@run_async
async def test_options_reach_design(tmp_path, fields):
    expected = Design(budget=400, **fields)
    texts = {
        name: design_rows.format_field(expected, name) for name in fields if name not in ("cluster_weight", "stop_rule")
    }
    async with run_console(tmp_path, "n") as app:
        await fill_form(app, file="t", budget="400", **texts | design_rows.get_choice_values(expected))
        assert app.screen._build_design() == expected
