"""Stores a trial's links. A link is a form's URL and the options for importing it."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ConfigDict, ValidationError

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial, set_bookmark
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.records import Readable
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.sync.addresses import parse_address
from tsna_sdk.tables.options import ImportOptions, list_option_names, merge_options

_BOOKMARK_KIND = "link"


class Link(Readable):
    """A form that `run` pulls.

    Attributes:
        name: The link's name, which is unique in the trial.
        url: The form's URL.
        roster: Whether the form enrolls subjects. Otherwise it supplies outcomes.
        options: The fields of `ImportOptions` that are set, by name.
        renamed: Maps each renamed question's old name to its new name. Either name reads all of its answers.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> print(sync.link(trial, "https://central.example.org/#/projects/1/forms/endline/submissions"))
        endline: outcomes from https://central.example.org/projects/1/forms/endline
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    name: str
    url: str
    roster: bool = False
    options: dict[str, Any] = {}
    renamed: dict[str, str] = {}

    @property
    def source(self) -> str:
        """The source name that the event log records for its imports."""
        return f"the form {self.name}"

    @property
    def import_options(self) -> ImportOptions:
        """The `options`, without any that do not apply to this kind of link."""
        option_names = list_option_names(self.roster)
        return ImportOptions(**{name: value for name, value in self.options.items() if name in option_names})

    def __str__(self) -> str:
        return f"{self.name}: {'a roster' if self.roster else 'outcomes'} from {self.url}"


def link(
    trial: Experiment,
    url: str,
    options: ImportOptions | None = None,
    *,
    name: str | None = None,
    roster: bool = False,
    renamed: Mapping[str, str] | None = None,
    **overrides: Any,
) -> Link:
    """Store a form's URL and import options in the trial. This requires neither a network nor a login.

    Args:
        trial: The open trial.
        url: The URL of a form on ODK Central or KoboToolbox, or of a REDCap server's API.
        options: How to read the submissions.
        name: The link's name, by default the form's id. An existing link with this name is replaced.
        roster: Whether the form enrolls subjects. If so, each sync allocates the new ones.
        renamed: Maps each renamed question's old name to its new name.
        overrides: Fields of `ImportOptions`, such as `id`, `outcome`, `missing` and `where`.

    Returns:
        The link.

    Raises:
        InvalidInput: `url` is not the HTTPS URL of a form, an option is unsupported, or another form's link has the
            default name.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> sync.link(trial, "https://central.example.org/projects/1/forms/endline", missing=[-999]).name
        'endline'
    """
    address = parse_address(url)
    options = merge_options(options, overrides, roster=bool(roster))
    link_options = _serialize_options(options) | _bind_bare_columns(options, trial.design)
    default_name = address.form_id or address.kind
    link_name = clean_name(default_name if name is None else name, "link's name")
    try:
        new_link = Link(
            name=link_name, url=address.url, roster=bool(roster), options=link_options, renamed=dict(renamed or {})
        )
        data = new_link.model_dump_json()
    except ValueError:
        raise InvalidInput(
            "options must contain only text, numbers, lists and mappings, and renamed must map text to text."
        ) from None
    existing_link = links(trial).get(link_name) if name is None else None
    if existing_link and (existing_link.url, existing_link.roster) != (new_link.url, new_link.roster):
        raise InvalidInput(
            f"Another link is named {quote_text(link_name)}. Give this link a different name or, to replace the other, "
            "give that name explicitly."
        )
    set_bookmark(trial, _BOOKMARK_KIND, link_name, data)
    return Link.model_validate_json(data)


def bind_stored_link(trial: Experiment, link: Link) -> Link:
    """Return `link` with any bare column mapped to the original design's variable, as format 2 stores such columns."""
    design = query_trial(trial, lambda reader: reader.original_design)
    return link.model_copy(update={"options": link.options | _bind_bare_columns(link.import_options, design)})


def _bind_bare_columns(options: ImportOptions, design: Design) -> dict[str, Any]:
    """Return the options that name a bare column, as mappings by variable, whose meaning no amendment can change."""
    names_by_option = {
        "outcome": [outcome.name for outcome in design.outcomes],
        "baseline": design.baselines,
        "event": [outcome.name for outcome in design.outcomes if outcome.model.is_censorable],
    }
    mappings: dict[str, Any] = {}
    for option, names in names_by_option.items():
        column = getattr(options, option)
        if not (names and isinstance(column, str) and (column or option == "event")):
            continue
        matches = [name for name in names if len(names) == 1 or match_key(name) == match_key(column)]
        if not matches:
            raise InvalidInput(
                f"{option} must say which of {format_list(names)} the column {quote_text(column)} is for, as in ",
                suggest_options(**{option: {names[0]: column}}),
                ".",
            )
        # A bare outcome's name imports only that outcome.
        mappings[option] = dict.fromkeys(names if option == "outcome" else ()) | {matches[0]: column}
    return mappings


def _serialize_options(options: ImportOptions) -> dict[str, Any]:
    """Return the options that are set, in their stored form."""
    keywords = options.to_keywords()
    for name in ("id", "stratum"):
        # A single column has one stored form, whether it is given as text or as a list.
        if isinstance(columns := keywords.get(name), list | tuple) and len(columns) == 1:
            keywords[name] = columns[0]
    return keywords


def links(trial: Experiment) -> dict[str, Link]:
    """List a trial's links.

    Args:
        trial: The open trial.

    Returns:
        The links by name, with rosters first.

    Example:
        >>> sync.links(Experiment.create("maize.tsna", Design(budget=40)))
        {}
    """
    stored_links = []
    for name, data in _read_bookmarks(trial).items():
        try:
            stored_links.append(Link.model_validate_json(data))
        except ValidationError:
            raise InvalidInput(
                f"The link {quote_text(name)} cannot be read. Remove it, and link the form again."
            ) from None
    stored_links.sort(key=lambda stored_link: not stored_link.roster)
    return {stored_link.name: stored_link for stored_link in stored_links}


def unlink(trial: Experiment, name: str) -> None:
    """Remove a link. The data imported through it stays in the trial.

    Args:
        trial: The open trial.
        name: The link's name.

    Raises:
        InvalidInput: No link has that name.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> sync.unlink(trial, sync.link(trial, "https://redcap.example.org/api/").name)
    """
    check_link_exists("name", name, _read_bookmarks(trial))
    set_bookmark(trial, _BOOKMARK_KIND, name, None)


def check_link_exists(parameter: str, name: str, link_names: Collection[str]) -> None:
    """Raise unless `name`, the value of `parameter`, is among `link_names`."""
    if name not in link_names:
        raise InvalidInput(
            f"{parameter} must be the name of a link, got {quote_text(name)}. "
            f"Links: {format_list(link_names) or 'none'}."
        )


def _read_bookmarks(trial: Experiment) -> Mapping[str, str]:
    """Read each link's JSON, by name."""
    return query_trial(trial, lambda reader: reader.get_bookmarks(_BOOKMARK_KIND))
