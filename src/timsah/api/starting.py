"""The least-squares fit that an estimator of many passes starts from."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from timsah.api.arguments import with_arrays
from timsah.base.errors import TimsahError, shorten
from timsah.design.spec import ModelSpec, parse
from timsah.estimators.least_squares.solution import LeastSquares, least_squares
from timsah.matrix.model import refuse_instruments
from timsah.sources.opening import open_source


@contextlib.contextmanager
def started(
    function: str, spec: ModelSpec, data: Any, client: Any, tol: float
) -> Iterator[LeastSquares]:
    """Its source is parsed only once while this lasts. A result should hold `lasting(start)`."""
    source, given = with_arrays(open_source(data, client), weights=spec.weights, subset=spec.subset)
    spec = replace(spec, **given)
    with source.keeping() as source:
        refuse_instruments(formula := parse(spec, source.names).formula, function)
        if absorbed := formula.absorbed:
            raise TimsahError(
                f"{function} cannot absorb a factor after |, which is a shortcut of least squares. "
                f"Make it a term, as in '+ factor({shorten(absorbed[0].text)})'."
            )
        start = least_squares(spec, source, tol)
        if start.df_residual <= 0:
            raise TimsahError(
                f"{function} needs more rows than coefficients (usable rows: {start.nobs:,}; "
                f"coefficients: {start.model.gram.width:,}). Add rows, or drop terms."
            )
        yield start


def lasting(start: LeastSquares) -> LeastSquares:
    """On the source itself, and not on what was kept of it."""
    return start.on(start.model.rows("A fit").lasting)
