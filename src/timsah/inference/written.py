"""The model matrix written out as a table, which nothing else needs."""

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.design.design import Design
from timsah.design.frame import ModelFrame, predictors
from timsah.inference.prediction import new_rows
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.passes import stream
from timsah.matrix.predictor import LinearPredictor, refuse_unseen
from timsah.sources.source import Source


def _written(design: Design, frame: ModelFrame) -> Floats:
    matrix = ModelMatrix.of(design, frame.complete())
    refuse_unseen(matrix)
    with np.errstate(invalid="ignore"):
        rows = matrix.toarray()
    rows[~matrix.frame.keep] = np.nan
    return rows


def model_matrix(model: Model, predictor: LinearPredictor, source: Source | None) -> pl.DataFrame:
    """Of the fitted rows, or of others. A row that is left out is NaN."""
    design, layout = model.design, model.layout
    if len(set(model.names)) < len(model.names):
        raise TimsahError("Two coefficients have the same name. Rename one of their columns.")

    def written(source: Source) -> list[Floats]:
        source, request = new_rows(layout, source)
        return [*source.map(lambda batch: _written(design, predictors(layout, batch)), request)]

    if source is None:
        each = stream(model, predictor, lambda rows: _written(design, rows.frame), "model_matrix()")
        parts = [*each]
    else:
        parts = source.attempt(written)
    return pl.DataFrame(np.concatenate(parts), model.names, orient="row")
