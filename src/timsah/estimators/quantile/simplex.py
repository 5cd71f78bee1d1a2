"""The simplex method, which ends on a vertex: a fit through as many rows as it has coordinates.

Those rows are the basis. If one's multiplier lies outside [τ - 1, τ], letting go of it lowers the
loss, and the fit moves along that edge, past as many rows as pays, to the row that joins the basis.

Two infinitesimals make every choice definite. A `nudge` of each residual orders the rows that tie,
so that it cannot cycle. A tilt of the loss picks among equal minima, whatever the rows' order.
"""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.base.errors import TimsahError
from timsah.estimators.quantile.interior import approach
from timsah.estimators.quantile.program import Outside, Program, multipliers, typical_size

_ROUNDING = 1e-11  # of a sum of products of coordinates, beside its terms
_SUM_ROUNDING = 1e-15  # that each row adds to the sum of multipliers times z
_RUNNING_AWAY = 1e3  # typical residuals; an unbalanced move this long has found no minimum
_DEPENDENT = 1e-7  # a row that leaves this share of itself outside the basis adds nothing to it
_ON_BOUND = 1e-10  # a multiplier within this share of a bound is on it
_SHRINKING = 1e-7  # of the multipliers' range, to see whether it has room to spare
FAR = 1e6  # typical residuals, along a way that has no end
_FEW_COORDINATES, _FEW_ENTRIES = 8, 4000  # up to which pivots alone are quicker


@dataclass(frozen=True, eq=False)
class Vertex:
    """Without a basis there is no minimum, and `delta` lies far along a way that the loss falls."""

    delta: Floats
    basis: Integers | None = None  # -1 for a direction that no row pins
    is_unique: bool = False
    is_blurred: bool = False  # some residuals were too small beside the move to tell from 0


def _nearest_basis(z: Floats, distances: Floats) -> tuple[Integers, Floats]:
    """The nearest rows that are independent, and their matrix, filled out to full rank."""
    width = len(z)
    chosen, free, count = list[int](), np.eye(width), 0
    while len(chosen) < width and count < len(distances):
        count = min(8 * count or 2 * width, len(distances))
        rows = np.argpartition(distances, count - 1)[:count]
        rows = rows[np.argsort(distances[rows])]
        lengths = np.einsum("ji,ji->i", z[:, rows], z[:, rows])
        left = free @ z[:, rows]
        while (new := np.einsum("ji,ji->i", left, left) > _DEPENDENT**2 * lengths).any():
            first = int(new.argmax())
            chosen.append(rows[first])
            along = left[:, first] / np.linalg.norm(left[:, first])
            free -= np.outer(along, along @ free)
            left -= np.outer(along, along @ left)
    missing = width - len(chosen)
    filler = np.linalg.svd(free)[2][:missing] if missing else np.empty((0, width))
    return np.array(chosen + [-1] * missing), np.vstack([z[:, chosen].T, filler])


def _stopping_row(steps: Floats, ties: Floats, rises: Floats, fall: float) -> int | None:
    """Where, taking the rows in order of their steps, the rises in slope make up for its fall."""
    count = 256
    while True:
        limit = np.partition(steps, count)[count] if count < len(steps) else np.inf
        near = np.flatnonzero(steps <= limit)
        order = near[np.lexsort((ties[near], steps[near]))]
        if (stop := int(np.searchsorted(np.cumsum(rises[order]), fall))) < len(order):
            return int(order[stop])
        if count >= len(steps):
            return None
        count *= 16


class _Simplex:
    def __init__(self, program: Program, near: Floats) -> None:
        z = program.z
        self.program, self.lengths = program, program.lengths
        distances = np.abs(program.r - near @ z) / (self.lengths + np.finfo(float).eps)
        self.basis, self.matrix = _nearest_basis(z, distances)
        self.heights = np.where(self.basis >= 0, program.r[self.basis], self.matrix @ near)
        self.r, self.nudge = program.r, np.empty(0)
        self.tilt = -(np.pi ** -np.linspace(0, 3, len(z)))  # mostly towards a lower intercept
        self.visited: set[bytes] = set()
        self._settle()

    def vertex(self, is_unique: bool) -> Vertex:
        """Where it stands."""
        blurred = (np.abs(self.r - self.program.r) > self.program.tie).any()
        return Vertex(self.delta, self.basis, is_unique, bool(blurred))

    def _settle(self) -> None:
        """Find the vertex of the basis, and which rows it passes through."""
        self.inverse, self.rows = np.linalg.inv(self.matrix), self.basis[self.basis >= 0]
        self.delta = self.inverse @ self.heights
        self.delta += self.inverse @ (self.heights - self.matrix @ self.delta)
        fitted = self.delta @ self.program.z
        self.residuals = self.r - fitted
        rounding = self.lengths * (_ROUNDING * np.abs(self.delta).max()) + self.program.tie
        self.tied: Mask = np.abs(self.residuals) <= rounding
        self.tied[self.rows] = False
        self.residuals[self.rows] = 0.0
        if self.tied.any():  # they stay exact ties from now on
            self.r, self.residuals[self.tied] = np.where(self.tied, fitted, self.r), 0.0

    def _nudged(self) -> Floats:
        if not len(self.nudge):
            self.nudge = np.random.default_rng(0).standard_normal(len(self.r)) * self.lengths
        heights = np.where(self.basis >= 0, self.nudge[self.basis], 0.0)
        return np.asarray(self.nudge - (self.inverse @ heights) @ self.program.z)

    def _excess(self, others: Floats) -> tuple[Floats, Floats]:
        """Given the other multipliers, how far past a bound the basis's are, and which bound."""
        program, real = self.program, self.basis >= 0
        others[self.rows] = 0.0
        own = -(program.z @ others + program.outside.pull) @ self.inverse - real * (
            program.tau - 0.5
        )
        return np.abs(own) - 0.5 * real, np.where(own > 0, 1.0, -1.0)

    @property
    def _tolerance(self) -> Floats:
        slack = self.program.outside.slack + _SUM_ROUNDING * len(self.r)
        return np.asarray(
            _ON_BOUND * min(self.program.tau, 1 - self.program.tau)
            + slack * np.abs(self.inverse).sum(axis=0)
        )

    def is_proved_by(self, guessed: Floats) -> bool:
        """Whether this is the one minimum, given multipliers to try for the rows that tie."""
        others = np.where(self.tied, guessed, multipliers(self.residuals, self.program.tau))
        return bool((self._excess(others)[0] < -self._tolerance).all())

    def _is_pinned_by_ties(self) -> bool:
        """Whether the rows on the fit could still balance the others with less than their all."""
        program, on = self.program, self.tied.copy()
        on[self.rows], margin = True, _SHRINKING * min(program.tau, 1 - program.tau)
        pull = program.z @ (multipliers(self.residuals, program.tau) * ~on) + program.outside.pull
        shrunk = Program(
            program.z[:, on],
            self.nudge[on],
            (program.tau - margin) / (1 - 2 * margin),
            Outside(pull / (1 - 2 * margin), program.outside.slack, reach=1.0),
        )
        return minimise(shrunk).basis is not None

    def pivot(self) -> Vertex | None:
        """Move to a better vertex, or else say where it has ended."""
        program, has_ties = self.program, bool(self.tied.any())
        nudged = self._nudged() if has_ties else self.residuals
        signed = np.where(self.tied, nudged, self.residuals) if has_ties else self.residuals
        (excess, sides), tolerance = self._excess(multipliers(signed, program.tau)), self._tolerance
        flat = (np.abs(excess) <= tolerance) & (self.basis >= 0)
        gains = np.where(excess > tolerance, excess, 0.0)
        if not gains.any():
            if (key := np.sort(self.basis).tobytes()) in self.visited:  # rounding undid the tilt
                self.tilt = 0 * self.tilt
            self.visited.add(key)
            gains = np.maximum(-sides * (self.tilt @ self.inverse), 0.0) * flat
            if not gains.any():
                unique = not flat.any() or (has_ties and self._is_pinned_by_ties())
                return self.vertex(unique and self.basis.min() >= 0)
        norms = np.sqrt(np.einsum("ij,ij->j", self.inverse, self.inverse))
        leaving = int((gains / norms).argmax())
        direction = -sides[leaving] * self.inverse[:, leaving]
        rates = direction @ program.z
        rates[self.rows] = 0.0
        moving = np.abs(rates) > self.lengths * (_ROUNDING * norms[leaving])
        met = np.flatnonzero(moving & ((signed < 0) == (rates < 0)))
        rates, fall = rates[met], excess[leaving] - tolerance[leaving]
        stop = _stopping_row(self.residuals[met] / rates, nudged[met] / rates, np.abs(rates), fall)
        if stop is None:
            far = max(FAR * typical_size(self.r), program.outside.reach) / norms[leaving]
            return Vertex(self.delta + far * direction)
        row = self.basis[leaving] = met[stop]
        self.matrix[leaving], self.heights[leaving] = program.z[:, row], self.r[row]
        self._settle()
        return None


def minimise(program: Program) -> Vertex:
    """The exact minimum."""
    width, count = program.z.shape
    near, guessed = np.zeros(width), None
    if count and (width > _FEW_COORDINATES or width * count > _FEW_ENTRIES):
        near, guessed, balances = approach(program)
        is_far = not balances and np.linalg.norm(near) > _RUNNING_AWAY * typical_size(program.r)
        if is_far and program.outside.pull.any() and not program.outside.reach:
            return Vertex(near)
    if not count:
        return Vertex(program.outside.pull * program.outside.reach)
    simplex = _Simplex(program, near)
    if guessed is not None and simplex.is_proved_by(guessed):
        return simplex.vertex(is_unique=True)
    for _ in range(1000 + 200 * width):
        if vertex := simplex.pivot():
            return vertex
    raise not_reached()


def not_reached() -> TimsahError:
    """The error in place of an answer that is not proved."""
    return TimsahError(
        "The quantile fit did not reach its minimum: the columns are too nearly dependent on the "
        "rows near it. Drop a term, or merge rare levels."
    )
