"""What every public call does first: it checks its arguments' types, and sees that it can run."""

import functools
import inspect
import itertools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, TypeVar, cast

from timsah.api import forks
from timsah.api.habits import OPTIONS
from timsah.base.errors import TimsahError, shorten

Public = TypeVar("Public")


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kinds)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_flag(value: Any) -> bool:
    return isinstance(value, int) or type(value).__name__ == "bool"  # NumPy's own


def is_list(value: Any) -> bool:
    """Whether it is a list, or any other run of values."""
    listed = isinstance(value, Sized) and isinstance(value, Iterable)
    return (
        listed and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) == 1
    )


def _is_names(value: Any) -> bool:
    return is_list(value) and all(isinstance(name, str) for name in value)


def _is_range(value: Any) -> bool:
    def is_end(end: Any) -> bool:
        is_place = hasattr(end, "year") or type(end).__name__ in ("datetime64", "str")
        return end is None or is_place or (_is_number(end) and end - end == 0)

    return is_list(value) and len(value) == 2 and all(map(is_end, value))


# An option means the same in every call, so its name settles its type.
_KINDS: list[tuple[str, Callable[[Any], bool], str]] = [
    (
        "formula scope lower invalid vcov direction criterion method unseen lang "
        "prefix columns equations combinations sep decimal encoding dates quote psi se label "
        "adjust column caption time unit",
        _is(str),
        "text",
    ),
    ("level tol rate k mix", _is_number, "a number"),
    ("tau", lambda v: _is_number(v) or is_list(v), "a number or a list of numbers"),
    (
        "steps seed batch_size digits frames groups target skip rows first_year population "
        "lags window min_rows",
        lambda value: _is_number(value) and isinstance(value, numbers.Integral),
        "a whole number",
    ),
    ("line surface scale decorrelate every_update dffits dfbetas", _is_flag, "True or False"),
    ("band", lambda value: value is False or isinstance(value, str), "text"),
    ("keep drop", _is_names, "a list of names"),
    (
        "of free",
        lambda value: isinstance(value, str) or _is_names(value),
        "a name or a list of names",
    ),
    ("contrasts", _is(str, Mapping), "a name such as 'sum', or a mapping from factors to names"),
    ("rename", _is(Mapping), "a mapping from coefficients to their new names"),
    (
        "stars",
        lambda v: is_list(v) and all(map(_is_number, v)),
        "a list, such as [0.1, 0.05, 0.01]",
    ),
    (
        "weights",
        lambda v: isinstance(v, str) or _is_number(v) or is_list(v),
        "text, such as '1/sd^2', or an array",
    ),
    ("subset cluster", lambda value: isinstance(value, str) or is_list(value), "text, or an array"),
    (
        "folds",
        lambda v: isinstance(v, str | numbers.Integral) or is_list(v),
        "a whole number, a column's name or an array",
    ),
    ("grid", is_list, "a list of numbers"),
    ("names labels", is_list, "a list, with one for each"),
    ("missing", lambda v: is_list(v) or isinstance(v, str | numbers.Real), "a list of marks"),
    ("sheet", _is(str, numbers.Integral), "a name or a position"),
    ("coef fixed guess", _is(Mapping), "a mapping from names to numbers"),
    ("xlim ylim", _is_range, "two finite numbers, as in (0, 10)"),
    (
        "ax",
        lambda value: hasattr(value, "get_figure") and hasattr(value, "plot"),
        "Matplotlib axes",
    ),
]
_RULES = {name: (test, noun) for names, test, noun in _KINDS for name in names.split()}


def _check(name: str, value: Any, optional: bool) -> None:
    if name in _RULES and not (optional and value is None) and not _RULES[name][0](value):
        shown = shorten(" ".join(repr(value).split()), 40)
        raise TimsahError(
            f"{name} must be {_RULES[name][1]}, not {shown} ({type(value).__name__})."
        )


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    required = {p.name for p in parameters if p.default is not None}
    # `scale` is a flag of `descend`, and elsewhere a choice, which is checked where it is used.
    choices = {p.name for p in parameters if p.name == "scale" and isinstance(p.default, str)}
    known, takes_any = (
        {p.name for p in parameters},
        any(p.kind == p.VAR_KEYWORD for p in parameters),
    )
    rest = next((p for p in parameters if p.kind == p.VAR_POSITIONAL), None)

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        for name, value in (*zip(positional, arguments, strict=False), *named.items()):
            if name not in choices:
                _check(name, value, name not in required)
        if not takes_any and (strays := named.keys() & OPTIONS.keys() - known):
            raise TimsahError(f"There is no option {min(strays)}. Write {OPTIONS[min(strays)]}.")
        if rest is not None and rest.annotation is str:
            given = (value if is_list(value) else [value] for value in arguments[len(positional) :])
            arguments = (*arguments[: len(positional)], *itertools.chain.from_iterable(given))
            if not all(isinstance(value, str) for value in arguments[len(positional) :]):
                raise TimsahError(f"Give the {rest.name} as text: one, several, or a list.")
        if forks.is_stranded(os.getpid()):
            return forks.relayed(call, arguments, named)
        return function(*arguments, **named)

    return call


def public(offered: Public) -> Public:
    """Marks a function that users call, or a class whose methods they do."""
    if not isinstance(offered, type):
        return cast(Public, _guarded(cast(Callable[..., Any], offered)))
    for name, method in list(vars(offered).items()):
        if inspect.isfunction(method) and (name[0] != "_" or name in ("__repr__", "_repr_html_")):
            setattr(offered, name, _guarded(method))
    return offered
