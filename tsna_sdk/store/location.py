"""Parses a trial's location: a file's path, or a PostgreSQL URL."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urlencode

from tsna_sdk.filesystem.files import PathLike, is_connection_string, resolve_path
from tsna_sdk.model.errors import InvalidInput

# The connection parameters of libpq 18, except those that hold a secret.
_PARAMETER_NAMES = (
    "application_name|channel_binding|client_encoding|connect_timeout|dbname|fallback_application_name|gssdelegation|"
    "gssencmode|gsslib|host|hostaddr|keepalives|keepalives_count|keepalives_idle|keepalives_interval|krbsrvname|"
    "load_balance_hosts|max_protocol_version|min_protocol_version|oauth_client_id|oauth_issuer|oauth_scope|options|"
    "passfile|port|replication|require_auth|requirepeer|requiressl|service|ssl|ssl_max_protocol_version|"
    "ssl_min_protocol_version|sslcert|sslcertmode|sslcompression|sslcrl|sslcrldir|sslkey|sslkeylogfile|sslmode|"
    "sslnegotiation|sslrootcert|sslsni|target_session_attrs|tcp_user_timeout|user"
)
_SECRET_NAME = r"(?i:\w*(?:pass|passwd|password|pwd|secret|_key))\s*="
# The patterns are compiled on first use, since a command on a file needs none of them.
_URL = r"(?ais)postgres(?:ql)?(?:\+\w+)?://(?P<body>.*)#(?P<name>[a-z0-9_-]{1,50})"
# A password may contain any unescaped character, so a ? or an & is a delimiter only before a parameter's name.
_PARAMETER = rf"(?:(?:{_PARAMETER_NAMES})=|{_SECRET_NAME})"
_QUERY_START = rf"\?(?=(?:[^?@]*&)?{_PARAMETER})|\?(?=[^@]*$)"
_PASSWORD_PARAMETER = rf"(?s)(?:^|&)password=(.*?)(?=&{_PARAMETER}|\Z)"
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d*)?"
_AUTHORITY_AND_PATH = (
    rf"(?s)(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?(?P<endpoint>{_HOST}(?:,{_HOST})*(?:/[^@?#]*)?)"
)
# No message repeats any part of a rejected URL, since a password could be anywhere in it.
_INVALID_URL = (
    "Give a server's trial as postgresql://USER@HOST:PORT/DATABASE#TRIAL, in quotes. TRIAL has up to 50 letters, "
    "digits, hyphens and underscores. Put the password in PGPASSWORD or your password file."
)
_INVALID_PARAMETER = (
    "The URL has a parameter that libpq does not define, or a secret such as sslpassword. Remove it, and keep secrets "
    "in a connection service file."
)


@dataclass(frozen=True)
class ServerAddress:
    """A trial on a PostgreSQL server. As text it is the URL, without any password.

    Attributes:
        database: The database's URL, as libpq takes it.
        name: The trial's name there, in lower case.
        password: The one that the URL had, if any.

    Example:
        >>> print(locate("postgresql://ada:hunter2@db.example.org/trials#maize"))
        postgresql://ada@db.example.org/trials#maize
    """

    database: str
    name: str
    password: str | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.database}#{self.name}"

    @property
    def stem(self) -> str:
        """The name, as a path's stem would give it."""
        return self.name

    @property
    def parent(self) -> Path:
        """The default directory for the trial's output files, which is the current directory."""
        return Path()


Location = Path | ServerAddress


def locate(place: PathLike | ServerAddress) -> Path | ServerAddress:
    """Parse a trial's location as a server URL or a file path.

    Args:
        place: A path, or a URL such as `postgresql://user@host/database#trial`.

    Returns:
        The address, or the file's full path.

    Raises:
        InvalidInput: It is a URL that names no trial.

    Example:
        >>> locate("maize.tsna").name, locate("postgresql:///trials#maize").name
        ('maize.tsna', 'maize')
    """
    if isinstance(place, ServerAddress):
        return place
    if isinstance(place, str) and is_connection_string(place):
        return _parse_url(place.strip())
    return resolve_path(place)


def _parse_url(text: str) -> ServerAddress:
    """Split a URL into its password and the parts that are safe to print. Reject it if that is ambiguous."""
    if not (url := re.fullmatch(_URL, text)):
        raise InvalidInput(_INVALID_URL)
    base, *query = re.split(_QUERY_START, url["body"], maxsplit=1)
    parts = re.fullmatch(_AUTHORITY_AND_PATH, base)
    if not parts or ":" in unquote(parts["user"] or "") or re.search(rf"[^\w:]{_SECRET_NAME}", unquote(base)):
        raise InvalidInput(_INVALID_URL)
    parameters, query_password = _parse_query("".join(query))
    user = f"{parts['user'].replace('@', '%40')}@" if parts["user"] else ""
    safe_query = f"?{urlencode(parameters, safe='/', quote_via=quote)}" if parameters else ""
    password = query_password or unquote(parts["password"] or "") or None
    return ServerAddress(f"postgresql://{user}{parts['endpoint']}{safe_query}", url["name"].lower(), password)


def _parse_query(query: str) -> tuple[dict[str, str], str | None]:
    """Return the parameters of `query` without the password, and the password."""
    passwords = re.findall(_PASSWORD_PARAMETER, query)
    parameters = dict(parse_qsl(re.sub(_PASSWORD_PARAMETER, "", query)))
    for name, value in parameters.items():
        if not re.fullmatch(_PARAMETER_NAMES, name) or re.search(_SECRET_NAME, value) or is_connection_string(value):
            raise InvalidInput(_INVALID_PARAMETER)
    return parameters, unquote_plus(passwords[-1]) if passwords else None
