"""A descent, in words."""

import math

import numpy as np

from timsah.estimators.descent.loop import Run, rounded_down, slowness
from timsah.formula.numerals import format_together
from timsah.present.text.printout import Grid, printable

_UNSEEN_GAP = 1e-12  # the cost is printed to 7 digits, and a smaller gap is rounding


def descent_blocks(run: Run) -> list[str | Grid]:
    """The method, the rate, how far it got, and its coefficients beside the exact ones."""
    settings, problem = run.settings, run.problem
    rate = "chosen at each step" if run.rate is None else f"{run.rate:.5g}"
    if run.rate is not None and settings.rate is None:
        rate += " at first, then falling" if settings.stochastic else ", chosen from the curvature"
    if math.isfinite(run.stable_rate):
        surely = "surely " * settings.stochastic
        rate += f" (the largest {surely}stable rate is {rounded_down(run.stable_rate)})"
    outcome = "diverged" if run.diverged else "converged" if run.converged else "not converged"
    gap = max(run.costs[-1] - problem.least, 0.0)
    shown = "under 1e-12 of it" if gap < _UNSEEN_GAP * problem.least else f"{gap:.3g}"
    both = format_together([*run.coefs[-1], *problem.best])
    count = len(problem.best)
    columns = [("Descent", both[:count]), ("Exact", both[count:])]
    if len(problem.free) < count:
        columns.append(("", ["" if j in problem.free else "fixed" for j in range(count)]))
    notes = [slowness(run)]
    if np.isnan(problem.cost.fit.coefficients.values).any():
        notes.append("Some columns are aliased, so many sets of coefficients share the least cost.")
    return [
        printable(f"Gradient descent: {run.model.formula.text}"),
        "",
        f"Method: {settings.method}, on {problem.columns} columns",
        f"Rate:   {rate}",
        f"{'Epochs:' if settings.stochastic else 'Steps: '} {run.steps[-1]:,} ({outcome})",
        f"Cost:   {run.costs[-1]:.7g} (the exact minimum is {problem.least:.7g}; gap {shown})",
        "",
        Grid(run.model.names, columns),
        *(line for note in notes if note for line in ("", note)),
    ]
