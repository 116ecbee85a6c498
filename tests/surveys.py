"""Mock survey servers on loopback. Central replays recorded responses; the others follow their published APIs."""

import csv
import io
import json
import threading
import time
import zipfile
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.helpers import DATA
from tsna_sdk import sync

USER = "admin@example.invalid"
SECRET = "correct-horse-battery"
LOGIN_PAGE = b"<!DOCTYPE html><html><form>Sign in to the guest network</form></html>"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    time: float


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}
    disconnects: bool = False
    """Whether the server closes the connection after half of the body."""


def read_recording(number):
    return next((DATA / "central").glob(f"{number:02}-*")).read_bytes()


def create_json_response(data, status=200):
    return Response(status, json.dumps(data).encode())


def create_zip(tables):
    """Create a zip file from a mapping of file names to rows."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file_name, rows in tables.items():
            archive.writestr(zipfile.ZipInfo(file_name), _format_csv(rows), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _format_csv(rows):
    text = io.StringIO(newline="")
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


class MockServer:
    """`faults` maps a path suffix to a function that receives the correct response and returns the one to send."""

    def __init__(self):
        self.requests = []
        self.faults = {}
        server = self

        class Handler(BaseHTTPRequestHandler):
            def dispatch_request(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                query = dict(parse_qsl(url.query))
                request = Request(self.command, url.path, query, dict(self.headers), body, time.monotonic())
                server.requests.append(request)
                response = server.handle_request(request)
                for suffix, inject_fault in server.faults.items():
                    if url.path.endswith(suffix):
                        response = inject_fault(response)
                self.send_response(response.status)
                for name, value in {"Content-Length": len(response.body), **response.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(response.body[: len(response.body) // 2] if response.disconnects else response.body)

            do_GET = do_POST = do_PATCH = dispatch_request

            def log_message(self, *_):
                pass

        self._http_server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._http_server.server_port}"
        self.login = sync.Login(self.host, SECRET, USER)
        threading.Thread(target=self._http_server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._http_server.shutdown()
        self._http_server.server_close()


class MockCentral(MockServer):
    """One form and one entity list. The UUIDs of deleted and purged entities cannot be reused."""

    def __init__(self):
        super().__init__()
        self.url = f"http://{self.host}/#/projects/1/forms/endline/submissions"
        self.export = read_recording(28)
        self.fields = read_recording(10)
        self.has_session = False
        self.properties = None
        self.entities = {}
        self.entity_snapshots = []
        self._versions = {}
        self._deleted_uuids = set()
        self._purged_uuids = set()

    def read_tables(self):
        with zipfile.ZipFile(io.BytesIO(self.export)) as archive:
            return {name: list(csv.reader(io.StringIO(archive.read(name).decode()))) for name in archive.namelist()}

    def edit_submission(self, subject_id, values):
        """Overwrite the columns in `values`."""
        tables = self.read_tables()
        header, *rows = tables["endline.csv"]
        for row in rows:
            if row[1] == subject_id:
                row[:] = (dict(zip(header, row, strict=True)) | values).values()
        self.export = create_zip(tables)

    def delete_submission(self, subject_id):
        tables = self.read_tables()
        tables["endline.csv"] = [row for row in tables["endline.csv"] if row[1] != subject_id]
        self.export = create_zip(tables)

    def rename_income_to_earnings(self):
        self.export = read_recording(60)
        self.fields = read_recording(10).replace(b"income", b"earnings")

    def set_form(self, paths, tables):
        """Replace the fields and the export. A path that ends in * is a repeat group; tables are CSV lines."""
        fields = [{"path": path.rstrip("*"), "type": "repeat" if path.endswith("*") else "string"} for path in paths]
        self.fields = json.dumps(fields).encode()
        self.export = create_zip({f"{name}.csv": csv.reader(lines) for name, lines in tables.items()})

    def delete_entity(self, subject_id, purge=False):
        uuid = next(uuid for uuid, data in self.entities.items() if data["subject_id"] == subject_id)
        del self.entities[uuid]
        (self._purged_uuids if purge else self._deleted_uuids).add(uuid)

    def handle_request(self, request):
        if request.path == "/v1/sessions":
            self.has_session = json.loads(request.body) == {"email": USER, "password": SECRET}
            return Response(200, read_recording(2)) if self.has_session else Response(401, read_recording(1))
        if not self.has_session or request.headers.get("Authorization") != "Bearer REDACTED":
            return Response(401, read_recording(54))
        path = request.path.removeprefix("/v1/projects/1/")
        if path == "forms/endline/fields":
            return Response(200, self.fields)
        if path == "forms/endline/submissions.csv.zip":
            etag = f'W/"{sha256(self.export).hexdigest()}"'
            if request.headers.get("If-None-Match") == etag:
                return Response(304)
            return Response(200, self.export, {"ETag": etag})
        if path == "datasets":
            self.properties = []
            return Response(200, read_recording(4))
        if path.startswith("datasets/") and self.properties is not None:
            response = self._handle_dataset_request(request, path.split("/")[2:])
            self.entity_snapshots.append(list(self.entities.values()))
            return response
        return Response(404, read_recording(58))

    def _handle_dataset_request(self, request, segments):
        payload = json.loads(request.body or "{}")
        match request.method, segments:
            case "GET", []:
                return create_json_response({"properties": [{"name": name} for name in self.properties]})
            case "POST", ["properties"]:
                self.properties.append(payload["name"])
                return Response(200, read_recording(6))
            case "GET", ["entities.csv"]:
                rows = [
                    [uuid, *map(data.get, self.properties), self._versions.get(uuid, 1)]
                    for uuid, data in self.entities.items()
                ]
                return Response(200, _format_csv([["__id", *self.properties, "__version"], *rows]).encode())
            case "GET", ["entities"]:
                return create_json_response([{"uuid": uuid} for uuid in self._deleted_uuids])
            case "POST", ["entities"]:
                return self._create_entities({entity["uuid"]: entity["data"] for entity in payload["entities"]})
            case "PATCH", ["entities", uuid]:
                version = self._versions.get(uuid, 1)
                if int(request.query["baseVersion"]) != version:
                    return create_json_response({"code": 409.15, "message": "The version is stale."}, 409)
                self.entities[uuid] = payload["data"]
                self._versions[uuid] = version + 1
                return Response(200, read_recording(46))

    def _create_entities(self, entities):
        if uuids := sorted(entities.keys() & (self._deleted_uuids | self._purged_uuids)):
            error = json.loads(read_recording(44)) | {"details": {"entityUuids": uuids}}
            return create_json_response(error, 409)
        if entities.keys() & self.entities.keys():
            return Response(409, read_recording(37))
        self.entities |= entities
        return Response(200, read_recording(36))


class MockKobo(MockServer):
    """One form, with an optional undeployed draft. Pages are shorter than requested, as under a server's own limit."""

    PAGE_SIZE = 7

    def __init__(self):
        super().__init__()
        self.url = f"http://{self.host}/#/forms/aB3/summary"
        self.deployed_form = {"survey": [{"name": "subject_id"}, {"name": "income"}]}
        self.draft_form = None
        self.submissions = []

    def add_submission(self, answers, status=None):
        submission_id = 10 * (len(self.submissions) + 1)
        metadata = {
            "_id": submission_id,
            "_uuid": f"u{submission_id}",
            "__version__": "v1",
            "meta/instanceID": f"uuid:u{submission_id}",
            "_attachments": [{"filename": "photo.jpg"}],
            "_geolocation": [None, None],
            "_validation_status": {"uid": status} if status else {},
        }
        self.submissions.append(metadata | answers)

    def handle_request(self, request):
        if request.headers.get("Authorization") != f"Token {SECRET}":
            return create_json_response({"detail": "Invalid token."}, 401)
        if request.path == "/api/v2/assets/aB3/":
            versions = {"version_id": "v2" if self.draft_form else "v1", "deployed_version_id": "v1"}
            return create_json_response({"content": self.draft_form or self.deployed_form, **versions})
        if request.path == "/api/v2/assets/aB3/versions/v1/":
            return create_json_response({"content": self.deployed_form})
        last_id = json.loads(request.query["query"])["_id"]["$gt"]
        page = [submission for submission in self.submissions if submission["_id"] > last_id][: self.PAGE_SIZE]
        return create_json_response({"results": page})


class MockRedcap(MockServer):
    """One project, which is longitudinal if it has `events`. Exports of `refused_contents` fail with status 403."""

    def __init__(self):
        super().__init__()
        self.url = f"http://{self.host}/api/"
        self.rows = []
        self.events = []
        self.refused_contents = set()

    def handle_request(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if form.get("token") != SECRET or form["content"] in self.refused_contents:
            return create_json_response({"error": "You do not have permissions to use the API"}, 403)
        match form["content"]:
            case "metadata":
                return create_json_response([{"field_name": "record_id"}, {"field_name": "income"}])
            case "project":
                return create_json_response({"is_longitudinal": int(bool(self.events))})
            case "event" if self.events:
                return create_json_response([{"unique_event_name": event} for event in self.events])
            case "event":
                return create_json_response({"error": "You cannot export events for classic projects"}, 400)
        if "fields[0]" in form:
            return create_json_response([{"record_id": row["record_id"]} for row in self.rows])
        record_ids = {value for name, value in form.items() if name.startswith("records[")}
        rows = [row for row in self.rows if row["record_id"] in record_ids]
        return create_json_response(
            [{column: value for column, value in row.items() if _is_exported(column, form)} for row in rows]
        )


def _is_exported(column, form):
    """REDCap exports the data access group and the survey fields only on request."""
    if column == "redcap_data_access_group":
        return form.get("exportDataAccessGroups") == "true"
    if column == "redcap_survey_identifier" or column.endswith("_timestamp"):
        return form.get("exportSurveyFields") == "true"
    return True
