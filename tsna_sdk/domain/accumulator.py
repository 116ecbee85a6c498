"""Counts and exact sums of one group's outcomes."""

from dataclasses import dataclass
from math import comb

from tsna_sdk.stats.moments import compute_mean, compute_sd, compute_variance


@dataclass(slots=True)
class MomentAccumulator:
    """The sums are integers, in units of 2**-scale.

    Float sums would keep the rounding error of a huge typo after its correction, and depend on order.
    """

    allocated: int = 0
    observed: int = 0
    missing: int = 0
    total: int = 0
    squares: int = 0
    cubes: int = 0
    fourths: int = 0
    scale: int = 0

    def add(self, outcome: float | None) -> None:
        """Count an outcome, or a missing one."""
        self._update_sums(outcome, 1)

    def remove(self, outcome: float | None) -> None:
        """Uncount an outcome. The scale shrinks to fit the sums, so that it keeps no trace of an erased value."""
        self._update_sums(outcome, -1)
        sums = self.total, self.squares, self.cubes, self.fourths
        spare_bits = [((value & -value).bit_length() - 1) // power for power, value in enumerate(sums, 1) if value]
        shift = min([self.scale, *spare_bits])
        self.total, self.squares, self.cubes, self.fourths = (
            value >> power * shift for power, value in enumerate(sums, 1)
        )
        self.scale -= shift

    def _update_sums(self, outcome: float | None, sign: int) -> None:
        """Add `outcome` to the sums, or subtract it if `sign` is -1."""
        if outcome is None:
            self.missing += sign
            return
        numerator, denominator = outcome.as_integer_ratio()
        scale = denominator.bit_length() - 1
        if scale > self.scale:
            self.total, self.squares, self.cubes, self.fourths = self._rescale_sums(scale)
            self.scale = scale
        units = numerator << (self.scale - scale)
        self.observed += sign
        self.total += sign * units
        square = units * units
        self.squares += sign * square
        self.cubes += sign * square * units
        self.fourths += sign * square * square

    def _rescale_sums(self, scale: int) -> tuple[int, int, int, int]:
        """Return the four power sums in units of 2**-scale."""
        shift = scale - self.scale
        return self.total << shift, self.squares << 2 * shift, self.cubes << 3 * shift, self.fourths << 4 * shift

    def __add__(self, other: MomentAccumulator) -> MomentAccumulator:
        scale = max(self.scale, other.scale)
        total, squares, cubes, fourths = map(
            sum, zip(self._rescale_sums(scale), other._rescale_sums(scale), strict=True)
        )
        return MomentAccumulator(
            allocated=self.allocated + other.allocated,
            observed=self.observed + other.observed,
            missing=self.missing + other.missing,
            total=total,
            squares=squares,
            cubes=cubes,
            fourths=fourths,
            scale=scale,
        )

    @property
    def pending(self) -> int:
        return self.allocated - self.observed - self.missing

    @property
    def mean(self) -> float | None:
        return compute_mean(self.observed, self.total, 1 << self.scale)

    def compute_power_sums(self, origin: float) -> list[float]:
        """Return the sums of (outcome - origin)**k for k from 0 to 4, each rounded only once."""
        numerator, denominator = origin.as_integer_ratio()
        scale = max(self.scale, denominator.bit_length() - 1)
        shift, sums = -(numerator << scale) // denominator, (self.observed, *self._rescale_sums(scale))
        return [
            sum(comb(power, k) * sums[k] * shift ** (power - k) for k in range(power + 1)) / (1 << power * scale)
            for power in range(len(sums))
        ]

    @property
    def variance(self) -> float | None:
        return compute_variance(self.observed, self.total, self.squares, 1 << self.scale)

    @property
    def sd(self) -> float | None:
        return compute_sd(self.variance)
