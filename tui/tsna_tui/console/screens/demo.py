"""The trial screen, with a practice trial that runs automatically."""

import asyncio
from contextlib import ExitStack, suppress

from rich.text import Text

from tsna_sdk import Status, TsnaError
from tsna_tui.console.screens.trial import TrialScreen
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.practice import BUDGET, OUTCOME_DELAY, create_practice_trial

DURATION_SECONDS = 30
_NARRATION = {
    "pilot": "The pilot splits its subjects 50:50, to learn how much each arm varies.",
    "waiting": "The pilot is full. Allocation waits until its outcomes are in.",
    "adaptive": "The arm with the larger SD now gets more subjects, for a more precise estimate.",
    "follow_up": "The sample size is reached. The last outcomes are being recorded.",
    "finished": "Done. Press 6 for the result, or q to quit.",
}


class DemoScreen(TrialScreen):
    BINDINGS = [bind_key("space", "pause", "Pause"), bind_key("s", "step", "Step"), bind_key("e", "end", "End")]

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._practice = self._resources.enter_context(create_practice_trial())
        super().__init__(self._practice.trial)
        self.is_paused = False
        self._requested_step_count = 0

    def format_title(self) -> Text:
        return Text.assemble(
            (" PRACTICE ", "bold reverse"), " Real NSW job-training outcomes (LaLonde 1986). Nothing is kept."
        )

    def format_next_step(self, status: Status) -> str:
        is_paused = self.is_paused and status.stage != "finished"
        return "Paused. Space resumes, s steps, e skips to the end." if is_paused else _NARRATION[status.stage]

    async def on_mount(self) -> None:
        self.run_worker(self._run_trial())

    def close(self) -> None:
        super().close()
        self._resources.close()

    async def _run_trial(self) -> None:
        """Advance the practice trial until it finishes: on a timer, or by the steps that the user requests."""
        is_running = True
        while is_running:
            if not self._requested_step_count:
                await asyncio.sleep(0.9 * DURATION_SECONDS / (BUDGET + 2 * OUTCOME_DELAY))
            if self._requested_step_count or not self.is_paused:
                step_count = min(self._requested_step_count, 25) or 1
                self._requested_step_count = max(0, self._requested_step_count - step_count)
                # The user may have changed the trial between the step's read and its write.
                with suppress(TsnaError):
                    is_running = await self._advance_trial(step_count)

    async def _advance_trial(self, step_count: int) -> bool:
        return await self.session.write(lambda _: self._practice.advance(step_count))

    async def action_back(self) -> None:
        """Leave the demo from its dashboard, since it has no data to lose."""
        if self.current_tab == "dashboard" and self._has_start_screen:
            await self.action_other_trials()
        else:
            await super().action_back()

    def action_pause(self) -> None:
        self.is_paused = not self.is_paused
        self.update_display()

    def action_step(self) -> None:
        self.is_paused = True
        self._requested_step_count += 1

    def action_end(self) -> None:
        self._requested_step_count = 2 * BUDGET
