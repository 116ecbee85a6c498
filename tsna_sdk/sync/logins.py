"""Credentials. Each login is sent only to its own host, and is never stored in a trial."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

lazy import keyring

from tsna_sdk.model.errors import SyncError
from tsna_sdk.sync.addresses import Address, ServerKind


@dataclass(frozen=True)
class Login:
    """The credentials for one survey server.

    Attributes:
        host: The server's hostname, as in `central.example.org`. The login is never sent to another host.
        secret: The password for ODK Central, or the API token for KoboToolbox or REDCap.
        user: The email address, for ODK Central.
        remember: Store the login in the system's keyring once the server has accepted it.

    Example:
        >>> sync.Login("central.example.org", "hunter2", user="ada@example.org")
        Login(host='central.example.org', user='ada@example.org', remember=False)
    """

    host: str
    secret: str = field(repr=False)
    user: str = ""
    remember: bool = False


LoginPrompt = Callable[[str, bool], Login | None]
"""Prompts the user for a login, given a host and whether it requires an email address."""


class _Account(NamedTuple):
    """The scope of one login."""

    host: str
    kind: ServerKind
    link_name: str
    """Set only for REDCap, whose projects share one URL and have a token each."""

    @property
    def keyring_key(self) -> tuple[str, str]:
        """The service name and username of the keyring entry."""
        return f"tsna {self.host}", f"{self.kind} {self.link_name}" if self.link_name else self.kind


class LoginResolver:
    """Finds and caches each server's login. With `sign_in_again`, it ignores the environment and the keyring."""

    def __init__(self, explicit_login: Login | None, prompt: LoginPrompt | None, sign_in_again: bool) -> None:
        self._explicit_login = explicit_login
        self._prompt = prompt
        self._sign_in_again = sign_in_again
        self._logins: dict[_Account, Login] = {}
        self._unsaved_logins: dict[_Account, Login] = {}

    def resolve_login(self, address: Address, link_name: str) -> Login:
        """Return the login for a link, or raise if there is none."""
        account = _Account(address.host, address.kind, link_name if address.kind == "redcap" else "")
        if account not in self._logins:
            login = self._logins[account] = self._find_login(account)
            if login.remember:
                self._unsaved_logins[account] = login
        return self._logins[account]

    def save_logins(self) -> bool:
        """Store the new logins that have `remember` set. Return whether the keyring accepted all of them."""
        results = [_write_keyring_login(account, login) for account, login in self._unsaved_logins.items()]
        self._unsaved_logins.clear()
        return all(results)

    def _find_login(self, account: _Account) -> Login:
        """Try the explicit login, the environment, the keyring and the prompt, in that order."""
        login = _filter_by_host(self._explicit_login, account.host)
        if not login and not self._sign_in_again:
            login = _filter_by_host(_read_environment_login(), account.host) or _read_keyring_login(account)
        if not login and self._prompt:
            login = _filter_by_host(self._prompt(account.host, account.kind == "central"), account.host)
        if login:
            return login
        if account.kind == "central":
            variables = "TSNA_SYNC_USER to your email address, and TSNA_SYNC_SECRET to your password"
        else:
            variables = "and TSNA_SYNC_SECRET to your API token"
        raise SyncError(
            f"There is no login for {account.host}. If that is your server, sign in when prompted, or set "
            f"TSNA_SYNC_HOST to {account.host}, {variables}."
        )


def _filter_by_host(login: Login | None, host: str) -> Login | None:
    """Return `login` if it has a secret and is for `host`, and otherwise None."""
    if login is None or not login.secret:
        return None
    login_host = urlsplit(login.host).netloc if "://" in login.host else login.host
    return login if login_host.strip().lower() == host else None


def _read_environment_login() -> Login:
    return Login(
        host=os.environ.get("TSNA_SYNC_HOST", ""),
        secret=os.environ.get("TSNA_SYNC_SECRET", ""),
        user=os.environ.get("TSNA_SYNC_USER", ""),
    )


def _read_keyring_login(account: _Account) -> Login | None:
    # A system may have no keyring, and each backend raises its own exception types.
    with suppress(Exception):
        return Login(account.host, **json.loads(keyring.get_password(*account.keyring_key) or ""))
    return None


def _write_keyring_login(account: _Account, login: Login) -> bool:
    """Store `login`, and return whether it can be read back."""
    with suppress(Exception):
        keyring.set_password(*account.keyring_key, json.dumps({"secret": login.secret, "user": login.user}))
        return _read_keyring_login(account) is not None
    return False
