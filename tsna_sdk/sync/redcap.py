"""The REDCap client. The API has no pagination, so it lists the record ids and then reads the records in batches."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

from pydantic import BaseModel

from tsna_sdk.model.errors import SyncError, TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.sync.columns import list_key_columns
from tsna_sdk.sync.downloads import Download, RecordTable, create_archive, list_columns
from tsna_sdk.sync.http_client import HttpClient, JsonObject
from tsna_sdk.sync.linking import Link
from tsna_sdk.sync.logins import Login
from tsna_sdk.tables.names import match_columns

BATCH_SIZE = 500
# At most 60 requests a minute. By default, REDCap bans an IP address that makes 600.
MIN_REQUEST_INTERVAL_SECONDS = 1.0
_EVENT = "redcap_event_name"
_SURVEY_IDENTIFIER = "redcap_survey_identifier"


class _Project(BaseModel):
    is_longitudinal: bool


class _Event(BaseModel):
    unique_event_name: str


class RedcapClient:
    """Reads the project that the login's token belongs to."""

    def __init__(self, http: HttpClient, login: Login) -> None:
        self._http = http
        self._token = login.secret.strip()

    def download_submissions(self, link: Link) -> Download:
        """Download all records. Raise `TableError` if `link` must select an event and selects no valid one."""
        id_field = self._fetch_id_field()
        project_events = self._fetch_events()
        rows = self._fetch_rows(id_field)
        selected_events = _get_selected_events(link)
        _check_event_selection(link, selected_events, project_events, rows)

        notes = []
        reached_events = {match_key(str(row.get(_EVENT))) for row in rows}
        # Without the project's events, a misspelled event cannot be told from one that has no records.
        is_event_empty = bool(rows and project_events and selected_events) and reached_events.isdisjoint(
            map(match_key, selected_events)
        )
        if is_event_empty:
            notes.append(f"No record has reached {format_list(map(quote_text, selected_events))} yet.")

        columns = list_columns(rows)
        # The importer would otherwise consider this column when it infers the id column.
        if not any(match_columns([_SURVEY_IDENTIFIER], name) for name in list_key_columns(link.import_options)):
            columns = [column for column in columns if column != _SURVEY_IDENTIFIER]
        archive = create_archive({"records": RecordTable(columns, rows)})
        return Download(archive, is_empty=not rows, notes=notes, is_event_empty=is_event_empty)

    def _export_content[T](self, content: str, schema: type[T], **parameters: str) -> T:
        form = {"token": self._token, "content": content, "format": "json", "returnFormat": "json", **parameters}
        return self._http.parse_json(self._http.send_request("POST", "/api/", data=form), schema)

    def _fetch_id_field(self) -> str:
        """Fetch the name of the record id field, which is the first in the data dictionary."""
        fields = self._export_content("metadata", list[JsonObject])
        if not fields or not fields[0].get("field_name"):
            raise SyncError(f"{self._http.address.host} listed no fields. Check the token's export rights.")
        return str(fields[0]["field_name"])

    def _fetch_events(self) -> list[str]:
        """Fetch a longitudinal project's event names. The list is empty for a classic project, or on a refusal."""
        # A token may have the right to export records, but not the project's design.
        with suppress(SyncError):
            if self._export_content("project", _Project).is_longitudinal:
                return [event.unique_event_name for event in self._export_content("event", list[_Event])]
        return []

    def _fetch_rows(self, id_field: str) -> list[JsonObject]:
        """Fetch a row for each record, event and repeat instance, and check that no record is missing."""
        id_rows = self._export_content("record", list[JsonObject], type="flat", **{"fields[0]": id_field})
        rows = []
        for record_ids in batched(self._list_record_ids(id_rows, id_field), BATCH_SIZE, strict=False):
            batch = self._export_content(
                "record",
                list[JsonObject],
                type="flat",
                exportSurveyFields="true",
                exportDataAccessGroups="true",
                **{f"records[{index}]": record_id for index, record_id in enumerate(record_ids)},
            )
            if set(self._list_record_ids(batch, id_field)) != set(record_ids):
                raise SyncError(f"{self._http.address.host} sent only some of the records that it listed. Sync again.")
            rows += batch
        return rows

    def _list_record_ids(self, rows: Sequence[JsonObject], id_field: str) -> list[str]:
        if not all(id_field in row for row in rows):
            raise SyncError(
                f"{self._http.address.host} omitted the record id field {quote_text(id_field)}. "
                "Check the token's export rights."
            )
        return list(dict.fromkeys(str(row[id_field]) for row in rows))


def _get_selected_events(link: Link) -> list[str]:
    """Return the values of the link's `where` filters on the event column."""
    where = link.import_options.where
    events = []
    for column, value in where.items() if isinstance(where, dict) else ():
        if match_columns([_EVENT], column):
            events += [str(event).strip() for event in (value if isinstance(value, list) else [value])]
    return events


def _check_event_selection(
    link: Link, selected_events: Sequence[str], project_events: Sequence[str], rows: Sequence[JsonObject]
) -> None:
    """Require a link to outcomes to select an event, even while only the baseline event has records."""
    event_keys = set(map(match_key, project_events))
    for event in selected_events:
        if project_events and match_key(event) not in event_keys:
            raise TableError(
                f"The project has no event {quote_text(event)}. Its events are {format_list(project_events, 40)}. "
                "Select one with ",
                suggest_options(where={_EVENT: "EVENT"}),
                ".",
            )
    if selected_events or link.roster or len(project_events) == 1:
        return
    if events := project_events or list(dict.fromkeys(str(row[_EVENT]) for row in rows if _EVENT in row)):
        raise TableError(
            f"The project is longitudinal, and its events include {format_list(events, 40)}. "
            "Replace the link with one that selects the outcome's event, as in ",
            suggest_options(where={_EVENT: project_events[-1] if project_events else "EVENT"}),
            ".",
        )
