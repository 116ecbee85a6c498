"""Parses a form's URL. A stored URL is parsed again before each use, because a trial's file is untrusted input."""

import re
from ipaddress import ip_address
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from tsna_sdk.model.errors import InvalidInput

type ServerKind = Literal["central", "kobo", "redcap"]

_PATH_PATTERNS: dict[ServerKind, re.Pattern[str]] = {
    "central": re.compile(
        r"(?P<root>.*?)(?:/#|/v1)?/projects/(?P<project>\d+)/forms/(?P<form>[^/?#]+?)(?:\.svc|\.xml)?(?:[/?#].*)?"
    ),
    "kobo": re.compile(r"(?P<root>.*?)(?:/#/forms|/api/v2/assets)/(?P<form>\w+)(?:[/?#.].*)?"),
    "redcap": re.compile(r"(?P<root>.*)/api/?"),
}
_URL_EXAMPLES = (
    "Copy the form's URL from your browser, as in https://HOST/projects/1/forms/endline for ODK Central or "
    "https://HOST/#/forms/UID for KoboToolbox. For REDCap, give the API's URL: https://HOST/api/."
)


class Address(NamedTuple):
    """The server and form that a URL refers to."""

    kind: ServerKind
    host: str
    """The hostname, and the port if the URL has one."""
    base_url: str
    form_id: str = ""
    project_id: str = ""

    @property
    def url(self) -> str:
        """The canonical URL, without a query string or trailing path segments."""
        form_id = quote(self.form_id, safe="")
        paths = {
            "central": f"/projects/{self.project_id}/forms/{form_id}",
            "kobo": f"/#/forms/{form_id}",
            "redcap": "/api/",
        }
        return self.base_url + paths[self.kind]


def is_loopback(hostname: str) -> bool:
    try:
        return hostname == "localhost" or ip_address(hostname).is_loopback
    except ValueError:
        return False


def parse_address(url: object) -> Address:
    """Validate and parse `url`. Errors quote at most its hostname, because the rest may hold a password or a key."""
    try:
        parts = urlsplit(str(url).strip())
        hostname, port = parts.hostname or "", parts.port
    except ValueError:
        raise InvalidInput(f"url is not a valid HTTPS URL. {_URL_EXAMPLES}") from None
    if "@" in parts.netloc or "/v1/key/" in parts.path:
        raise InvalidInput("url contains a login or a key, which must not be stored in a trial. Remove it.")
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[a-z0-9.:-]+", hostname):
        raise InvalidInput(f"url is not a valid HTTPS URL. {_URL_EXAMPLES}")
    if parts.scheme == "http" and not is_loopback(hostname):
        raise InvalidInput(f"url must use https, got http://{hostname}, which would send the login unencrypted.")

    host = f"[{hostname}]" if ":" in hostname else hostname
    if port:
        host += f":{port}"
    path = f"{parts.path}#{parts.fragment}" if parts.fragment else parts.path
    for kind, pattern in _PATH_PATTERNS.items():
        match = pattern.fullmatch(path)
        if match and re.fullmatch(r"(/[\w.~-]+)*", match["root"]):
            groups = match.groupdict()
            base_url = f"{parts.scheme}://{host}{match['root']}"
            return Address(kind, host, base_url, unquote(groups.get("form", "")), groups.get("project", ""))
    raise InvalidInput(f"url identifies no form on {host}. {_URL_EXAMPLES}")
