"""The ODK Central client. It downloads submissions as CSV, because OData parses the text 1,250 as 1."""

import io
import zipfile
from collections.abc import Collection
from http import HTTPStatus
from itertools import islice
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, Field

from tsna_sdk.model.errors import SyncError, TableError
from tsna_sdk.sync.central_fields import FormField, find_column_changes
from tsna_sdk.sync.downloads import Download, open_archive
from tsna_sdk.sync.http_client import HttpClient, Response
from tsna_sdk.sync.linking import Link
from tsna_sdk.sync.logins import Login


class _Session(BaseModel):
    token: str = Field(min_length=1)


class CentralClient:
    """A session on one project."""

    def __init__(self, http: HttpClient, login: Login) -> None:
        self.http = http
        self.project_path = f"/v1/projects/{http.address.project_id}"
        self._login = login
        self._token = ""
        self._cached_download: Download | None = None
        self._cached_fields: list[FormField] = []
        self._cached_etag: str | None = None

    def send_request(self, method: str, path: str, allowed_statuses: Collection[int] = (), **options: Any) -> Response:
        """Send an authenticated request. Sign in first if there is no session, or if the session has expired."""
        if self._token:
            response = self._send_with_token(method, path, (*allowed_statuses, HTTPStatus.UNAUTHORIZED), **options)
            if response.status != HTTPStatus.UNAUTHORIZED:
                return response
        self._token = self._sign_in()
        return self._send_with_token(method, path, allowed_statuses, **options)

    def _send_with_token(self, method: str, path: str, allowed_statuses: Collection[int], **options: Any) -> Response:
        options["headers"] = options.get("headers", {}) | {"Authorization": f"Bearer {self._token}"}
        return self.http.send_request(
            method, path, idempotent=method == "GET", allowed_statuses=allowed_statuses, **options
        )

    def _sign_in(self) -> str:
        """Create a session, and return its token."""
        credentials = {"email": self._login.user, "password": self._login.secret}
        response = self.http.send_request("POST", "/v1/sessions", allowed_statuses=(400, 401), json=credentials)
        if response.status != HTTPStatus.OK:
            raise SyncError(
                f"{self.http.address.host} refused the email address and password. Sign in with valid credentials."
            )
        token = self.http.parse_json(response, _Session).token
        self.http.secrets.add(token)
        return token

    def download_submissions(self, link: Link) -> Download:
        """Download the zip export, which includes the repeat groups, and in which truncation is detectable."""
        form_path = f"{self.project_path}/forms/{quote(self.http.address.form_id, safe='')}"
        fields = self.http.parse_json(self.send_request("GET", f"{form_path}/fields"), list[FormField])
        # The export's ETag does not change with the form's version, so the fields are compared too.
        etag = self._cached_etag if fields == self._cached_fields else None
        response = self.send_request(
            "GET",
            f"{form_path}/submissions.csv.zip",
            allowed_statuses=[HTTPStatus.NOT_MODIFIED] if etag else [],
            params={"attachments": "false", "deletedFields": "true"},
            headers={"If-None-Match": etag} if etag else {},
        )
        if response.status != HTTPStatus.NOT_MODIFIED or self._cached_download is None:
            self._cached_download = self._inspect_export(response, fields)
            self._cached_fields, self._cached_etag = fields, response.etag
        return self._cached_download

    def _inspect_export(self, response: Response, fields: list[FormField]) -> Download:
        """Check that the export is readable, and compare its columns with the form's current `fields`."""
        host = self.http.address.host
        if not zipfile.is_zipfile(io.BytesIO(response.body)):
            raise self.http.create_body_error(response)
        try:
            with open_archive(response.body) as sheets:
                first_rows = [[row for _, row in islice(sheet.iter_rows(None), 2)] for sheet in sheets]
                if not all(first_rows):
                    raise self.http.create_body_error(response._replace(body=b""))
                if any("not decrypted" in rows[-1] for rows in first_rows):
                    raise SyncError(
                        f"The form on {host} is encrypted. Export it with its passphrase, and import that file."
                    )
                changes = {sheet.name: find_column_changes(sheet, fields) for sheet in sheets}
        except TableError as error:
            raise SyncError(f"The export from {host} cannot be read. ", error) from None
        return Download(response.body, is_empty=all(len(rows) == 1 for rows in first_rows), changes=changes)
