"""Pulls submissions from ODK Central, KoboToolbox and REDCap through the importer, and pushes arms to Central."""

from tsna_sdk.sync.linking import Link, link, links, unlink
from tsna_sdk.sync.logins import Login
from tsna_sdk.sync.runner import Synced, run, watch

__all__ = ["Link", "Login", "Synced", "link", "links", "run", "unlink", "watch"]
