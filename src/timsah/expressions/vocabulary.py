"""The functions that a formula may call. A new one is one entry in FUNCTIONS.

An entry's parameters are R's, in small letters with `_` for `.`. One that has a `learn` parameter
can learn from the data; what it learns is kept with the fit and reused in prediction.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from timsah.base.errors import TimsahError, shorten, suggest
from timsah.expressions import contrasts, factors, operators, times, values
from timsah.expressions.learners import Learn, Moments, moments
from timsah.expressions.numeric import as_numeric
from timsah.expressions.operators import elementwise
from timsah.expressions.polynomials import poly
from timsah.expressions.quantiles import quantiles
from timsah.expressions.splines import bs, ns
from timsah.expressions.values import BadArgumentError, Constants, Value
from timsah.formula.parser import BRACKETS
from timsah.formula.syntax import Call, Name, Node
from timsah.numerics.special import special
from timsah.sources.columns import SECONDS_PER_DAY, Kind, Numbers, is_missing

Function = Callable[..., Value]


def _maths(function: Callable[[Any], Any]) -> Function:
    return lambda x: elementwise(function, x)


def _special(name: str) -> Function:
    return lambda x: elementwise(getattr(special(), name), x)


def _log(x: Value, base: Value | None = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    exact = {2.0: np.log2, 10.0: np.log10}.get(values.scalar(base, "base"))
    return elementwise(exact or (lambda v: np.log(v) / np.log(values.scalar(base, "base"))), x)


def round_to(x: Any, digits: Any) -> Any:
    """R's rounding: to the nearer of the two decimal neighbours, as doubles; a tie goes to even."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(np.abs(np.floor(digits + 0.5)), 0, 308)
        grow, shrink = np.where(digits > 0, scale, 1.0), np.where(digits > 0, 1.0, scale)
        steps = np.floor(np.abs(x) * grow / shrink)
        down, up = steps * shrink / grow, (steps + 1) * shrink / grow
        below, above = np.abs(x) - down, up - np.abs(x)
        nearer = np.where((below < above) | ((below == above) & (steps % 2 == 0)), down, up)
        return np.where(steps < 1e15, np.copysign(nearer, x), x)


def _round(x: Value, digits: Value | None = None) -> Value:
    return elementwise(np.rint, x) if digits is None else elementwise(round_to, x, digits)


def _signif(x: Value, digits: Value | None = None) -> Value:
    count = 6 if digits is None else values.whole(digits, "digits", 1, 22)

    def rounded(v: Any) -> Any:
        return round_to(v, count - 1 - np.floor(np.log10(np.where(v == 0, 1, np.abs(v)))))

    return elementwise(rounded, x)


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Function:
    def apply(first: Value, *rest: Value, na_rm: Value | None = None) -> Value:
        pick = lenient if values.flag(na_rm, "na.rm") else strict
        return elementwise(lambda *xs: functools.reduce(pick, xs), first, *rest)

    return apply


def _statistic(read: Callable[[Moments], float]) -> Function:
    # Missing values are always skipped, so na.rm changes nothing.
    def apply(x: Value, *, na_rm: Value | None = None, learn: Learn) -> Value:
        return values.number(read(moments(x, learn)))

    return apply


def _quantile(
    x: Value, probs: Value | None = None, na_rm: Value | None = None, *, learn: Learn
) -> Value:
    values.floats(x)
    shares = [0, 0.25, 0.5, 0.75, 1] if probs is None else values.numbers(probs, "probs").tolist()
    if not 0 < len(shares) <= 1001 or not all(0 <= share <= 1 for share in shares):
        raise BadArgumentError("probs must be up to 1,001 numbers from 0 to 1")
    found = learn(f"quantiles{shares}", x, lambda: quantiles(shares))
    return values.number(found[0]) if len(found) == 1 else Constants(found)


def _scale(
    x: Value, center: Value | None = None, scale: Value | None = None, *, learn: Learn
) -> Value:
    def given(option: Value | None, what: str, neutral: float) -> float | None:
        if option is None or (isinstance(option, Numbers) and option.kind == "logical"):
            return None if values.flag(option, what, True) else neutral
        return values.scalar(option, what)

    middle, spread = given(center, "center", 0.0), given(scale, "scale", 1.0)
    if middle is None:
        middle = moments(x, learn).mean
    if spread is None:
        seen = moments(x, learn)
        gap = seen.mean - middle
        spread = math.sqrt(seen._replace(scatter=seen.scatter + seen.n * gap * gap).variance)
    if not spread or math.isnan(spread):
        raise BadArgumentError("the column does not vary, so it cannot be scaled")
    return Numbers((values.floats(x) - middle) / spread)


def _combine(*xs: Value) -> Value:
    return Constants(tuple(item for x in xs for item in values.items(x, "each part of c()")))


def _seq(
    from_: Value, to: Value, by: Value | None = None, length_out: Value | None = None
) -> Value:
    start, stop = values.scalar(from_, "from"), values.scalar(to, "to")
    if length_out is not None:
        count = values.whole(length_out, "length.out", 1, 10_000)
        return Constants(tuple(np.linspace(start, stop, count).tolist()))
    step = math.copysign(1, stop - start) if by is None else values.scalar(by, "by")
    return operators.sequence(start, stop, step)


def _time(kind: Kind) -> Function:
    def apply(x: Value, tz: Value | None = None, origin: Value | None = None) -> Value:
        if tz is not None and values.word(tz, "tz") not in ("UTC", "GMT"):
            raise BadArgumentError('times are in UTC. Write an offset: "2024-01-31 09:00+03:00"')
        if origin is not None and values.word(origin, "origin") != "1970-01-01":
            raise BadArgumentError('the origin is always "1970-01-01"')
        column = values.column(x)
        if isinstance(column, Numbers) and column.kind not in ("date", "datetime"):
            return Numbers(np.floor(column.values) if kind == "date" else column.values, kind)
        moments = operators.as_times(column)
        if kind == "date":  # the day on the column's own clocks
            return Numbers(np.floor(moments.clock / SECONDS_PER_DAY), kind)
        return moments

    return apply


def _as_integer(x: Value, *, learn: Learn) -> Value:
    return elementwise(np.trunc, as_numeric(x, learn=learn))


def _same(x: Value) -> Value:
    return x


_NUMPY_NAMES = {
    **{name: name for name in "abs sign sqrt exp expm1 log2 log10 log1p floor trunc".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},
    **{"a" + name: "arc" + name for name in "sin cos tan sinh cosh tanh".split()},
    "ceiling": "ceil",
}

FUNCTIONS: dict[str, Function] = {
    "(": _same,
    "+": _maths(np.positive),
    "-": _maths(np.negative),
    "!": operators.negate,
    "I": _same,
    "offset": lambda x: Numbers(values.floats(x)),
    **{name: _maths(getattr(np, ours)) for name, ours in _NUMPY_NAMES.items()},
    "log": _log,
    "atan2": lambda y, x: elementwise(np.arctan2, y, x),
    "round": _round,
    "signif": _signif,
    "gamma": _special("gamma"),
    "lgamma": _special("gammaln"),
    "plogis": _special("expit"),
    "qlogis": _special("logit"),
    "pnorm": _special("ndtr"),
    "qnorm": _special("ndtri"),
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "ifelse": factors.ifelse,
    "is.na": lambda x: operators.logical(is_missing(values.column(x))),
    "is.finite": lambda x: operators.logical(np.isfinite(values.floats(x))),
    "xor": lambda x, y: operators.OPERATORS["!="](operators.negate(x), operators.negate(y)),
    "c": _combine,
    "seq": _seq,
    "mean": _statistic(lambda seen: seen.mean),
    "sum": _statistic(lambda seen: seen.mean * seen.n),
    "var": _statistic(lambda seen: seen.variance),
    "sd": _statistic(lambda seen: math.sqrt(seen.variance)),
    "min": _statistic(lambda seen: seen.least),
    "max": _statistic(lambda seen: seen.most),
    "median": lambda x, na_rm=None, *, learn: _quantile(x, values.number(0.5), learn=learn),
    "quantile": _quantile,
    "scale": _scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "cut": factors.cut,
    "factor": factors.factor,
    "as.factor": factors.factor,
    "droplevels": factors.factor,
    "ordered": factors.ordered,
    "as.ordered": factors.ordered,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "C": factors.with_contrasts,
    **{f"contr.{name}": functools.partial(factors.contrast, name) for name in contrasts.NAMES},
    "as.numeric": as_numeric,
    "as.double": as_numeric,
    "as.integer": _as_integer,
    "as.logical": lambda x: operators.negate(operators.negate(x)),
    "as.character": factors.as_text,
    "as.Date": _time("date"),
    "as.POSIXct": _time("datetime"),
    **times.DATE_PARTS,
    **{name: functools.partial(times.lagged, name == "diff") for name in times.LAGS},
    "i": factors.indicators,
    "paste": factors.paste,
    "paste0": lambda *xs: factors.paste(*xs, sep=values.string("")),
    "tolower": functools.partial(factors.recased, False),
    "toupper": functools.partial(factors.recased, True),
}

# A column given to one of these is used only as labels: as the first argument, or as any.
LABEL_FIRST = frozenset(
    "factor as.factor droplevels ordered as.ordered relevel C as.character i".split()
)
LABEL_ALL = frozenset({"interaction", "paste", "paste0"})

NUMBER_MAKERS = frozenset({"as.numeric", "as.double", "as.integer"})


def own_column(node: Node) -> Name | None:
    """The column whose very values are a factor's levels, as `dose` is in `factor(dose)`."""
    while isinstance(node, Call) and node.function in LABEL_FIRST and node.keywords[:1] == (None,):
        relabels = node.function != "C" and node.keywords.count(None) > 2
        if relabels or any((keyword or "").startswith("la") for keyword in node.keywords):
            return None
        node = node.children[0]
    return node if isinstance(node, Name) else None


# A column of the same name comes first, as in R.
CONSTANTS: dict[str, Value] = {
    "pi": values.number(math.pi),
    "T": values.number(True),
    "F": values.number(False),
    **{s + name: Constants((s + name,)) for name in contrasts.NAMES for s in ("", "contr.")},
}

# Functions that people bring from R or fixest, and that no spelling correction may stand in for.
_ELSEWHERE = frozenset("sunab s te lo sq rank cumsum min_rank dlog".split())


_INSTEAD = {
    "[": f"Square brackets cannot stand here. {BRACKETS}",
    "Error": "Error() asks for aov's strata, which timsah does not have. For repeated measures, "
    "end the formula with '| subject': that gives the tests within subjects. For a factor that "
    "varies only between subjects, fit the subjects' means, or use cluster='subject'.",
    **{
        short: f"For fixest's {short}(), write {name}(x, k), and give time= and unit=."
        for short, name in zip("lfd", times.LAGS, strict=True)
    },
    "cbind": "cbind() may only be the whole response, and only in lm(). Fit each by itself.",
}


# Those whose later arguments are settings, which people try to give as Python's variables.
TAKE_SETTINGS = frozenset("poly ns bs cut round log relevel quantile C scale".split())
# What Python, NumPy and Patsy call things.
_R_SPELLINGS = {
    "True": "TRUE",
    "False": "FALSE",
    "None": "NA",
    "nan": "NA",
    "inf": "Inf",
    "e": "exp(1)",
    "Sum": "contr.sum",
    "Helmert": "contr.helmert",
    "Poly": "contr.poly",
    "Treatment": 'relevel(f, "level") to choose the baseline',
    "Q": "`backticks` around the name",
    "power": "I(x^2)",
    "pow": "I(x^2)",
    "square": "I(x^2)",
    "where": "ifelse(test, yes, no)",
    "maximum": "pmax(x, y)",
    "minimum": "pmin(x, y)",
    "isnan": "is.na(x)",
    "std": "sd(x)",
    "standardize": "scale(x)",
    "center": "scale(x, scale = FALSE)",
    "cr": "ns(x, df)",
    "ln": "log(x)",
    **{numpy: f"{ours}(x)" for ours, numpy in _NUMPY_NAMES.items() if ours != numpy},
}


def r_spelling(name: str) -> str | None:
    """What R calls a function or a constant of Python's."""
    module, _, bare = name.rpartition(".")
    if module in ("np", "numpy", "math") and bare in (*FUNCTIONS, *CONSTANTS):
        return bare if bare in CONSTANTS else f"{bare}(x)"
    return (
        _R_SPELLINGS.get(bare)
        if module in ("np", "numpy", "math") or (not module and name != "e")
        else None
    )


def require_function(name: str) -> None:
    """Refuse a function that formulas do not have."""
    if name in FUNCTIONS:
        return
    if name in _INSTEAD:
        raise TimsahError(_INSTEAD[name])
    if spelling := r_spelling(name):
        raise TimsahError(f"Formulas are R's, and have no {shorten(name)}(). Write {spelling}.")
    known = [function for function in FUNCTIONS if function[0].isalpha()]
    advice = (
        "Compute"
        if name.lower() in _ELSEWHERE
        else f"{suggest(name, known, 'functions')} Or compute"
    )
    raise TimsahError(
        f"{shorten(name)}() is not a function that formulas know. {advice} it as a column first."
    )
