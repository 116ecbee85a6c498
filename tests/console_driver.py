"""Drives the console in tests, screenshots and benchmarks."""

import asyncio
import functools
from contextlib import asynccontextmanager, suppress
from unittest.mock import patch

from textual import events
from textual.keys import _character_to_key

from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk import Experiment
from tsna_tui.console import ConsoleApp
from tsna_tui.console.catalog import FILE_ACTIONS

SMALL_SIZE, LARGE_SIZE = (80, 24), (160, 50)
POLL_SECONDS = 0.25

SPECIAL_KEYS = {"\n": "enter", "\t": "tab", "\b": "backspace"}
SYMBOL_KEYS = {"↓": "down", "↑": "up", "→": "right", "✓": "ctrl+s", "⎋": "escape"}


def run_async(test):
    """Run an async test in its own event loop."""

    @functools.wraps(test)
    def run_test(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run_test


def open_console(trial):
    """Create a console on the trial's file, with its own connection."""
    return ConsoleApp(Experiment.open(trial.path, lock_timeout=trial.lock_timeout))


@asynccontextmanager
async def run_console(trial, keys="", size=SMALL_SIZE):
    """Run a console on `trial`, or on a directory's start screen, and type `keys` into it."""
    app = open_console(trial) if isinstance(trial, Experiment) else ConsoleApp(directory=trial)
    async with run_app(app, size):
        type_text(app, keys)
        yield app


@asynccontextmanager
async def run_app(app, size=SMALL_SIZE):
    """Run `app` headless, and yield its pilot."""
    # A notice must not expire before a slow machine has drawn it.
    with patch("tsna_tui.console.page.MIN_NOTICE_SECONDS", TIMEOUT_SECONDS):
        async with app.run_test(size=size) as pilot:
            try:
                yield pilot
            finally:
                # Unlike `run_test`, a real exit ends the message loop and the workers before it removes the widgets.
                app.exit()
                await app.task


def get_screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def get_screen_words(app):
    """Return the screen's text with single spaces in place of its line breaks and borders."""
    return " ".join(get_screen_text(app).translate(dict.fromkeys(map(ord, "│┃╏"))).split())


def type_text(app, text):
    """Post each character as a key with no pause, as a barcode scanner does. See `SYMBOL_KEYS`."""
    keys = [
        events.Key(SYMBOL_KEYS[character], None)
        if character in SYMBOL_KEYS
        else events.Key(SPECIAL_KEYS.get(character) or _character_to_key(character), character)
        for character in text
    ]
    for key in keys:
        key.time = keys[0].time
        app.post_message(key)


def press_keys(app, *names):
    """Post the keys that have no character, such as `ctrl+y`, by their `names`."""
    for name in names:
        app.post_message(events.Key(name, None))


def paste_text(app, text):
    app.post_message(events.Paste(text))


async def wait_for_messages(node):
    """Wait until the app or widget `node` has handled the messages that are posted to it, such as keys."""
    handled_event = asyncio.Event()
    if node.call_later(handled_event.set):
        await handled_event.wait()


async def wait_for_frame(app, condition, description="the condition", seconds=TIMEOUT_SECONDS):
    """Wait until the typed keys are handled and `condition` holds. It is checked at each frame, and polled."""
    frame_event = asyncio.Event()
    app.post_display_hook = frame_event.set
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wait_for_messages(app)
            while not condition():
                with suppress(TimeoutError):
                    await asyncio.wait_for(frame_event.wait(), POLL_SECONDS)
                frame_event.clear()
            return
    raise AssertionError(f"Timed out waiting for {description}:\n{get_screen_text(app)}")


async def wait_for_text(app, *texts, seconds=TIMEOUT_SECONDS):
    """Wait until the screen shows all of `texts`, ignoring line breaks and borders."""

    def is_visible():
        words = get_screen_words(app)
        return all(text in words for text in texts)

    await wait_for_frame(app, is_visible, texts, seconds)


async def wait_for_absence(app, text):
    await wait_for_frame(app, lambda: text not in get_screen_words(app), f"the absence of {text!r}")


async def fill_fields(app, **values):
    """Set the open dialog's fields by their rows' names, and wait until it has handled each change."""
    dialog = app.screen
    dialog.set_values(**values)
    for name in values:
        for widget in dialog.rows[name].field.ancestors_with_self[:-1]:
            await wait_for_messages(widget)


async def submit_dialog(app, expected_text, keys):
    """Wait for a dialog that shows `expected_text`, type `keys`, submit it, and wait until it closes."""
    await wait_for_text(app, expected_text, "Cancel (esc)")
    dialog = app.screen
    type_text(app, keys + "✓")
    await wait_for_frame(app, lambda: app.screen is not dialog, "the dialog to close")


def get_menu_keys(name):
    """Return the key of the action `name` in the Files tab."""
    return FILE_ACTIONS[name].key
