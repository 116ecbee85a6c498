"""The stored form of several members' baselines, which has each baseline's name once and not once for each member."""

from collections import defaultdict
from typing import Any

_FIELD_NAMES = "baselines", "previous"


def pack_baselines(fields: dict[str, Any]) -> None:
    """Replace each mapping from several members to their baselines by a list of tables, one for each set of names."""
    for field_name in _FIELD_NAMES:
        if len(by_member := fields.get(field_name) or {}) > 1:
            members_by_names = defaultdict(list)
            for member, values in by_member.items():
                members_by_names[tuple(values)].append(member)
            fields[field_name] = [
                {
                    "members": members,
                    "values": {name: [by_member[member][name] for member in members] for name in names},
                }
                for names, members in members_by_names.items()
            ]


def unpack_baselines(fields: dict[str, Any]) -> None:
    """Reverse `pack_baselines`."""
    for field_name in _FIELD_NAMES:
        if isinstance(tables := fields.get(field_name), list):
            fields[field_name] = {
                member: {name: column[index] for name, column in table["values"].items()}
                for table in tables
                for index, member in enumerate(table["members"])
            }
