"""The KoboToolbox client. Submissions have no modification time, so every pull reads all of them."""

import json
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from tsna_sdk.sync.downloads import Download
from tsna_sdk.sync.http_client import HttpClient, JsonObject, Response
from tsna_sdk.sync.kobo_form import FormContent, build_download
from tsna_sdk.sync.linking import Link
from tsna_sdk.sync.logins import Login

PAGE_SIZE = 1_000


class _Version(BaseModel):
    content: FormContent


class _Asset(_Version):
    """`content` is that of `version_id`, the latest saved version, which may be an undeployed draft."""

    version_id: str | None = None
    deployed_version_id: str | None = None


class _Page(BaseModel):
    results: list[JsonObject]


class KoboClient:
    """Reads one form through API version 2."""

    def __init__(self, http: HttpClient, login: Login) -> None:
        self._http = http
        self._headers = {"Authorization": f"Token {login.secret.strip()}", "Accept": "application/json"}
        self._asset_path = f"/api/v2/assets/{http.address.form_id}/"

    def download_submissions(self, link: Link) -> Download:
        return build_download(self._fetch_deployed_form(), self._fetch_submissions())

    def _get_resource(self, relative_path: str, **options: Any) -> Response:
        return self._http.send_request("GET", self._asset_path + relative_path, headers=self._headers, **options)

    def _fetch_deployed_form(self) -> FormContent:
        """Fetch the version of the form that devices fill in."""
        asset = self._http.parse_json(self._get_resource(""), _Asset)
        if not asset.deployed_version_id or asset.deployed_version_id == asset.version_id:
            return asset.content
        response = self._get_resource(f"versions/{quote(asset.deployed_version_id, safe='')}/")
        return self._http.parse_json(response, _Version).content

    def _fetch_submissions(self) -> list[JsonObject]:
        """Paginate by id, because a deletion shifts offsets. Only an empty page is the last: servers cap page sizes."""
        submissions: list[JsonObject] = []
        while True:
            last_id = submissions[-1]["_id"] if submissions else -1
            query = json.dumps({"_id": {"$gt": last_id}})
            response = self._get_resource(
                "data/", params={"limit": PAGE_SIZE, "sort": json.dumps({"_id": 1}), "query": query}
            )
            page = self._http.parse_json(response, _Page).results
            if not page:
                return submissions
            ids = [submission.get("_id") for submission in page]
            if not all(isinstance(submission_id, int) and last_id < submission_id < 2**63 for submission_id in ids):
                raise self._http.create_body_error(response)
            submissions += sorted(page, key=lambda submission: submission["_id"])
