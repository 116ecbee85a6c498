"""Actions on a trial's sites and their kits."""

from collections.abc import Sequence
from pathlib import Path

import tsna_sdk
from tsna_sdk import Allocation, Experiment, SiteStatus, Status
from tsna_sdk.model.formatting import format_count
from tsna_tui.actions import ActionResult


def issue_site(
    trial: Experiment, path: Path, name: str, slots: int, sealed: bool, strata: Sequence[str]
) -> ActionResult[SiteStatus]:
    """Write a site's file, and say what becomes of any kits from its previous issue."""
    previous_sites = trial.status().sites
    site = trial.issue_site(path, name, slots=slots, sealed=sealed, strata=strata)
    sentences = [f"Wrote {path}. {site}."]
    if slots and not site.slots:
        sentences.append("Enrollment is over, so it got no slots.")
    if site.released_slots:
        sentences.append(
            f"If this was a copy, the site can still use {format_count(site.released_slots, 'slot')} in its own file. "
            "Have it send that file for a last merge and switch to the new one, and then merge the new one."
        )
    if site.name in previous_sites and previous_sites[site.name].sealed:
        sentences.append(_describe_previous_kits(trial, site))
    return ActionResult(site, " ".join(sentences))


def _describe_previous_kits(trial: Experiment, site: SiteStatus) -> str:
    """Say which of a sealed site's unused kits are still valid after a reissue."""
    if not site.slots:
        return "Withdraw its unused kits."
    valid_count = sum(not kit.is_new for kit in trial.kits(site.name, preview=True))
    if not valid_count:
        return "Pack every kit on the new list, and withdraw any earlier kit that is not on it."
    return f"The new list keeps {format_count(valid_count, 'packed kit')}. Withdraw any kit that is not on it."


def write_off_site(trial: Experiment, name: str, reason: str) -> ActionResult[Status]:
    trial.write_off(name, reason=reason)
    return ActionResult(trial.status(), f"Wrote off the file of {name}. If the file is found, you can still merge it.")


def write_kits(trial: Experiment, path: Path, site: str | None, overwrite: bool) -> ActionResult[Path]:
    """Write the envelope cards if `path` is an HTML file, and otherwise the packing list."""
    is_html = path.suffix.lower() in (".html", ".htm")
    write = tsna_sdk.report.write_cards if is_html else tsna_sdk.tables.write_packing_list
    output_path = write(trial, path, site=site, overwrite=overwrite)
    warning = "It shows future allocations, so conceal it from recruiters and outcome assessors."
    if trial.status().blinded:
        warning = "It shows each kit's arm, so give it unread to whoever packs the kits, and delete your copy."
    return ActionResult(output_path, f"Wrote {output_path}. {warning}")


def describe_unblinding(status: Status) -> str:
    """Describe the consequences of unblinding the whole trial, for a confirmation."""
    text = "This permanently shows every subject's arm, and is logged."
    if status.stage == "finished":
        return f"{text} Enter any late outcomes and corrections first."
    return f"{text} The trial has NOT finished, so the report will count it as a deviation."


def reveal_all(trial: Experiment, reason: str) -> ActionResult[Status]:
    was_blinded = trial.status().blinded
    trial.reveal_all(reason=reason)
    message = "The trial is unblinded, and that is logged." if was_blinded else "The trial was already unblinded."
    return ActionResult(trial.status(), message)


def reveal_arm(trial: Experiment, subject: str, reason: str) -> ActionResult[Allocation]:
    """Log an unblinding, and name the arm or, at a sealed site, the envelope that holds it."""
    allocation = trial.reveal(subject, reason=reason)
    subject_id, kit = allocation.subject, allocation.kit
    if allocation.arm:
        message = f"{subject_id} has kit {kit}, which holds {allocation.arm}. The unblinding is logged."
    else:
        message = f"The unblinding is logged. For the arm of {subject_id}, open the envelope of kit {kit}."
    return ActionResult(allocation, message)
