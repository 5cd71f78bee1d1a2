"""What every saved result holds: what was asked, what was learnt, and the sufficient statistics."""

import dataclasses
import json
import operator
from typing import Any, get_args

import numpy as np

from timsah.design.contrasting import contrasts_asked
from timsah.design.frame import observations
from timsah.design.lags import gaps_of, spacing_of
from timsah.design.layout import Layout, Tables, lay_out
from timsah.design.levels import Levels
from timsah.design.schema import Schema
from timsah.design.spec import ModelSpec, ParsedSpec, parse
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.expressions import numeric
from timsah.expressions.evaluate import Scope
from timsah.expressions.ordering import in_order
from timsah.expressions.vocabulary import CONSTANTS, NUMBER_MAKERS
from timsah.formula.syntax import Call, names_in
from timsah.matrix.inputs import Inputs
from timsah.matrix.model import Model
from timsah.matrix.refinement import Refinement
from timsah.matrix.sufficient import SufficientStats, require_levels
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.sums import CellSums, CrossProducts
from timsah.sources.columns import Kind, Labels, Style, strings
from timsah.sources.files.options import Options
from timsah.sources.reading import Reading
from timsah.sources.source import Batch
from timsah.sources.text.dates import offsets_in
from timsah.sources.text.notation import Notation
from timsah.storage.arrays import array_json, check, pair_json, read_array, read_pair

# These attributes are also keys of the format, so renaming one needs a migration.
_STYLE = "declared numeric first baseline parts separator contrast base numbered columns".split()
_LISTS = ("references", "kept")  # of a style too
_INPUTS = ("counts", "totals", "spans")
_NOTATION = ("decimal", "grouped", "sign", "order", "first_year", "zone", "missing")


def _sums(sums: CrossProducts) -> dict[str, Any]:
    tables = [
        {
            "factors": key,
            "cells": array_json(t.cells, "<i4"),
            "pairs": t.pairs.tolist(),
            "sums": pair_json(t.sums),
        }
        for key, t in sums.by_cell.items()
    ]
    overall = DoubleDouble(np.triu(sums.overall.hi), np.triu(sums.overall.lo))
    return {"exponents": sums.exponents.tolist(), "overall": pair_json(overall), "tables": tables}


def _style(style: Style) -> dict[str, Any]:
    return {key: getattr(style, key) for key in (*_STYLE, *_LISTS)} | {
        "parts": list(map(_style, style.parts))
    }


def _reading(reading: Reading) -> dict[str, Any]:
    notations = {
        name: {key: getattr(reading.notations[name], key) for key in _NOTATION}
        for name in reading.kinds
        if name in reading.notations
    }
    return {"separator": reading.separator, "options": reading.options, "notations": notations}


def model_json(model: Model) -> dict[str, Any]:
    """Every key is spelt out here, so that no renaming moves one."""
    stats, schema, spec = model.stats, model.schema, model.spec
    return {
        "formula": spec.formula,
        "weights": spec.weights,
        "subset": spec.subset,
        "time": spec.time,
        "unit": spec.unit,
        "required": spec.required,
        "contrasts": spec.contrasts,
        "columns": [[n, schema.kinds[n]] for n in schema.parsed.columns if n in schema.kinds],
        "reading": _reading(schema.reading),
        "learnt": {
            key: list(found)
            if any(isinstance(v, str) for v in found)
            else array_json(np.array(found))
            for key, found in schema.learnt.items()
        },
        "levels": {
            factor: {"names": each.names.to_list(), "style": _style(each.style)}
            for factor, each in stats.levels.items()
        },
        "rows": int(stats.rows),
        "missing": int(stats.missing),
        "kept": int(stats.kept),
        "nobs": int(stats.nobs),
        "log_weights": stats.log_weights,
        "undefined": sorted(stats.undefined),
        "inputs": {"names": stats.inputs.names}
        | {key: array_json(getattr(stats.inputs, key)) for key in _INPUTS},
        "products": list(model.layout.products),
        "sums": _sums(stats.sums),
    }


def least_squares_json(fit: LeastSquares) -> dict[str, Any]:
    """The model and its second pass."""
    second = fit.refinement and {
        "columns": fit.refinement.columns.tolist(),
        "basis": pair_json(fit.refinement.basis),
        "sums": _sums(fit.refinement.sums),
    }
    return model_json(fit.model) | {"tol": fit.tol, "second_pass": second}


def _read_sums(
    saved: dict[str, Any], width: int, wanted: Tables, levels: dict[str, Levels]
) -> CrossProducts:
    by_cell = {}
    for table in saved["tables"]:
        key, cells = tuple(table["factors"]), read_array(table["cells"], "<i4")
        check(table["pairs"] == wanted[key].tolist() and cells.shape[:-1] == (len(key),))
        check(
            all(
                0 <= row.min() <= row.max() < len(levels[f])
                for f, row in zip(key, cells, strict=True)
            )
        )
        sums = read_pair(table["sums"], cells.shape[1], len(wanted[key]))
        by_cell[key] = CellSums(cells, wanted[key], sums)
    exponents = np.array(saved["exponents"], np.int32)
    check(
        by_cell.keys() == wanted.keys()
        and exponents.shape == (width,)
        and abs(exponents).max() <= 1000
    )
    return CrossProducts(exponents, read_pair(saved["overall"], width, width), by_cell)


def _read_style(saved: dict[str, Any]) -> Style:
    nested: dict[str, Any] = {"first": tuple(map(str, saved["first"]))}
    nested["parts"] = tuple(map(_read_style, saved["parts"]))
    nested |= {key: tuple(map(str, saved[key])) for key in _LISTS if saved.get(key) is not None}
    style = Style(**saved | nested)
    check(
        isinstance(style.base, int)
        and style.base > 0
        and (style.columns or 1) > 0
        and isinstance(style.separator, str)
    )
    return style


def _tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(map(str, v)) if isinstance(v, list) else v for k, v in saved.items()}


def _read_reading(saved: dict[str, Any], kinds: dict[str, Kind], parsed: ParsedSpec) -> Reading:
    options = _tuples(saved["options"])
    Options(**options)  # checks them
    notations = {name: Notation(**_tuples(each)) for name, each in saved["notations"].items()}
    for each in notations.values():
        Options(decimal=each.decimal, dates=each.order, first_year=each.first_year)
        if each.zone is not None:
            offsets_in(each.zone, np.zeros(1))
    return Reading(kinds, notations, parsed.uses.both, saved["separator"], options)


def _learnt_as_in_version_2(schema: Schema) -> Schema:
    """Version 1 kept only the levels under `as.numeric`, and decided their meaning on each use."""
    learnt = dict(schema.learnt)
    scope = Scope(Batch.empty(schema.kinds), learnt)
    for call in (part for node in schema.parsed.nodes for part in node.walk()):
        if isinstance(call, Call) and call.function in NUMBER_MAKERS:
            [argument] = call.children
            if isinstance(value := scope.value(argument), Labels):
                levels = learnt[f"levels of {argument.text}"]
                numbers = np.isfinite(strings(levels).cast(float, strict=False).to_numpy()).sum()
                undeclared = value.style == Style() and in_order(levels, Style()) == list(levels)
                is_text = undeclared and 2 * numbers > len(levels)
                meaning = (numeric.AMOUNTS, ".", "") if is_text else (numeric.CODES, *levels)
                learnt[f"{numeric.STATISTIC} of {argument.text}"] = meaning
    return dataclasses.replace(schema, learnt=learnt)


def _read_layout(saved: dict[str, Any]) -> Layout:
    spec = ModelSpec(
        saved["formula"],
        saved["weights"],
        saved["subset"],
        required=tuple(saved["required"]),
        contrasts=contrasts_asked(dict(saved.get("contrasts", ()))),
        time=saved.get("time"),
        unit=saved.get("unit"),
    )
    kinds = dict(saved["columns"])
    check(set(kinds.values()) <= set(get_args(Kind)))
    learnt = {
        key: tuple(map(str, found) if isinstance(found, list) else read_array(found).tolist())
        for key, found in saved["learnt"].items()
    }
    parsed = parse(spec, tuple(kinds))
    check(set(names_in(*parsed.nodes)) <= {*kinds, *CONSTANTS})
    if "reading" in saved:
        schema = Schema(parsed, _read_reading(saved["reading"], kinds, parsed), learnt)
    else:
        schema = _learnt_as_in_version_2(Schema(parsed, Reading(kinds), learnt))
    layout = lay_out(schema)
    check(
        not parsed.lags or ((spacing := spacing_of(learnt)) and spacing.size > 0 <= gaps_of(learnt))
    )
    check(json.loads(json.dumps(list(layout.products))) == saved["products"])
    observations(layout, Batch.empty(kinds))  # every expression must evaluate
    return layout


def read_model(saved: dict[str, Any]) -> Model:
    """What `model_json` wrote, in this version or an earlier one."""
    layout = _read_layout(saved)
    levels = {
        f: Levels(strings(v["names"]), _read_style(v["style"])) for f, v in saved["levels"].items()
    }
    check(
        set(levels) == set(layout.factors)
        and all(v.names.drop_nulls().n_unique() == len(v) for v in levels.values())
    )
    require_levels(layout, {factor: len(each) for factor, each in levels.items()})
    rows, missing, kept, nobs = (
        operator.index(saved[name]) for name in ("rows", "missing", "kept", "nobs")
    )
    width = len(layout.products)
    check(1 << 62 > rows >= kept >= nobs > 0 <= missing)
    sums = _read_sums(saved["sums"], width, layout.tables(), levels)
    check(sums.overall.hi[0, 0] > 0)
    inputs = Inputs.from_sums(layout, sums, kept)
    if "inputs" in saved:
        parts = (read_array(saved["inputs"][key]).reshape(len(inputs.names)) for key in _INPUTS)
        check(tuple(saved["inputs"]["names"]) == inputs.names)
        inputs = Inputs(inputs.names, *parts)
    counts, undefined = (rows, missing, kept, nobs), frozenset(map(str, saved.get("undefined", ())))
    stats = SufficientStats(
        sums, levels, *counts, float(saved["log_weights"]), inputs, undefined=undefined
    )
    return Model.of(layout, stats)


def indicators(table: dict[str, Any], model: Model, trailing: int = 0) -> int:
    """A table's leading columns, which version 1 gave to each absorbed factor but the largest."""
    others = sum(effect.size - 1 for effect in model.design.effects[1:])
    return others * bool(table["hi"]["shape"][-1] > model.coding.width + trailing)


def read_least_squares(saved: dict[str, Any]) -> LeastSquares:
    """What `least_squares_json` wrote."""
    model, refinement = read_model(saved), None
    check(0 <= saved["tol"] < 1)
    if second := saved["second_pass"]:
        count, layout = len(second["columns"]), model.layout
        width, skipped = len(layout.products) + count, indicators(second["basis"], model, 1)
        sums = _read_sums(second["sums"], width, layout.tables(count), model.stats.levels)
        basis = read_pair(second["basis"], count, skipped + model.coding.width + 1)[:, skipped:]
        columns = np.array(second["columns"], int) - skipped
        refinement = Refinement(columns, basis, sums) if columns.min() >= 0 else None
    return LeastSquares.of(model, saved["tol"], refinement)
