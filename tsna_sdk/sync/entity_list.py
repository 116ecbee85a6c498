"""Pushes arms or kit numbers to an ODK Central entity list. A push is idempotent, and an id gets at most one arm."""

import csv
import io
import re
from hashlib import sha256
from http import HTTPStatus
from itertools import batched
from typing import NamedTuple
from uuid import UUID

from pydantic import BaseModel

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.errors import InvalidInput, SyncError
from tsna_sdk.model.formatting import format_count, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.subjects import INACTIVE_STATES
from tsna_sdk.sync.central import CentralClient
from tsna_sdk.sync.http_client import JsonObject, Response

BATCH_SIZE = 1_000
# Central's error codes for the UUID of a deleted or purged entity, and for a stale baseVersion.
_DELETED_UUID_CODE = "409.19"
_STALE_VERSION_CODE = "409.15"


class Entity(NamedTuple):
    """The properties of an entity."""

    subject_id: str
    arm: str = ""
    kit: str = ""

    @property
    def is_allocated(self) -> bool:
        return bool(self.arm or self.kit)

    @property
    def id_key(self) -> str:
        return match_key(self.subject_id.strip())


type Entities = dict[str, Entity]
"""By UUID."""


class _Dataset(BaseModel):
    properties: list[JsonObject] = []


def check_list_name(list_name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", list_name):
        raise InvalidInput(
            "push must be an entity list name of at most 64 letters, digits, hyphens and underscores that starts "
            f"with a letter, got {quote_text(list_name)}."
        )


def build_entities(reader: TrialReader, namespace: str) -> Entities:
    """Build each subject's entity. A sealed subject has a kit and no arm, and a void or withdrawn one has neither."""
    allocation_ids = reader.list_allocation_ids()
    entities = {}
    for subject in reader.iter_subjects():
        if not subject.arm and not subject.kit:
            continue
        # The allocation event's id is equal at home and at a site, and survives an amended subject id.
        digest = sha256(f"{namespace} {allocation_ids[subject.position - 1]}".encode()).digest()
        # Central accepts only the format of version 4.
        uuid = str(UUID(bytes=digest[:16], version=4))
        if subject.state in INACTIVE_STATES:
            entities[uuid] = Entity(subject.subject)
        elif subject.kit:
            entities[uuid] = Entity(subject.subject, kit=str(subject.kit))
        else:
            entities[uuid] = Entity(subject.subject, arm=str(subject.arm))
    return entities


def push_entities(central: CentralClient, list_name: str, expected: Entities, dry_run: bool) -> str:
    """Send the differences between the list and `expected`, and return a summary."""
    entity_list = _EntityList(central, list_name)
    existing = entity_list.fetch_entities()
    foreign = [entity for uuid, entity in existing.items() if uuid not in expected and entity.is_allocated]
    _check_no_conflicts(list_name, expected, foreign)

    foreign_ids = {entity.id_key for entity in foreign}
    changed = {uuid: entity for uuid, entity in expected.items() if existing.get(uuid, entity) != entity}
    new = {
        uuid: entity
        for uuid, entity in expected.items()
        if uuid not in existing and entity.is_allocated and entity.id_key not in foreign_ids
    }
    deleted_uuids = entity_list.fetch_deleted_uuids() & new.keys() if new else set()
    if not dry_run:
        entity_list.create_schema()
        # Entities give up their old ids first, so that an interrupted push leaves no id with two arms.
        claimed_ids = {entity.id_key for uuid, entity in changed.items() if entity.id_key != existing[uuid].id_key}
        for uuid, entity in changed.items():
            if existing[uuid].id_key in claimed_ids:
                entity_list.update_entity(uuid, Entity(entity.subject_id))
        for uuid, entity in changed.items():
            entity_list.update_entity(uuid, entity)
        for batch in batched([uuid for uuid in new if uuid not in deleted_uuids], BATCH_SIZE, strict=False):
            deleted_uuids |= entity_list.create_entities({uuid: new[uuid] for uuid in batch})

    counts = f"{format_count(len(new) - len(deleted_uuids), 'new subject')} and {format_count(len(changed), 'change')}"
    summary = f"{'Would push' if dry_run else 'Pushed'} {counts} to the list {list_name}."
    if deleted_ids := [entity.subject_id for uuid, entity in new.items() if uuid in deleted_uuids]:
        summary += f" Skipped the subjects whose entities were deleted on the server: {format_list(deleted_ids)}."
    return summary


def _check_no_conflicts(list_name: str, expected: Entities, foreign: list[Entity]) -> None:
    """Raise if an entity that this trial did not create gives one of its subjects a different arm or kit."""
    # An allocated subject takes precedence over a void one with the same id.
    by_id = {entity.id_key: entity for entity in sorted(expected.values(), key=lambda entity: entity.is_allocated)}
    conflicting_ids = dict.fromkeys(
        quote_text(subject.subject_id)
        for entity in foreign
        if (subject := by_id.get(entity.id_key)) and (subject.arm, subject.kit) != (entity.arm, entity.kit)
    )
    if conflicting_ids:
        raise SyncError(
            f"The list {quote_text(list_name)} already has a different arm or kit for "
            f"{format_list(conflicting_ids)}, from another trial, site or user. Nothing was pushed. "
            "Delete those entities on Central, or use another list."
        )


class _EntityList:
    """The requests for one entity list, which the API calls a dataset."""

    def __init__(self, central: CentralClient, name: str) -> None:
        self._central = central
        self._http = central.http
        self._name = name
        self._path = f"{central.project_path}/datasets/{name}"
        self._versions: dict[str, int] = {}
        response = central.send_request("GET", self._path, allowed_statuses=[HTTPStatus.NOT_FOUND])
        self._dataset = self._http.parse_json(response, _Dataset) if response.status == HTTPStatus.OK else None

    def fetch_entities(self) -> Entities:
        """Fetch the entities that are not deleted, and store their versions for `update_entity`."""
        if self._dataset is None:
            return {}
        response = self._central.send_request("GET", f"{self._path}/entities.csv")
        reader = csv.DictReader(io.StringIO(response.body.decode("utf-8-sig", "replace"), newline=""), restval="")
        try:
            rows = {row["__id"]: row for row in reader}
            self._versions = {uuid: int(row["__version"]) for uuid, row in rows.items()}
        except csv.Error, KeyError, ValueError:
            raise self._http.create_body_error(response) from None
        if "__id" not in (reader.fieldnames or ()):
            raise self._http.create_body_error(response)
        return {
            uuid: Entity(row.get("subject_id") or row.get("label", ""), row.get("arm", ""), row.get("kit", ""))
            for uuid, row in rows.items()
        }

    def fetch_deleted_uuids(self) -> set[str]:
        """Fetch the UUIDs of deleted entities. Central purges these after 30 days, and then no longer lists them."""
        if self._dataset is None:
            return set()
        response = self._central.send_request("GET", f"{self._path}/entities", params={"deleted": "true"})
        return {str(entity.get("uuid")) for entity in self._http.parse_json(response, list[JsonObject])}

    def create_schema(self) -> None:
        """Create the list and any missing properties."""
        if self._dataset is None:
            self._create_if_missing(f"{self._central.project_path}/datasets", self._name)
        property_names = [entry.get("name") for entry in self._dataset.properties] if self._dataset else []
        for name in Entity._fields:
            if name not in property_names:
                self._create_if_missing(f"{self._path}/properties", name)

    def _create_if_missing(self, path: str, name: str) -> None:
        self._central.send_request("POST", path, allowed_statuses=[HTTPStatus.CONFLICT], json={"name": name})

    def create_entities(self, entities: Entities) -> set[str]:
        """Create `entities`, except those with a deleted or purged UUID. Return the UUIDs that were skipped."""
        remaining = entities
        while remaining:
            payload = [{"uuid": uuid, **_serialize_entity(entity)} for uuid, entity in remaining.items()]
            response = self._central.send_request(
                "POST",
                f"{self._path}/entities",
                allowed_statuses=[HTTPStatus.CONFLICT],
                json={"entities": payload, "source": {"name": "TSNA", "size": len(payload)}},
            )
            error_code = self._parse_error_code(response)
            if response.status == HTTPStatus.OK:
                break
            # One deleted UUID fails the whole batch, and the response names every such UUID.
            accepted = {uuid: entity for uuid, entity in remaining.items() if uuid.encode() not in response.body}
            if error_code != _DELETED_UUID_CODE or accepted == remaining:
                raise self._http.create_status_error(response)
            remaining = accepted
        return entities.keys() - remaining.keys()

    def update_entity(self, uuid: str, entity: Entity) -> None:
        """Overwrite an entity's properties, unless it has changed since `fetch_entities`."""
        response = self._central.send_request(
            "PATCH",
            f"{self._path}/entities/{uuid}",
            allowed_statuses=[HTTPStatus.CONFLICT],
            params={"baseVersion": self._versions[uuid]},
            json=_serialize_entity(entity),
        )
        if self._parse_error_code(response) == _STALE_VERSION_CODE:
            raise SyncError(f"The entity of {quote_text(entity.subject_id)} changed during the push. Push again.")
        if response.status != HTTPStatus.OK:
            raise self._http.create_status_error(response)
        self._versions[uuid] += 1

    def _parse_error_code(self, response: Response) -> object:
        """Return Central's error code, or None after a success. Raise if the body is not a JSON object."""
        return self._http.parse_json(response, dict[str, object]).get("code")


def _serialize_entity(entity: Entity) -> JsonObject:
    return {"label": entity.subject_id, "data": entity._asdict()}
