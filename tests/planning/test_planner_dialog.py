"""The console's planner, for designs with costs and factors."""

from functools import partial

import pytest

from tests.console_driver import (
    get_screen_words,
    press_keys,
    run_async,
    run_console,
    type_text,
    wait_for_frame,
    wait_for_text,
)
from tsna_sdk import Design
from tsna_tui.console.dialogs.planner import PlanForm

pytestmark = pytest.mark.usefixtures("quick_plans")


def scroll_to_text(app, text):
    """Return whether `text` is shown, and otherwise scroll. A key that precedes the plan's layout has no effect."""
    if not (is_shown := text in get_screen_words(app)):
        press_keys(app, "pagedown")
    return is_shown


async def run_planner(directory, design, expected_text, **values):
    """Fill in the planner's rows, simulate, and return the design that it gives."""
    async with run_console(directory) as app:
        designs, form = [], PlanForm(design.replace(method="balanced"))
        await app.push_screen(form, designs.append)
        form.set_values(treatment="1", control="1", **values)
        type_text(app, "✓")
        await wait_for_text(app, expected_text)
        await wait_for_frame(app, partial(scroll_to_text, app, "Checked on"))
        type_text(app, "✓")
        await wait_for_frame(app, lambda: designs)
    return designs[0]


@run_async
async def test_planner_finds_cluster_size_for_funds(tmp_path):
    design = Design(budget=100, clustered=True, cost=400)
    values = {"member_cost": "9", "icc": "0.1", "aim": "funds", "target": "20000"}
    planned = await run_planner(tmp_path, design, "Funds: 20,000", **values)
    assert (planned.funds, planned.costs) == (20_000, (400 + 9 * 19, 400 + 9 * 19))


@run_async
async def test_planner_sizes_factorial_for_chosen_contrast(tmp_path):
    design = Design(budget=100, factors={"seed": ["local", "hybrid"], "loan": ["no", "yes"]})
    values = {"gap": "0.5", "aim": "power", "contrast": "interaction", "target": "0.8"}
    planned = await run_planner(tmp_path, design, "Budget:", **values)
    assert "for the interaction of seed and loan" in planned.rationale
