"""A penalised fit: a model, a penalty, and the path that the penalty was chosen from."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, shorten, suggest, warn_of
from timsah.design.folding import RandomFolds, folding_of
from timsah.design.spec import ModelSpec
from timsah.design.terms import term_named
from timsah.estimators.penalised.path import Penalty, Standardised
from timsah.estimators.penalised.tuning import RULES, Curve, checked_penalty, held_out_errors
from timsah.matrix.cautions import cautions_of
from timsah.matrix.model import Model, build_model
from timsah.matrix.scaling import Coefficients
from timsah.matrix.splits import Splits, splits_of
from timsah.sources.source import Source, data_changed

USUAL_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Options:
    """Those of `lasso`, but for the penalty."""

    mix: float
    free: tuple[str, ...]
    grid: Floats | None
    folds: int | str
    seed: int

    def penalty_of(self, model: Model) -> Penalty:
        """Absorbed factors are always free."""
        model.require_no_instruments("A penalty")
        coding, free = model.coding, np.zeros(model.coding.width, bool)
        for name in self.free:
            if (term := term_named(model.schema, name)) is None:
                advice = suggest(name, model.formula.labels, "terms")
                raise TimsahError(f"free names {shorten(name)!r}, which is not a term. {advice}")
            free[coding.spans[term]] = True
        if free[model.slopes].all():
            raise TimsahError("The model has no term to penalise. Add one, or use lm().")
        return Penalty(self.mix, free, 0 if () in coding.spans else None, model.formula.intercept)


@dataclass(eq=False)
class Path:
    """What all the penalties of one model share. Its parts are worked out when first wanted."""

    model: Model
    options: Options
    known_curve: Curve | None = None

    @functools.cached_property
    def problem(self) -> Standardised:
        """On all the rows."""
        return Standardised(self.model.gram, self.options.penalty_of(self.model))

    @functools.cached_property
    def penalties(self) -> Floats:
        """The largest first."""
        grid = self.options.grid
        return self.problem.grid(self.model.stats.nobs) if grid is None else grid

    @functools.cached_property
    def coefficients(self) -> Floats:
        """A row for each penalty."""
        return self.problem.coefficients(self.penalties)

    def validate(self, splits: Splits) -> None:
        """Find the curve."""
        splits.require_two()
        self.known_curve = Curve.of(held_out_errors(splits, self.problem.penalty, self.penalties))

    @property
    def curve(self) -> Curve | None:
        """None if there are too few rows for the folds, or the rows are gone."""
        model, folding = self.model, folding_of(self.options.folds, self.options.seed)
        has_room = not isinstance(folding, RandomFolds) or folding.count <= model.stats.nobs
        if self.known_curve is None and model.source is not None and has_room:
            with model.source.keeping() as source:
                splits = splits_of(model.spec, source, folding, model.schema.learnt)
                if not splits.model.stats.has_the_rows_of(model.stats):
                    raise data_changed()
                self.validate(splits)
        return self.known_curve


@dataclass(frozen=True, eq=False)
class Penalised:
    """`rule` says how the penalty was chosen, unless it was given."""

    path: Path
    penalty: float
    rule: str | None
    coefficients: Coefficients

    @classmethod
    def on(cls, path: Path, penalty: object) -> "Penalised":
        """At a penalty, or by a rule. One between those of the path is solved exactly too."""
        if rule := penalty if isinstance(penalty, str) and penalty in RULES else None:
            if (curve := path.curve) is None:
                lack = "too few rows for its folds" if path.model.source else "lost its rows"
                raise TimsahError(
                    f"penalty={rule!r} needs cross-validation, and this fit has {lack}. Give a "
                    "number, or fit again with folds that the rows allow."
                )
            amount, values = path.penalties[place := curve.choice(rule)], path.coefficients[place]
        else:
            amount = checked_penalty(penalty)
            [values] = path.problem.coefficients(np.array([amount]))
        return cls(path, float(amount), rule, Coefficients.of(values, path.model.gram.scaling))


def penalised(spec: ModelSpec, source: Source, penalty: object, options: Options) -> Penalised:
    """A penalty that is given needs no folds, so the usual ones wait until the path is wanted."""
    folding = folding_of(options.folds, options.seed)
    if not (isinstance(penalty, str) and penalty in RULES):
        checked_penalty(penalty)
        if options.folds == USUAL_FOLDS:
            return Penalised.on(Path(build_model(spec, source), options), penalty)
    splits = splits_of(spec, source, folding)
    warn_of(cautions_of(splits.model.layout, splits.model.stats))
    (path := Path(splits.model, options)).validate(splits)
    return Penalised.on(path, penalty)
