"""What the user chose for a descent, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from timsah.base import limits
from timsah.base.errors import TimsahError, require_choice, require_count
from timsah.estimators.descent.cost import finite_number
from timsah.estimators.descent.epochs import BATCH_SIZES
from timsah.estimators.descent.row_costs import COSTS, Choice
from timsah.estimators.descent.rules import RULES
from timsah.estimators.descent.searches import SEARCHES

_WITH_GRADIENTS = ("squared", "absolute", "huber")


@dataclass(frozen=True)
class Settings:
    """The options of `descend`, under the same names."""

    cost: Choice = "squared"
    method: str = "batch"
    rate: float | None = None
    steps: int | None = None
    start: float | Mapping[str, float] | tuple[float, ...] | Literal["random"] = 0
    fixed: Mapping[str, float] | None = None
    scale: bool | None = None
    decorrelate: bool = False
    batch_size: int | None = None
    population: int | None = None
    every_update: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, [*RULES, *BATCH_SIZES, *SEARCHES])
        if not callable(self.cost):
            require_choice("cost", self.cost, COSTS)
        if self.cost not in _WITH_GRADIENTS and not self.searches:
            which = "A cost of your own" if callable(self.cost) else f"The {self.cost} cost"
            raise TimsahError(
                f"{which} has no derivative to follow, and method {self.method!r} needs one. "
                "Use a search: method='genetic' or 'annealing' (on the command line, --method)."
            )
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
        if self.population is not None:
            if not self.searches:
                raise TimsahError(
                    "population is for method='genetic' or 'annealing'. Leave it out."
                )
            require_count("population", self.population, 4 if self.method == "genetic" else 1)
            if self.population > limits.POPULATION:
                raise TimsahError(f"population can be up to {limits.POPULATION:,}. Give a smaller.")
        if self.every_update and not self.stochastic:
            raise TimsahError("every_update is for method='sgd' or 'minibatch'. Leave it out.")

    @property
    def stochastic(self) -> bool:
        """Whether it goes through the rows in epochs."""
        return self.method in BATCH_SIZES

    @property
    def rows_in_update(self) -> int:
        """Of a stochastic method."""
        return self.batch_size or BATCH_SIZES[self.method]

    def updates_in_epoch(self, rows: int) -> int:
        """The last may have fewer rows."""
        return -(-rows // self.rows_in_update)

    @property
    def searches(self) -> bool:
        """Whether it uses no derivative."""
        return self.method in SEARCHES

    @property
    def unit(self) -> str:
        """What a step of the path is called."""
        if self.stochastic:
            return "single_update" if self.every_update else "epoch"
        return "generation" if self.method == "genetic" else "step"
