"""A fold: what a pass takes from each batch, and how the results of neighbouring batches merge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def merged(earlier: Any, later: Any) -> Any:
    """By a value's own `merge`; tuples part by part; anything else by `+`, which joins lists."""
    if hasattr(earlier, "merge"):
        return earlier.merge(later)
    if isinstance(earlier, tuple):
        return tuple(merged(a, b) for a, b in zip(earlier, later, strict=True))
    return None if earlier is None else earlier + later


@dataclass(frozen=True)
class Fold(Generic[Item, Result]):
    """One pass. `merge` must be associative, since a cluster merges as a tree."""

    function: Callable[[Item], Result]
    merge: Callable[[Result, Result], Result] = merged


@dataclass(frozen=True)
class _Together:
    folds: tuple[Fold[Any, Any], ...]

    def function(self, item: Any) -> tuple[Any, ...]:
        return tuple(fold.function(item) for fold in self.folds)

    def merge(self, earlier: tuple[Any, ...], later: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(f.merge(a, b) for f, a, b in zip(self.folds, earlier, later, strict=True))


def together(*folds: Fold[Item, Any]) -> Fold[Item, tuple[Any, ...]]:
    """Several folds in one pass."""
    both = _Together(folds)
    return Fold(both.function, both.merge)


class Joinable(Protocol):
    """A result that can be large, and is cheaper to join with many others at once."""

    @property
    def size(self) -> int:
        """About how many numbers it holds."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The result of the rows of all, in order."""


Large = TypeVar("Large", bound=Joinable)
_CHEAP, _ROOM = 1 << 16, 1 << 23  # numbers: joined at once up to the first, held up to the second


@dataclass(frozen=True)
class Pile(Generic[Large]):
    """Results that wait to be joined, so that a large one is not copied again for every batch."""

    parts: tuple[Large, ...]

    def merge(self, later: "Pile[Large]") -> "Pile[Large]":
        """It holds at most twice its largest part, beyond a fixed allowance."""
        both = Pile(self.parts + later.parts)
        sizes = [part.size for part in both.parts]
        return both if _CHEAP < sum(sizes) <= max(_ROOM, 2 * max(sizes)) else Pile((both.whole,))

    @property
    def whole(self) -> Large:
        """The result."""
        return self.parts[0].joined(self.parts) if len(self.parts) > 1 else self.parts[0]
