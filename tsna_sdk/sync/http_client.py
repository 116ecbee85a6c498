"""HTTP requests to one server, with timeouts, retries of idempotent requests, and no redirects."""

import json
import re
import time
from collections.abc import Collection, Mapping
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass
lazy import ssl

from pydantic import TypeAdapter, ValidationError
lazy import httpx
lazy import socksio

from tsna_sdk.model.errors import SyncError
from tsna_sdk.model.ids import printable
from tsna_sdk.model.version import __version__
from tsna_sdk.sync.addresses import Address, is_loopback

CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 120
# The delay before each retry of an idempotent request.
BACKOFF_SECONDS = (0.5, 2.0, 6.0)
MAX_RESPONSE_BYTES = 500 * 1024**2
MAX_JSON_DEPTH = 100
MAX_REASON_LENGTH = 300
_RETRYABLE_STATUSES = (408, 429, 502, 503, 504)
_INSTALL_ADVICE = 'In a clone of TSNA, run: pip install ".[sync]"'
_PROXY_SETTINGS = "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and the system's proxy settings"
# The key of an error's text in the JSON of REDCap, ODK Central and KoboToolbox.
_REASON_KEYS = ("error", "message", "detail")
# REDCap's error formats other than JSON.
_REASON_PATTERN = re.compile(r"^ERROR: (.+)|<error>(?:<!\[CDATA\[)?(.+?)(?:\]\]>)?</error>", re.DOTALL)

type JsonObject = dict[str, Any]


class Response(NamedTuple):
    status: int
    body: bytes
    etag: str | None = None


class HttpClient:
    """A client for `address`. Errors quote only a server's stated reason, with each of `secrets` redacted."""

    def __init__(self, address: Address, secret: str, min_interval_seconds: float = 0.0) -> None:
        if not find_spec("httpx"):
            raise SyncError(f"Survey servers require the sync extra. {_INSTALL_ADVICE}")
        self.address = address
        self.secrets = {secret.strip()}
        self._min_interval_seconds = min_interval_seconds
        self._next_request_time = 0.0
        hostname = urlsplit(address.base_url).hostname or ""
        # Loopback traffic may be unencrypted, so it never goes through a proxy.
        trust_environment = not is_loopback(hostname)
        proxies = getproxies() if trust_environment else {}
        self._uses_proxy = bool(proxies.keys() & {"https", "all"}) and not proxy_bypass(hostname)
        self._client = _create_httpx_client(address.base_url, trust_environment)
        self._network_errors: tuple[type[Exception], ...] = (httpx.HTTPError,)
        if find_spec("socksio"):
            # httpx does not wrap the error for a malformed SOCKS handshake.
            self._network_errors += (socksio.SOCKSError,)

    def close(self) -> None:
        self._client.close()

    def send_request(
        self, method: str, path: str, *, idempotent: bool = True, allowed_statuses: Collection[int] = (), **options: Any
    ) -> Response:
        """Send a request, retrying it if `idempotent`. Raise unless the status is 200 or in `allowed_statuses`."""
        retry_delays = BACKOFF_SECONDS if idempotent else ()
        for delay in (*retry_delays, None):
            try:
                response = self._send_once(method, path, options)
                if response.status not in _RETRYABLE_STATUSES or delay is None:
                    break
            except httpx.LocalProtocolError, UnicodeError:
                raise SyncError(
                    f"The token for {self.address.host} contains an invalid character. Check how it was copied."
                ) from None
            except self._network_errors as error:
                if delay is None or _is_certificate_error(error):
                    raise self._create_network_error(error) from None
            time.sleep(delay)
        if response.status == HTTPStatus.OK or response.status in allowed_statuses:
            return response
        raise self.create_status_error(response)

    def _send_once(self, method: str, path: str, options: Mapping[str, Any]) -> Response:
        """Wait for the rate limit, send the request, and read at most `MAX_RESPONSE_BYTES`."""
        time.sleep(max(self._next_request_time - time.monotonic(), 0))
        self._next_request_time = time.monotonic() + self._min_interval_seconds
        body = bytearray()
        with self._client.stream(method, path, **options) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise SyncError(
                        f"The response from {self.address.host} exceeds the limit of "
                        f"{MAX_RESPONSE_BYTES // 1024**2} MB. Export the form, and import that file."
                    )
        return Response(response.status_code, bytes(body), response.headers.get("etag"))

    def parse_json[T](self, response: Response, schema: type[T]) -> T:
        """Parse the body and validate it against `schema`. Floats stay text, so that no digit is lost."""
        try:
            data = json.loads(response.body, parse_float=str)
        except json.JSONDecodeError, UnicodeError:
            raise self.create_body_error(response) from None
        except RecursionError:
            raise self._create_limit_error(f"JSON nested more than {MAX_JSON_DEPTH} levels deep") from None
        except ValueError:
            raise self._create_limit_error("a JSON integer with too many digits") from None
        if _is_nested_too_deeply(data):
            raise self._create_limit_error(f"JSON nested more than {MAX_JSON_DEPTH} levels deep")
        try:
            return TypeAdapter(schema).validate_python(data)
        except ValidationError:
            raise self.create_body_error(response) from None

    def create_status_error(self, response: Response) -> SyncError:
        """Describe a failed request. Only a failure that may be transient gets the advice to retry."""
        host, status = self.address.host, response.status
        if 300 <= status < 400:
            return SyncError(
                f"{host} redirected the request (HTTP {status}), and TSNA follows no redirect. "
                "Check the link's URL, and whether the network requires a login."
            )
        if status == HTTPStatus.UNAUTHORIZED:
            summary, advice = "refused the login", "Sign in with valid credentials."
        elif status == HTTPStatus.FORBIDDEN:
            summary, advice = "denied permission", "Check the login's permissions, or sign in with another login."
        elif status == HTTPStatus.NOT_FOUND:
            summary, advice = "has no such project or form", "Check the link's URL."
        elif status in _RETRYABLE_STATUSES or (status >= 500 and status != HTTPStatus.NOT_IMPLEMENTED):
            summary, advice = "failed", "Try again later, or contact the server's administrator."
        else:
            summary, advice = "refused the request", "Fix the cause, or contact the server's administrator."
        reason = self._extract_reason(response)
        explanation = f': "{reason}"' if reason else ""
        return SyncError(f"{host} {summary} (HTTP {status}){explanation}. {advice}")

    def create_body_error(self, response: Response) -> SyncError:
        """Describe a response with status 200 whose body is not the expected data."""
        # REDCap reports some refusals with status 200.
        if self._extract_reason(response):
            return self.create_status_error(response)
        host, first_byte = self.address.host, response.body.lstrip()[:1]
        if first_byte == b"<":
            return SyncError(
                f"{host} sent a web page instead of data. "
                "Check the link's URL, and whether the network requires a login."
            )
        defect = "truncated or malformed" if first_byte else "empty"
        return SyncError(f"The response from {host} was {defect}. Sync again.")

    def _create_limit_error(self, description: str) -> SyncError:
        return SyncError(
            f"The response from {self.address.host} contains {description}, which TSNA does not read. "
            "Check the link's URL, or export the form and import that file."
        )

    def _create_network_error(self, error: Exception) -> SyncError:
        """Describe a request that got no complete response. A proxy's URL may hold a password, so it is not shown."""
        host = self.address.host
        if _is_certificate_error(error):
            return SyncError(f"The TLS certificate of {host} is not trusted. Check the link's URL and the system date.")
        is_connect_error = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        is_proxy_error = isinstance(error, httpx.ProxyError) or not isinstance(error, httpx.HTTPError)
        if is_proxy_error or (is_connect_error and self._uses_proxy):
            return SyncError(f"{host} cannot be reached through the proxy. Check the connection, {_PROXY_SETTINGS}.")
        summary = f"{host} cannot be reached" if is_connect_error else f"The response from {host} was interrupted"
        return SyncError(f"{summary}. Check the connection, and sync again.")

    def _extract_reason(self, response: Response) -> str:
        """Return the server's stated reason for an error as one redacted line, or "" if it states none."""
        text = response.body[: 2**20].decode("utf-8", "replace")
        try:
            data = json.loads(text)
        except ValueError, RecursionError:
            match = _REASON_PATTERN.search(text[:4096])
            reason = (match[1] or match[2]) if match else ""
        else:
            values = [data.get(key) for key in _REASON_KEYS] if isinstance(data, dict) else []
            reason = next((value for value in values if isinstance(value, str)), "")
        for secret in filter(None, self.secrets):
            reason = re.sub(re.escape(secret), "[redacted]", reason, flags=re.IGNORECASE)
        reason = " ".join(printable(reason).split())
        return reason if len(reason) <= MAX_REASON_LENGTH else f"{reason[:MAX_REASON_LENGTH]}..."


def _create_httpx_client(base_url: str, trust_environment: bool) -> httpx.Client:
    """Create the client. httpx reads the proxy and certificate settings here, and raises if one is unusable."""
    try:
        return httpx.Client(
            base_url=base_url,
            timeout=httpx.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            follow_redirects=False,
            headers={"User-Agent": f"tsna/{__version__}"},
            trust_env=trust_environment,
        )
    except ImportError:
        raise SyncError(f"The configured SOCKS proxy requires the socksio package. {_INSTALL_ADVICE}") from None
    except ValueError, httpx.InvalidURL:
        raise SyncError(
            "A proxy URL must be valid and start with http://, https://, socks5:// or socks5h://. "
            f"Check NO_PROXY, {_PROXY_SETTINGS}."
        ) from None
    except OSError as error:
        raise SyncError(
            f"The TLS certificates cannot be loaded ({error.strerror}). Check SSL_CERT_FILE and SSL_CERT_DIR."
        ) from None


def _is_nested_too_deeply(data: object) -> bool:
    """Return whether parsed JSON has more than `MAX_JSON_DEPTH` levels, without recursing."""
    level = [data]
    for _ in range(MAX_JSON_DEPTH):
        next_level: list[object] = []
        for value in level:
            if isinstance(value, dict | list):
                children = value.values() if isinstance(value, dict) else value
                next_level += [child for child in children if isinstance(child, (dict, list))]
        level = next_level
    return bool(level)


def _is_certificate_error(error: BaseException | None) -> bool:
    """Return whether `error`, or one that httpx raised it in place of, rejects the server's certificate."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error is not None
