"""The one loop of descent: it stops, notices divergence, and records the path."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, listing
from timsah.base.progress import progress
from timsah.estimators.descent.cost import QuadraticCost, columns_named, finite_number, overridden
from timsah.estimators.descent.epochs import Epochs
from timsah.estimators.descent.problem import Problem, pose
from timsah.estimators.descent.row_costs import Convex, RowCost, cost_of
from timsah.estimators.descent.rules import RULES, Move, Pace, Working, settling
from timsah.estimators.descent.searches import SEARCHES, Search
from timsah.estimators.descent.settings import Settings
from timsah.estimators.descent.stopping import Patience, nearness
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.matrix.model import Model

MOST_STEPS = 500_000
MOST_EPOCHS, MOST_ROW_VISITS = 50_000, 200_000_000
PATH_STEPS, PATH_ENTRIES = 100_000, 4_000_000
FIRST_STEPS = 100  # always kept, however the path is thinned
OVERFLOW = 1e305  # a cost that float64 is about to lose
RUNAWAY = 1e150  # a cost this far below 0 has no floor
# Columns are decorrelated when standardising leaves a condition number above these.
TOLERABLE_CONDITION, TOLERABLE_FOR_EPOCHS, TOLERABLE_FOR_CORNERS = 10_000, 100, 3
# Steps, or epochs, over which the cost is averaged to see whether it is still falling.
SETTLING_STEPS, SETTLING_EPOCHS = 10, 2
_PATIENCE = 2000  # of a gradient method, where no minimum is known


@dataclass(frozen=True, eq=False)
class Run:
    """A finished descent. `converged` is None where no minimum is known."""

    settings: Settings
    problem: Problem
    rate: float | None
    stable_rate: float
    updates: int  # steps of the path for each step that was asked for
    steps: Integers  # those that the path keeps
    positions: Floats
    workings: list[Working]  # how each came about
    coefs: Floats
    costs: Floats
    converged: bool | None
    diverged: bool

    @property
    def model(self) -> Model:
        """Whose coefficients were sought."""
        return self.problem.cost.model

    @property
    def rate_falls(self) -> bool:
        """Whether its rate was chosen, and lowered as it went."""
        settles = self.settings.stochastic or isinstance(self.problem.cost, Convex)
        return settles and self.rate is not None and self.settings.rate is None


class _Path:
    """The first steps, the last, and every nth between; n doubles whenever the path is full."""

    def __init__(self, first: Move) -> None:
        entries = np.size(first[1].get("members", first[0]))
        self.room = max(2 * FIRST_STEPS, min(PATH_STEPS, PATH_ENTRIES // entries))
        self.kept, self.last, self.stride = {0: first}, (0, first), 1

    def wants(self, step: int) -> bool:
        return step <= FIRST_STEPS or step % self.stride == 0

    def add(self, step: int, move: Move) -> None:
        self.last = step, move
        if self.wants(step):
            self.kept[step] = move
            if len(self.kept) > self.room + 1:
                self.stride *= 2
                self.kept = {s: m for s, m in self.kept.items() if self.wants(s)}


@dataclass(frozen=True, eq=False)
class _Plan:
    """A method, ready to go."""

    first: Move
    moves: Iterator[Move]
    most: int
    rate: float | None = None
    stable_rate: float = math.inf
    updates: int = 1
    patience: Patience | None = None


def _excess_of(problem: Problem) -> Callable[[Floats, Working], float]:
    """Over the least cost, or else over 0. A cost that took a pass is noted in the working."""
    if isinstance(cost := problem.cost, QuadraticCost) and problem.best is not None:
        best, root = problem.position(problem.best), cost.root @ problem.basis

        def from_the_summary(position: Floats, _: Working) -> float:
            distance = root.dot(position - best)
            return float(distance.dot(distance)) / 2

        return from_the_summary

    def from_the_rows(position: Floats, working: Working) -> float:
        if "cost" not in working:
            working["cost"] = float(problem.values(position))
        return float(working["cost"] - (problem.least or 0.0))

    return from_the_rows


def _follow(problem: Problem, plan: _Plan, limit: int, enough: float | None) -> tuple[_Path, float]:
    """The path and its last excess, which is infinite if it was cut short of overflow."""
    path, excess_of, patience = _Path(plan.first), _excess_of(problem), plan.patience
    excess, last = excess_of(*plan.first), limit * plan.updates
    if excess < -RUNAWAY:
        return path, math.inf
    with progress("Descending") as report, np.errstate(all="ignore"):
        for step in range(1, last + 1):
            may_stop = enough is not None and (step - 1) % plan.updates == 0
            if may_stop and (excess <= (enough or 0) or (patience and patience.runs_out(excess))):
                break
            move = next(plan.moves)
            if not -RUNAWAY < (excess := excess_of(*move)) < OVERFLOW:
                return path, math.inf
            path.add(step, move)
            report(step / last if enough is None else None)
    return path, excess


def _start(problem: Problem, settings: Settings, random: np.random.Generator) -> Floats:
    fit, start = problem.cost.fit, settings.start
    if isinstance(start, str):
        raw = problem.columns == "raw"
        spread = 1.0 if raw else np.abs(problem.pull).max() or 1.0
        return problem.coef(spread * random.standard_normal(len(problem.free)))
    coef = np.zeros(len(problem.held))
    if isinstance(start, tuple):
        if len(start) != len(names := fit.model.names):
            raise TimsahError(
                f"start has {len(start)} values. Give one for each of {listing(names)}."
            )
        start = dict(zip(names, start, strict=True))
    if isinstance(start, Mapping):
        coef = overridden(fit, coef, start, "start")
    else:
        coef += finite_number(start, "start")
    return overridden(fit, coef, settings.fixed or {}, "fixed")


def problem_of(fit: LeastSquares, settings: Settings) -> Problem:
    """The cost, in the coordinates that the settings call for."""
    model = fit.model
    model.require_no_instruments("Descent")
    if model.formula.absorbed:
        raise TimsahError(
            "Descent moves every coefficient, so write the factors after '|' as terms."
        )
    held = overridden(fit, np.zeros(model.coding.width), settings.fixed or {}, "fixed")
    fixed = columns_named(model, list(settings.fixed or {}), "fixed")
    if not (free := sorted(set(range(len(held))) - set(fixed))):
        raise TimsahError("No coefficient is free to move. Add a term, or take one out of fixed.")
    if settings.searches and len(free) > limits.SEARCHED_COEFFICIENTS:
        raise TimsahError(
            f"A search takes up to {limits.SEARCHED_COEFFICIENTS} free coefficients, and this has "
            f"{len(free):,}. Drop some terms, or use rlm() or rq()."
        )
    automatic = (settings.rate is None or settings.searches) and settings.scale is None
    most: float = TOLERABLE_FOR_EPOCHS if settings.stochastic else TOLERABLE_CONDITION
    if settings.cost != "squared" or settings.searches:
        most = TOLERABLE_FOR_CORNERS
    most = 0 if settings.decorrelate else most if automatic else math.inf
    scale = automatic or bool(settings.scale) or settings.decorrelate
    return pose(cost_of(fit, settings.cost), free, held, scale, most)


def _searching(
    problem: Problem, settings: Settings, start: Floats, random: np.random.Generator
) -> _Plan:
    strategy, width = SEARCHES[settings.method], len(start)
    size = settings.population or strategy.size(width)
    moves = strategy.steps(Search(problem, problem.rows.sample, size, random), start)
    return _Plan(next(moves), moves, MOST_EPOCHS, patience=Patience(strategy.patience(width)))


def _descending(
    problem: Problem, settings: Settings, start: Floats, random: np.random.Generator
) -> _Plan:
    rows, has_corners, updates = problem.cost.fit.nobs, isinstance(problem.cost, Convex), 1
    most = min(MOST_EPOCHS, max(100 if settings.stochastic else 2000, MOST_ROW_VISITS // rows))
    if settings.stochastic:
        updates = settings.updates_in_epoch(rows) if settings.every_update else 1
        if updates > limits.UPDATES_IN_EPOCH or (updates > 1 and not problem.rows.are_resident):
            raise TimsahError(
                f"every_update is for small tables, of up to {limits.UPDATES_IN_EPOCH:,} updates "
                f"in an epoch, and this has {updates:,}. Leave it out, or use a subset."
            )
        rule = Epochs(problem, settings.rows_in_update, random, settings.every_update).rule()
    else:
        rule, most = RULES[settings.method], most if has_corners else MOST_STEPS
    rate = (settings.rate or rule.default_rate(problem, start)) if rule.default_rate else None
    pace = Pace(rate or 0.0, settings.rate is None)
    moves = rule.steps(problem, start, pace)
    if has_corners and rate and pace.automatic:
        window = SETTLING_EPOCHS if settings.stochastic else SETTLING_STEPS
        moves = settling(problem, moves, pace, window, updates)
    # A slope that has a cap cannot run away.
    stable = math.inf if has_corners else rule.stability / problem.eigenvalues[1]
    patience = Patience(min(_PATIENCE, most // 10)) if problem.best is None else None
    return _Plan((start, {}), moves, most, rate, stable, updates, patience)


def _descended(problem: Problem, settings: Settings) -> Run:
    random = np.random.default_rng(settings.seed)
    coef = _start(problem, settings, random)
    with np.errstate(all="ignore"):
        is_finite = settings.searches or problem.cost.at(coef) < OVERFLOW
        start, planned = problem.position(coef), _searching if settings.searches else _descending
        plan = planned(problem, settings, start, random) if is_finite else None
    if plan is None or not plan.first[1].get("cost", 0.0) < OVERFLOW:
        raise TimsahError(
            "The cost at the start overflows, or is not a number. Give a start where it is finite, "
            "or rescale the columns."
        )
    too_fast = (plan.rate or 0) > plan.stable_rate
    # A stochastic rule is sure to work below its stable rate, but may work above it too.
    doomed, (enough, near) = too_fast and not settings.stochastic, nearness(problem, settings)
    if settings.steps is None:
        path, excess = _follow(problem, plan, 0 if doomed else plan.most, enough)
    else:
        path, excess = _follow(problem, plan, settings.steps, None)
    kept = path.kept | dict([path.last])
    places, workings = np.array([move[0] for move in kept.values()]), [m[1] for m in kept.values()]
    coefs = problem.coef(places)
    coefs[0] = coefs[0] if settings.searches else coef
    noted = all("cost" in working for working in workings)
    costs = np.array([w["cost"] for w in workings]) if noted else problem.cost.at(coefs)
    diverged = doomed or excess == math.inf or bool(too_fast and costs[-1] > 2 * costs[0])
    converged = None if problem.best is None else bool(excess <= near and not diverged)
    found = np.array(list(kept)), places, workings, coefs, costs, converged, diverged
    return Run(settings, problem, plan.rate, plan.stable_rate, plan.updates, *found)


def run(problem: Problem, settings: Settings) -> Run:
    """Descend. What went wrong, if anything, is in the result; `advice.complain` says it."""
    with contextlib.ExitStack() as stack:
        if settings.stochastic:
            stack.enter_context(problem.rows.kept())
        if isinstance(problem.cost, RowCost):
            stack.enter_context(problem.cost.rows.kept())
        return _descended(problem, settings)
