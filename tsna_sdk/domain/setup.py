"""The parts of a trial that are fixed at its creation, and the design as amended since."""

import re
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from tsna_sdk.allocation import policies
from tsna_sdk.allocation.base import AllocationPolicy
from tsna_sdk.allocation.draws import compute_commitment
from tsna_sdk.model.baselines import BaselineSchema
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignChange
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.results import Secret
from tsna_sdk.model.sites import SiteOpened
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.stats.boundaries import Boundary
lazy from tsna_sdk.analysis.monitoring import choose_boundary


@dataclass(frozen=True, repr=False)
class Setup:
    """The design, seed, allocation policy and stopping boundary that the trial was created with."""

    design: Design
    """With `design_changes` applied."""
    known_seed: str | None
    """None for a role on a server that may not read it."""
    seed_by_hand: bool
    policy: AllocationPolicy
    boundary: Boundary
    site: SiteOpened | None = None
    design_changes: tuple[DesignChange, ...] = ()
    original: Setup | None = None
    """The setup before `design_changes`, if there are any."""

    @property
    def original_design(self) -> Design:
        """The locked design. The draws, the pilot's split and the looks use it, so that no amendment alters them."""
        return self.original.design if self.original else self.design

    def amend(self, changes: tuple[DesignChange, ...]) -> Setup:
        """Return the setup whose design is the original one with `changes`."""
        if changes == self.design_changes:
            return self
        original = self.original or self
        is_extension = changes[: len(self.design_changes)] == self.design_changes
        start = self if is_extension else original
        design = start.design
        for change in changes[len(start.design_changes) :]:
            design = change.apply_to(design)
        return replace(original, design=design, design_changes=changes, original=original)

    # Validators read these for each event, and `Design` computes them on each access.

    @cached_property
    def outcomes(self) -> dict[str | None, Outcome]:
        """The outcomes by the name that events use, which is None for the primary one."""
        return {None: self.design.primary} | {outcome.name: outcome for outcome in self.design.other_outcomes}

    @cached_property
    def strata(self) -> frozenset[str | None]:
        """The valid values of an allocation's `stratum`."""
        return frozenset(self.design.strata) or frozenset([None])

    @cached_property
    def baseline_names(self) -> tuple[str, ...]:
        return self.design.baselines

    @cached_property
    def baseline_schema(self) -> BaselineSchema:
        return BaselineSchema(self.design.covariates)

    @cached_property
    def component_signs(self) -> dict[str, int]:
        """By name, the sign of each component of a composite primary outcome. It is empty for any other."""
        primary = self.design.primary
        is_index = primary.aggregate == "index"
        return {name: self.outcomes[name].direction if is_index else 1 for name in primary.components}

    def check_has_seed(self) -> None:
        if self.known_seed is None:
            raise FileError(
                "Your role on the server may not read this trial's seed, which this needs. Ask the trial's owner."
            )

    @property
    def seed(self) -> str:
        self.check_has_seed()
        return str(self.known_seed)

    @classmethod
    def from_site_events(cls, created: ExperimentCreated, opened: SiteOpened) -> Self:
        """Return a site's setup. A site has no seed, and its placeholder only orders a roster."""
        placeholder_seed = f"{opened.name}:{opened.issue}"
        return cls(created.design, placeholder_seed, False, policies.SiteListPolicy(opened), created.boundary, opened)

    @classmethod
    def from_creation_event(cls, created: ExperimentCreated, seed: str | None) -> Self:
        """Return home's setup. Where the log does not say, a seed that is not 64 hex digits was chosen manually."""
        seed_by_hand = created.seed_by_hand
        if seed_by_hand is None:
            seed_by_hand = seed is not None and not re.fullmatch("[0-9a-f]{64}", seed)
        return cls(created.design, seed, seed_by_hand, policies.get_policy(created.allocator), created.boundary)


def generate_origin() -> str:
    """Return a random name for one writer of events. It is not stored, or copies of a file would share it."""
    return secrets.token_hex(6)


def build_creation_event(design: Design, seed: str | None, operator: str) -> tuple[ExperimentCreated, Secret]:
    """Return a new trial's first event and its secret, with the default policy and boundary."""
    design.check_new()
    secret = Secret(secrets.token_hex(32) if seed is None else seed, secrets.token_hex(16))
    created = ExperimentCreated(
        sequence=1,
        time=datetime.now(UTC),
        operator=operator,
        origin=generate_origin(),
        number=1,
        # Validated again, since pydantic's `model_copy` skips validation.
        design=design.replace(),
        allocator=policies.choose_policy(design).name,
        boundary=choose_boundary(design),
        seed_commitment=compute_commitment(secret.seed, secret.salt),
        seed_by_hand=seed is not None,
    )
    return created, secret
