"""A fold: what a pass takes from each batch, and how the results of neighbouring batches merge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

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
