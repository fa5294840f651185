"""Intervals for several runs and for the difference of any two, from one pass of resampling for each run.

The figures are those of `made score` and `made compare`, which would take a pass for every pair.
"""

import numpy as np

from ...evaluation.intervals import Resampler, Z, _resamples, interval_around
from ...evaluation.pairing import Paired


class ResampledRun:
    """A run's metrics on each resample. Runs with the same reports, count and seed get the same resamples."""

    def __init__(self, paired: Paired, count: int, seed: int) -> None:
        resampler = Resampler(paired)
        by_key = np.argsort([row.idx for row in paired.rows])
        estimates = resampler(np.arange(resampler.n))
        resamples = [resampler(by_key[rows]) for rows in _resamples(resampler.n, count, seed)]
        self.groups = resampler.groups
        self.estimates = {name: value for name, value in estimates.items() if value is not None}
        self.values = {name: np.array([row.get(name) for row in resamples], dtype=float) for name in self.estimates}
        self.jackknife = {name: changes[by_key] for name, changes in resampler.jackknife().items()}

    def half_width(self, metric: str, minus: "ResampledRun | None" = None) -> float | None:
        """Returns half the 95% interval of a metric, or of its paired difference from another run's."""
        values = self.values[metric]
        changes = self.jackknife.get(metric)
        if minus:
            values = values - minus.values[metric]
            changes = None if changes is None else changes - minus.jackknife[metric]
        if np.isnan(values).mean() > 0.5:
            return None
        deviation = float(np.nanstd(values, ddof=1))
        if changes is not None:
            deviation = max(deviation, float(np.sqrt((len(changes) - 1) * np.var(changes))))
        return Z * deviation + 1e-12

    def intervals(self) -> dict[str, list[float]]:
        """Returns each metric's 95% interval."""
        return {
            name: interval_around(name, estimate, half, self.groups)
            for name, estimate in self.estimates.items()
            if (half := self.half_width(name)) is not None
        }
