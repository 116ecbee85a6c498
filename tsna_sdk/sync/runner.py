"""Runs a sync: downloads every linked form, imports each, and optionally pushes the arms."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.model.errors import DuplicateSubject, InvalidInput, SyncError, TableError, TrialBusy, UnknownSubject
from tsna_sdk.model.formatting import format_lines, quote_text
from tsna_sdk.model.job_results import Intake, Problem
from tsna_sdk.model.remedies import Message, suggest_call
from tsna_sdk.sync import redcap
from tsna_sdk.sync.addresses import ServerKind, parse_address
from tsna_sdk.sync.central import CentralClient
from tsna_sdk.sync.columns import create_source
from tsna_sdk.sync.downloads import Download
from tsna_sdk.sync.entity_list import build_entities, check_list_name, push_entities
from tsna_sdk.sync.http_client import HttpClient
from tsna_sdk.sync.kobo import KoboClient
from tsna_sdk.sync.linking import Link, bind_stored_link, check_link_exists, links
from tsna_sdk.sync.logins import Login, LoginPrompt, LoginResolver
from tsna_sdk.tables import RosterResult, import_outcomes, import_roster
from tsna_sdk.tables.commands.consistency import check_deleted_outcomes

MIN_WATCH_INTERVAL_SECONDS = 10

type ServerClient = CentralClient | KoboClient | redcap.RedcapClient

_CLIENT_CLASSES: dict[ServerKind, type[ServerClient]] = {
    "central": CentralClient,
    "kobo": KoboClient,
    "redcap": redcap.RedcapClient,
}


@dataclass(frozen=True)
class Synced:
    """The result of one sync or dry run. It is false if there are problems.

    Attributes:
        results: By link name, an `Intake` for outcomes or a `RosterResult` for a roster. A link that has no
            submissions, or that could not be read, has no entry.
        problems: The reasons why a link, or some of its rows, could not be imported. Each message starts with the
            link's name.
        notes: Other information, such as a summary of the push.

    Example:
        >>> print(sync.Synced({"endline": Intake(new=12, written=True)}, [], []))
        endline: 12 new, 0 unchanged, 0 missing, 0 still pending, 0 problems.
    """

    results: dict[str, Intake | RosterResult]
    problems: list[Problem]
    notes: list[str]

    def __bool__(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        messages: list[object] = []
        for link_name, result in self.results.items():
            if isinstance(result, Intake):
                suffix = "" if result.written else " Nothing was written."
                messages += [f"{link_name}: {result}.{suffix}", *result.other_notes]
            else:
                messages.append(Message(f"{link_name}: ", result))
        return format_lines([*messages, *self.notes], max_count=100)


def run(
    trial: Experiment,
    *,
    only: str | None = None,
    dry_run: bool = False,
    correct: str | None = None,
    skip_problems: bool = False,
    push: str | None = None,
    login: Login | None = None,
    ask: LoginPrompt | None = None,
    sign_in_again: bool = False,
) -> Synced:
    """Download and import each linked form, rosters first. A form that has a problem is not imported.

    Args:
        trial: The open trial.
        only: The name of the only link to pull.
        dry_run: Report the result, and change neither the trial nor the server.
        correct: A reason for recording edited submissions as corrections.
        skip_problems: Record the outcomes that have no problem.
        push: The name of an entity list on ODK Central that receives each subject's arm or kit number. Every device in
            the project can read it.
        login: A login for one host. It takes precedence over the environment and the keyring.
        ask: Called when a host has no login, with the host and whether it requires an email address.
        sign_in_again: Ignore the logins in the environment and the keyring.

    Returns:
        The result. Problems with submissions do not raise, so check whether it is true.

    Raises:
        SyncError: A server is unreachable, refuses a request or sends an invalid response, or the entity list has a
            different arm for a subject. The trial is unchanged, unless the error is in the push.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = sync.link(trial, "https://central.example.org/projects/1/forms/endline")
        >>> sync.run(trial)
        Traceback (most recent call last):
        SyncError: There is no login for central.example.org. ...
    """
    logins = LoginResolver(login, ask, sign_in_again)
    with closing(_SyncSession(trial, logins, only, push, correct, skip_problems, dry_run=dry_run)) as session:
        return session.run_sync()


def watch(
    trial: Experiment,
    every: float = 300,
    *,
    only: str | None = None,
    correct: str | None = None,
    skip_problems: bool = False,
    push: str | None = None,
    login: Login | None = None,
    ask: LoginPrompt | None = None,
    sign_in_again: bool = False,
) -> Iterator[Synced]:
    """Sync repeatedly in one session. After the first sync, a server's failure is reported as a problem.

    Args:
        trial: The open trial.
        every: The interval between syncs in seconds, at least 10.
        only: As for `run`.
        correct: As for `run`.
        skip_problems: As for `run`.
        push: As for `run`.
        login: As for `run`.
        ask: As for `run`.
        sign_in_again: As for `run`.

    Returns:
        An infinite iterator over the result of each sync.

    Raises:
        SyncError: The first sync fails.

    Example:
        >>> next(sync.watch(Experiment.create("maize.tsna", Design(budget=40))))
        Traceback (most recent call last):
        SyncError: No form is linked to this trial. ...
    """
    # Negated, so that NaN is rejected too.
    if not every >= MIN_WATCH_INTERVAL_SECONDS:
        raise InvalidInput(f"every must be at least {MIN_WATCH_INTERVAL_SECONDS} seconds, got {every:g} seconds.")
    logins = LoginResolver(login, ask, sign_in_again)
    with closing(_SyncSession(trial, logins, only, push, correct, skip_problems, dry_run=False)) as session:
        result = session.run_sync()
        while True:
            yield result
            time.sleep(every)
            try:
                result = session.run_sync()
            except (SyncError, TrialBusy) as error:
                result = Synced({}, [Problem((), None, error.message)], [])


class _SyncSession:
    """The clients of a trial's links, which stay signed in between syncs. The arguments are those of `run`."""

    def __init__(
        self,
        trial: Experiment,
        logins: LoginResolver,
        only: str | None,
        push: str | None,
        correct: str | None,
        skip_problems: bool,
        *,
        dry_run: bool,
    ) -> None:
        self._trial = trial
        self._logins = logins
        self._list_name = push
        self._correction_reason = correct
        self._skip_problems = skip_problems
        self._dry_run = dry_run
        self._links = _select_links(trial, only)
        self._addresses = {link.name: parse_address(link.url) for link in self._links}
        self._push_link_name = None
        if push is not None:
            check_list_name(push)
            self._push_link_name = self._select_push_link()
        self._clients: dict[str, ServerClient] = {}
        self._exit_stack = ExitStack()

    def close(self) -> None:
        self._exit_stack.close()

    def run_sync(self) -> Synced:
        """Download all links before importing any, so that a server's failure leaves the trial unchanged."""
        result = Synced({}, [], [])
        downloads = [self._download_link(link) for link in self._links]
        if not self._logins.save_logins():
            result.notes.append("This computer has no keyring that TSNA can use, so the login was not stored.")
        for link, download in zip(self._links, downloads, strict=True):
            if isinstance(download, TableError):
                result.problems.append(Problem((), None, Message(f"{link.name}: ", download)))
            elif download.is_empty:
                result.notes.append(f"{link.name} has no submissions yet.")
            else:
                self._import_download(link, download, result)
        if self._list_name and self._push_link_name:
            result.notes.append(self._push_arms(self._list_name, self._push_link_name))
        return result

    def _select_push_link(self) -> str:
        """Return the name of a link to the one ODK Central project."""
        link_names = {
            (address.base_url, address.project_id): link_name
            for link_name, address in self._addresses.items()
            if address.kind == "central"
        }
        if len(link_names) != 1:
            raise InvalidInput(
                f"push requires links to exactly 1 ODK Central project, got {len(link_names)}. "
                "Link a form on Central or, if there are several projects, sync only one link."
            )
        return next(iter(link_names.values()))

    def _get_client(self, link_name: str) -> ServerClient:
        """Return a link's client, creating it on first use."""
        if link_name not in self._clients:
            address = self._addresses[link_name]
            login = self._logins.resolve_login(address, link_name)
            interval = redcap.MIN_REQUEST_INTERVAL_SECONDS if address.kind == "redcap" else 0
            http = self._exit_stack.enter_context(closing(HttpClient(address, login.secret, interval)))
            self._clients[link_name] = _CLIENT_CLASSES[address.kind](http, login)
        return self._clients[link_name]

    def _download_link(self, link: Link) -> Download | TableError:
        """Download a link's submissions. An error in its options is returned, since it affects no other link."""
        try:
            download = self._get_client(link.name).download_submissions(link)
        except TableError as error:
            return error
        is_empty = download.is_empty or (link.roster and download.is_event_empty)
        if is_empty and self._has_imported_events(link):
            raise SyncError(
                f"{self._addresses[link.name].host} sent no submissions for the link {quote_text(link.name)}, which "
                "had some in an earlier sync. Nothing was changed. Check the form and the login's permissions."
            )
        return download

    def _has_imported_events(self, link: Link) -> bool:
        return query_trial(self._trial, lambda reader: reader.has_imported_events(link.source))

    def _import_download(self, link: Link, download: Download, result: Synced) -> None:
        """Import one link's download, and add its counts, notes and problems to `result`."""
        notes = list(download.notes)
        problems: list[Problem] = []
        try:
            link = bind_stored_link(self._trial, link)
            source, options = create_source(download, link, self._trial.design, notes), link.import_options
            if download.is_event_empty:
                # There is nothing to import, but values from an earlier sync now lack a submission.
                problems = query_trial(
                    self._trial, lambda reader: list(check_deleted_outcomes(reader, link.source, [], set()))
                )
            elif link.roster:
                result.results[link.name] = import_roster(self._trial, source, options, dry_run=self._dry_run)
            else:
                intake = import_outcomes(
                    self._trial,
                    source,
                    options,
                    dry_run=self._dry_run,
                    correct=self._correction_reason,
                    skip_problems=self._skip_problems,
                )
                result.results[link.name] = intake
                problems = intake.problems
        except (InvalidInput, DuplicateSubject, UnknownSubject) as error:
            problems = [Problem((), None, error.message)]
        result.notes.extend(f"{link.name}: {note}" for note in dict.fromkeys(notes))
        for problem in problems:
            result.problems.append(Problem((), problem.subject, Message(f"{link.name}: ", problem.message)))

    def _push_arms(self, list_name: str, link_name: str) -> str:
        """Push to the entity list in the project of `link_name`, and return a summary."""
        central = self._get_client(link_name)
        assert isinstance(central, CentralClient)
        namespace = f"{self._addresses[link_name].project_id} {list_name}"
        entities = query_trial(self._trial, lambda reader: build_entities(reader, namespace))
        try:
            return push_entities(central, list_name, entities, self._dry_run)
        except SyncError as error:
            raise SyncError("The pull completed, but the push failed. ", error) from None


def _select_links(trial: Experiment, only: str | None) -> list[Link]:
    """Return the link named `only`, or all links if it is None."""
    links_by_name = links(trial)
    if not links_by_name:
        raise SyncError("No form is linked to this trial. Link one with ", suggest_call("link"), ".")
    if only is None:
        return list(links_by_name.values())
    check_link_exists("only", only, links_by_name)
    return [links_by_name[only]]
