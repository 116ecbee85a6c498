"""The methods of `Experiment` that manage offline sites."""

from collections.abc import Iterable
from contextlib import suppress

from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.filesystem.files import PathLike, resolve_path
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.ids import Id, clean_name, clean_text
from tsna_sdk.model.numbers import validate_boolean, validate_integer
from tsna_sdk.model.sites import Kit, SiteStatus, clean_site
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.model.variables import as_list
lazy from tsna_sdk.application import sites
lazy from tsna_sdk.domain.sites import WriteOffSite
lazy from tsna_sdk.replication.site_issue import issue_site


class SiteMethods(ExperimentBase):
    def issue_site(
        self, path: PathLike, name: str, *, slots: int = 0, sealed: bool = False, strata: Iterable[Id] = ()
    ) -> SiteStatus:
        """Write a site file, which has no seed. Use `merge` to add its entries to the home file.

        Issue to the same file again, once it is merged, to give the site new slots and shares. Its unused slots return
        to the budget first, so `slots=0` takes them all back. Once enrollment is over, it gets none.

        Args:
            path: Where the site's file goes.
            name: The site's name.
            slots: How many subjects it may allocate, reserved from the budget. With none, it only records outcomes.
            sealed: Give it kit numbers in place of arms. A site stays sealed, and a blinded trial seals every one.
            strata: The strata that it enrolls in, each of which gets a list. The default is those of its last file, or
                else all.

        Returns:
            The site's updated status.

        Raises:
            FileError: Another file is in the way, it has events that home lacks, or the site's slots are in another.
            InvalidInput: The budget has too few slots, or the name or a stratum cannot be used.
            HomeOnly: This is a site's file itself.
            NotRestored: This is a backup.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.issue_site("north.tsna", "north", slots=50, sealed=True)
            >>> print(Experiment.open("north.tsna").allocate("n1"))
            n1: kit 10...
        """
        is_sealed = validate_boolean(sealed, "sealed")
        count = validate_integer(slots, "slots", minimum=0)
        names = list(dict.fromkeys(str(self.design.check_stratum(stratum)) for stratum in as_list(strata)))
        return issue_site(self._service, resolve_path(path), clean_site(name), count, is_sealed, names)

    def write_off(self, site: str, *, reason: str) -> None:
        """Write off a lost site file. Its slots return to the budget, and its draws and kits are not used again.

        If the file is found later, merge it. The budget grows if its subjects no longer fit.

        Args:
            site: The site's name.
            reason: The reason, for the log.

        Raises:
            InvalidInput: There is no such site.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.issue_site("north.tsna", "north", slots=50)
            >>> trial.write_off("north", reason="the laptop was stolen")
        """
        self._service.execute(WriteOffSite(clean_site(site), clean_text(reason, "reason")))

    def kits(self, site: str | None = None, *, preview: bool = False) -> list[Kit]:
        """List the kits that sealed sites have yet to give out, as of their last merges, for whoever packs them.

        Args:
            site: Only this site's.
            preview: Do not count these kits as packed. Otherwise, the list of a later issue marks them as not new.

        Returns:
            The kits, by number.

        Raises:
            InvalidInput: There is no such site, or there are no sealed slots.
            HomeOnly: This is a site's file.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.issue_site("north.tsna", "north", slots=50, sealed=True)
            >>> len(trial.kits("north"))
            50
        """
        name = None if site is None else clean_site(site)
        kits = self._service.read(lambda unit: sites.list_kits(unit, name))
        site_names = {kit.site for kit in kits}
        if not preview and self._service.read(lambda unit: sites.list_unlisted_issues(unit, site_names)):
            # On read-only media the kits stay new, so a later list has them packed again and none is left out.
            with suppress(FileError):
                self._service.write(lambda unit: sites.mark_kits_listed(unit, site_names))
        return kits

    def reveal(self, subject: Id, *, reason: str) -> Allocation:
        """Unblind a sealed site's subject, and log that. The report counts it.

        Args:
            subject: Its id.
            reason: The reason, for the log.

        Returns:
            Its allocation. At home that has the arm. The site's own file has none, so open the envelope of its `kit`.

        Raises:
            UnknownSubject: It has not been allocated, or has not been merged.
            InvalidInput: It has no sealed kit.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.issue_site("north.tsna", "north", slots=50, sealed=True)
            >>> _ = Experiment.open("north.tsna").allocate("n1"), trial.merge("north.tsna")
            >>> trial.reveal("n1", reason="a severe reaction").arm in trial.design.arms
            True
        """
        subject_id, reason = clean_name(subject), clean_text(reason, "reason")
        return self._service.write(lambda unit: sites.reveal_arm(unit, subject_id, reason), reveals_arms=True)
