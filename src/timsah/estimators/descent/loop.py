"""The one loop of descent: it stops, notices divergence, and records the path.

The exact minimum is known, so the stopping rule is the *excess* of the cost over it, as a share of
the response's variance. Where that is 2:

    method         stops at an excess of          counts as converged up to
    batch          2e-18                          2e-11
    stochastic     0.5% of the least cost         1% of it, since its steps are noisy

To each is added what rounding alone leaves, which grows with the Hessian's condition number.
"""

import contextlib
import decimal
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, require_choice, require_count, warn
from timsah.base.progress import progress
from timsah.estimators.descent.cost import columns_named, finite_number, overridden
from timsah.estimators.descent.epochs import BATCH_SIZES, Epochs, window_rows
from timsah.estimators.descent.problem import Problem, pose
from timsah.estimators.descent.rules import RULES, Pace
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.matrix.model import Model

MOST_STEPS = 500_000
MOST_EPOCHS, MOST_ROW_VISITS = 50_000, 200_000_000
PATH_STEPS, PATH_ENTRIES = 100_000, 4_000_000
FIRST_STEPS = 100  # always kept, however the path is thinned

STOPPING_EXCESS = 1e-18  # the fitted values then agree with the exact ones to about 9 digits
CONVERGED_EXCESS = 1e-11  # and here to about 5
STOCHASTIC_EXCESS = 0.01  # of the least cost
# Coefficients a hundred roundings from the minimum leave this share of their own weighted squares.
ROUNDING_EXCESS = 1e-28
WORST_CONDITION = 1e8  # past this, a descent is too slow for rounding to be what stops it
OVERFLOW = 1e305  # a cost that float64 is about to lose
# Columns are decorrelated when standardising leaves a condition number above these.
TOLERABLE_CONDITION, TOLERABLE_FOR_EPOCHS = 10_000, 100


@dataclass(frozen=True)
class Settings:
    """What the user chose."""

    method: str = "batch"
    rate: float | None = None
    steps: int | None = None
    start: float | Mapping[str, float] | Literal["random"] = 0
    fixed: Mapping[str, float] | None = None
    scale: bool | None = None
    batch_size: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, [*RULES, *BATCH_SIZES])
        if self.rate is not None and finite_number(self.rate, "rate") <= 0:
            raise TimsahError(
                f"rate must be positive, such as 0.01, not {self.rate!r}. "
                "Leave it out to have it chosen."
            )
        require_count("steps", self.steps or 0, 0)
        require_count("seed", self.seed, 0)
        require_count("batch_size", 1 if self.batch_size is None else self.batch_size, 1)
        if isinstance(self.start, str) and self.start != "random":
            raise TimsahError(
                f"start cannot be {self.start!r}. Give a number, a mapping or 'random'."
            )

    @property
    def stochastic(self) -> bool:
        """Whether a step is an epoch."""
        return self.method in BATCH_SIZES


@dataclass(frozen=True, eq=False)
class Run:
    """A finished descent."""

    settings: Settings
    problem: Problem
    rate: float | None
    stable_rate: float
    steps: Integers  # those that the path keeps
    positions: Floats
    coefs: Floats
    costs: Floats
    converged: bool
    diverged: bool

    @property
    def model(self) -> Model:
        """Whose coefficients were sought."""
        return self.problem.cost.model


def rounded_down(rate: float) -> str:
    """A largest rate, in five digits that still work when typed back."""
    return f"{float(decimal.Context(5, decimal.ROUND_DOWN).create_decimal(rate * (1 + 1e-12))):g}"


class _Path:
    """The first steps, the last, and every nth between; n doubles whenever the path is full."""

    def __init__(self, start: Floats) -> None:
        self.room = max(2 * FIRST_STEPS, min(PATH_STEPS, PATH_ENTRIES // len(start)))
        self.kept, self.last, self.stride = {0: start}, (0, start), 1

    def wants(self, step: int) -> bool:
        return step <= FIRST_STEPS or step % self.stride == 0

    def add(self, step: int, position: Floats) -> None:
        self.last = step, position
        if self.wants(step):
            self.kept[step] = position
            if len(self.kept) > self.room + 1:
                self.stride *= 2
                self.kept = {s: p for s, p in self.kept.items() if self.wants(s)}


def _nearness(problem: Problem, stochastic: bool) -> tuple[float, float]:
    """How far above the least cost a descent stops, and how far it still counts as converged."""
    variance = float(np.square(problem.cost.model.gram.response_spread(centred=True)))
    size = float(np.sum(np.square(problem.position(problem.best)) * problem.hessian.diagonal()))
    condition = min(problem.condition_number, WORST_CONDITION)
    rounding = ROUNDING_EXCESS * condition * size + np.finfo(float).tiny
    if stochastic:
        rounding += np.finfo(float).eps * variance
        near = STOCHASTIC_EXCESS * problem.least
        return near / 2 + rounding, near + rounding
    return STOPPING_EXCESS * variance + rounding, CONVERGED_EXCESS * variance + 100 * rounding


def _follow(
    problem: Problem, start: Floats, positions: Iterator[Floats], limit: int, enough: float
) -> tuple[_Path, float, bool]:
    """The path, its last excess cost, and whether it was cut short of overflow."""
    path, best, root = (
        _Path(start),
        problem.position(problem.best),
        problem.cost.root @ problem.basis,
    )

    def excess_at(position: Floats) -> float:
        distance = root @ (position - best)
        return float(distance @ distance) / 2

    excess = excess_at(start)
    with progress("Descending") as report, np.errstate(all="ignore"):
        for step in range(1, limit + 1):
            if excess <= enough:
                break
            position = next(positions)
            if not (excess := excess_at(position)) < OVERFLOW:
                return path, math.inf, True
            path.add(step, position)
            report(step / limit if enough < 0 else None)
    return path, excess, False


def _start(problem: Problem, settings: Settings, random: np.random.Generator) -> Floats:
    fit, start = problem.cost.fit, settings.start
    if isinstance(start, str):
        raw = problem.columns == "raw"
        spread = 1.0 if raw else np.abs(problem.pull).max() or 1.0
        return problem.coef(spread * random.standard_normal(len(problem.free)))
    coef = np.zeros(len(problem.held))
    if isinstance(start, Mapping):
        coef = overridden(fit, coef, start, "start")
    else:
        coef += finite_number(start, "start")
    return overridden(fit, coef, settings.fixed or {}, "fixed")


def _problem(fit: LeastSquares, settings: Settings) -> Problem:
    model = fit.model
    if model.formula.absorbed:
        raise TimsahError(
            "Descent moves every coefficient, so write the factors after '|' as terms."
        )
    held = overridden(fit, np.zeros(model.coding.width), settings.fixed or {}, "fixed")
    fixed = columns_named(model, list(settings.fixed or {}), "fixed")
    if not (free := sorted(set(range(len(held))) - set(fixed))):
        raise TimsahError("No coefficient is free to move. Add a term, or take one out of fixed.")
    automatic = settings.rate is None and settings.scale is None
    most = (
        math.inf
        if not automatic
        else TOLERABLE_FOR_EPOCHS
        if settings.stochastic
        else TOLERABLE_CONDITION
    )
    return pose(fit, free, held, automatic or bool(settings.scale), most)


def _descended(problem: Problem, model: Model, settings: Settings) -> Run:
    fit, random = problem.cost.fit, np.random.default_rng(settings.seed)
    coef = _start(problem, settings, random)
    if not problem.cost.at(coef) < OVERFLOW:
        raise TimsahError("The cost at the start overflows. Start nearer, or rescale the columns.")
    start, most = problem.position(coef), MOST_STEPS
    if settings.stochastic:
        size = settings.batch_size or BATCH_SIZES[settings.method]
        rule = Epochs(problem, model, size, random).rule()
        most = min(MOST_EPOCHS, max(100, MOST_ROW_VISITS // fit.nobs))
    else:
        rule = RULES[settings.method]
    rate = (settings.rate or rule.default_rate(problem, start)) if rule.default_rate else None
    stable = rule.stability / problem.eigenvalues[1]
    # A stochastic rule is sure to work below its stable rate, but may work above it too.
    doomed = (rate or 0) > stable and not settings.stochastic
    enough, near = _nearness(problem, settings.stochastic)
    limit, enough = (
        (0 if doomed else most, enough) if settings.steps is None else (settings.steps, -1)
    )
    positions = rule.steps(problem, start, Pace(rate or 0.0, settings.rate is None))
    path, excess, overflowed = _follow(problem, start, positions, limit, enough)
    kept = path.kept | dict([path.last])
    places = np.array(list(kept.values()))
    coefs = np.vstack([coef, problem.coef(places[1:])])
    costs = problem.cost.at(coefs)
    diverged = doomed or overflowed or bool((rate or 0) > stable and costs[-1] > 2 * costs[0])
    converged = excess <= near and not diverged
    steps = np.array(list(kept))
    return Run(settings, problem, rate, stable, steps, places, coefs, costs, converged, diverged)


def run(fit: LeastSquares, settings: Settings, problem: Problem | None = None) -> Run:
    """Descend. What went wrong, if anything, is in the result; `complain` says it."""
    problem = problem or _problem(fit, settings)
    rereads = settings.stochastic and fit.nobs > window_rows(problem)
    with fit.model.keeping_rows() if rereads else contextlib.nullcontext(fit.model) as model:
        return _descended(problem, model, settings)


def at_other_rates(own: Run, shares: Mapping[str, float], most_steps: int) -> dict[str, Run]:
    """The same descent at some shares of its stable rate, or batch descent if that is unknown."""
    method = own.settings.method
    method = method if method in RULES and math.isfinite(RULES[method].stability) else "batch"
    stable = RULES[method].stability / own.problem.eigenvalues[1]
    start = dict(zip(own.model.names, own.coefs[0].tolist(), strict=True))
    steps = int(np.clip(own.steps[-1], 30 if own.settings.steps is None else 5, most_steps))
    runs = {}
    for key, share in shares.items():
        settings = Settings(
            method, float(f"{share * stable:.2g}"), steps, start, own.settings.fixed
        )
        runs[key] = run(own.problem.cost.fit, settings, own.problem)
    return runs


def slowness(done: Run) -> str | None:
    """Why a descent was slow, if its columns are the reason."""
    if (
        done.problem.condition_number < 100
        or done.diverged
        or (done.converged and done.steps[-1] < 1000)
    ):
        return None
    valley = f"the cost is {done.problem.condition_number:,.0f} times as curved one way as another"
    if done.problem.columns == "raw":
        return f"The columns are badly scaled: {valley}, so descent is slow. Try scale=True."
    return f"The columns are much alike: {valley}, so descent is slow. Try method='conjugate'."


def complain(done: Run) -> None:
    """Raise or warn about a descent that diverged or gave up."""
    settings = done.settings
    if settings.rate is not None and done.rate is None:
        warn(f"Method {settings.method!r} chooses the length of each step, so rate is not used.")
    if done.diverged:
        limit = f"The largest rate that works is {rounded_down(done.stable_rate)}"
        message = (
            f"The rate {done.rate:g} diverges on these {done.problem.columns} columns. "
            f"{limit if math.isfinite(done.stable_rate) else 'Lower it'}; "
            "or leave rate out to have it chosen."
        )
        if settings.steps is None:
            raise TimsahError(message)
        warn(message)
    elif settings.steps is None and not done.converged:
        advice = slowness(done) or "Try another rate, or leave it out to have it chosen."
        warn(f"Descent gave up after {done.steps[-1]:,} steps, short of the minimum. {advice}")
