"""The Sites tab of a home file: each site's counts, and the actions on its file."""

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets.option_list import Option

from tsna_sdk import SiteStatus, Status
from tsna_sdk.model.formatting import format_count
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import PlainText
from tsna_tui.console.widgets.fieldwork import format_sites_table, sort_sites
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.menu import Menu
from tsna_tui.console.widgets.text_layout import format_key_hints
from tsna_tui.messages import count_free_slots, has_sealed_sites


def _describe_site(site: SiteStatus) -> str:
    """Say what home knows of `site`, and what to do about it."""
    if site.written_off:
        return f"The file of {site.name} was written off. If it is found, you can still merge it."
    if site.outdated:
        return f"The slots of {site.name} are out of date. Merge its file, and then reissue it."
    if not site.last_merge:
        return f"Nothing from {site.name} is merged yet, so home cannot count what it has allocated."
    return f"The counts of {site.name} are from its last merge. To renew its slots, merge its file and reissue it."


class SitesPane(Pane):
    BINDINGS = [
        bind_key("s", "screen.issue_new_site"),
        bind_key("m", "screen.execute('merge')"),
        bind_key("w", "screen.execute('write_off')"),
        bind_key("k", "screen.execute('kits')"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._menu = Menu(lambda _: self.action_reissue(), classes="panel")
        self._advice, self._key_hints = PlainText(id="site-advice"), PlainText()

    def compose(self) -> ComposeResult:
        yield from (self._menu, self._advice, self._key_hints)

    def get_initial_focus(self) -> Menu:
        return self._menu

    def get_selected_site(self) -> str:
        return str(option.id) if (option := self._menu.highlighted_option) else ""

    def on_resize(self) -> None:
        if self.status:
            self.show(self.status)

    def show(self, status: Status) -> None:
        """List the sites, and keep the highlight on the same one."""
        super().show(status)
        selected_name, sites = self.get_selected_site(), sort_sites(status)
        heading, *lines = format_sites_table(sites, (self._menu.size.width or self.app.size.width - 2) - 1)
        self._menu.set_options(
            [Option(heading, disabled=True), *map(Option, lines, (site.name for site in sites), strict=True)]
        )
        self._menu.highlighted = self._menu.get_option_index(selected_name) if selected_name in status.sites else 1
        free_text = format_count(count_free_slots(status), "free slot")
        self._menu.border_title = f"{format_count(len(sites), 'site')}, and {free_text} at home"
        hints = [
            ("enter", "Reissue", "screen.execute('site')"),
            ("m", "Merge", "screen.execute('merge')"),
            ("w", "Write off", "screen.execute('write_off')"),
            ("s", "New site", "screen.issue_new_site"),
        ]
        if has_sealed_sites(status):
            hints.append(("k", "Kits", "screen.execute('kits')"))
        self._key_hints.set_text(format_key_hints(*hints))

    def on_option_list_option_highlighted(self) -> None:
        if self.status and (site := self.status.sites.get(self.get_selected_site())):
            self._advice.set_text(Text(_describe_site(site)))

    async def action_reissue(self) -> None:
        await self.run_action("screen.execute('site')")
