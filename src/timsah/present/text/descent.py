"""A descent, in words."""

import math
import textwrap

import numpy as np

from timsah.estimators.descent.advice import rounded_down, slowness
from timsah.estimators.descent.loop import Run
from timsah.estimators.descent.row_costs import Huber
from timsah.formula.numerals import format_together
from timsah.present.text.printout import LINE_WIDTH, Grid, printable
from timsah.present.wording import words_in

_UNSEEN_GAP = 1e-12  # the cost is printed to 7 digits, and a smaller gap is rounding
_COUNTS = {
    "step": "Steps: ",
    "epoch": "Epochs:",
    "single_update": "Updates:",
    "generation": "Generations:",
}


def _rate(run: Run) -> str:
    settings = run.settings
    if settings.searches:
        return (
            f"Search: a population of {len(run.workings[0]['costs']):,}, from seed {settings.seed}"
        )
    rate = "chosen at each step" if run.rate is None else f"{run.rate:.5g}"
    if run.rate is not None and settings.rate is None:
        rate += " at first, then falling" if run.rate_falls else ", chosen from the curvature"
    if math.isfinite(run.stable_rate):
        surely = "surely " * settings.stochastic
        rate += f" (the largest {surely}stable rate is {rounded_down(run.stable_rate)})"
    return f"Rate:   {rate}"


def _outcome(run: Run) -> str:
    if run.diverged:
        return "diverged"
    if run.converged is None:
        return "as asked" if run.settings.steps is not None else "stopped"
    return "converged" if run.converged else "not converged"


def _gap(run: Run) -> str:
    if (least := run.problem.least) is None:
        return "no exact minimum is known"
    gap = max(run.costs[-1] - least, 0.0)
    shown = "under 1e-12 of it" if gap < _UNSEEN_GAP * least else f"{gap:.3g}"
    return f"the exact minimum is {least:.7g}; gap {shown}"


def descent_blocks(run: Run) -> list[str | Grid]:
    """The method, the rate, how far it got, and its coefficients beside any exact ones."""
    settings, problem, count = run.settings, run.problem, len(run.problem.held)
    cost, words = problem.cost, words_in()
    both = format_together([*run.coefs[-1], *(() if problem.best is None else problem.best)])
    columns = [("Search" if settings.searches else "Descent", both[:count])]
    columns += [("Exact", both[count:])] * (problem.best is not None)
    if len(problem.free) < count:
        columns.append(("", ["" if j in problem.free else "fixed" for j in range(count)]))
    notes = [slowness(run)]
    if problem.best is None:
        notes.append(textwrap.fill(words("outcome_unknown"), LINE_WIDTH))
    if np.isnan(cost.fit.coefficients.values).any():
        notes.append("Some columns are aliased, so many sets of coefficients share the least cost.")
    corner = f", with its corner at {cost.corner:.4g}" if isinstance(cost, Huber) else ""
    about = [] if cost.name == "squared" else [f"Lowers: {words(f'cost_{cost.name}')}{corner}"]
    return [
        printable(
            f"{'Search' if settings.searches else 'Gradient descent'}: {run.model.formula.text}"
        ),
        "",
        f"Method: {settings.method}, on {problem.columns} columns",
        *about,
        _rate(run),
        f"{_COUNTS[settings.unit]} {run.steps[-1]:,} ({_outcome(run)})",
        f"Cost:   {run.costs[-1]:.7g} ({_gap(run)})",
        "",
        Grid(run.model.names, columns),
        *(line for note in notes if note for line in ("", note)),
    ]
