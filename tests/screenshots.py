"""Visits the console's screens. As a script, it redraws the screenshots of the manual and the README."""

import asyncio
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.console.trials import create_pictured_trial, enroll_up_to
from tests.console_driver import press_keys, run_console, submit_dialog, type_text, wait_for_text
from tests.helpers import ROOT
from tsna_tui.practice import create_practice_trial

README_SIZE = (130, 32)


async def visit_screens(directory, capture):
    """Call `capture(name, app)` on each screen that the manual shows."""

    async def capture_screen(name, keys, *texts):
        type_text(app, keys)
        await wait_for_text(app, *texts)
        await capture(name, app)

    async with run_console(directory, "nwheat\n400\nvoucher\nnone\nyield") as app:
        press_keys(app, "f3")
        type_text(app, "↓\n")
        await submit_dialog(app, "Own baseline", "pest damage\n→\n→→")
        await capture_screen("new-trial", "", "pest damage secondary")
    with create_pictured_trial(directory, "reading") as trial:
        enroll_up_to(trial, 150)
        async with run_console(trial) as app:
            await capture_screen("allocate", "a0900\nnorth\n9\nf\n", "the draw is final")
            await capture_screen("record", "\n⎋r0900\n61\n550\n", "✓ saved", "550 points, 0 to 100 NOT SAVED")
    with create_pictured_trial(directory, "clinics") as trial:
        async with run_console(enroll_up_to(trial, 120)) as app:
            await capture_screen("result", "6", "Choose drug", "favors drug")


async def save_screenshot(name, app):
    # The wait lets the buttons and the key bar finish drawing.
    await asyncio.sleep(1)
    # Without the web font, so that the pictures work offline.
    svg = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(), flags=re.DOTALL)
    svg = svg.replace("Fira Code", "Menlo, Consolas, DejaVu Sans Mono")
    (ROOT / f"docs/images/{name}.svg").write_text(svg, encoding="utf-8")


async def save_dashboard():
    """Save the practice trial's dashboard during its adaptive stage."""
    with create_practice_trial() as practice:
        practice.advance(210)
        async with run_console(practice.trial, size=README_SIZE) as app:
            await wait_for_text(app, "Each arm's SD")
            await save_screenshot("dashboard", app)


if __name__ == "__main__":
    os.environ["LOGNAME"] = os.environ["TSNA_OPERATOR"] = "team-a"
    with TemporaryDirectory() as temporary_directory:
        asyncio.run(visit_screens(Path(temporary_directory), save_screenshot))
    asyncio.run(save_dashboard())
