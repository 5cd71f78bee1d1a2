"""A fit as JSON: what was asked, what was learnt, and the summary. See docs/saving.md."""

import base64
import dataclasses
import hashlib
import json
import math
import operator
from typing import Any, get_args

import numpy as np

from timsah.design import numeric
from timsah.design.coding import code
from timsah.design.evaluate import Scope
from timsah.design.frame import observations
from timsah.design.layout import Layout, Tables, lay_out
from timsah.design.levels import Levels
from timsah.design.ordering import in_order
from timsah.design.recipe import Parsed, Question, Recipe, parse
from timsah.errors import TimsahError
from timsah.fitting.model import Model
from timsah.fitting.solution import Refinement
from timsah.fitting.summary import Summary, require_levels
from timsah.formula.syntax import Call
from timsah.inference.covariance import Estimates, Robust
from timsah.inference.robust import check_choice
from timsah.numerics.doubled import Doubled
from timsah.numerics.sums import CellSums, Sums
from timsah.sources.columns import Kind, Labels, Style, strings
from timsah.sources.files.options import Options
from timsah.sources.lazy import first_line
from timsah.sources.reading import Reading
from timsah.sources.source import Batch
from timsah.sources.text.dates import offsets_in
from timsah.sources.text.notation import Notation
from timsah.writing import PathLike, as_path, replacing

FORMAT, VERSION = "timsah-fit", 2
_NOTATION = ("decimal", "grouped", "sign", "order", "first_year", "zone", "missing")
_COUNTS = ("rows", "missing", "kept", "nobs")


def _array(values: np.ndarray, kind: str) -> dict[str, Any]:
    data = base64.b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()
    return {"shape": list(values.shape), "data": data}


def _doubled(values: Doubled) -> dict[str, Any]:
    return {"hi": _array(values.hi, "<f8"), "lo": _array(values.lo, "<f8")}


def _sums(sums: Sums) -> dict[str, Any]:
    tables = [
        {
            "factors": key,
            "cells": _array(t.cells, "<i4"),
            "pairs": t.pairs.tolist(),
            "sums": _doubled(t.sums),
        }
        for key, t in sums.by_cell.items()
    ]
    overall = Doubled(np.triu(sums.overall.hi), np.triu(sums.overall.lo))
    return {"exponents": sums.exponents.tolist(), "overall": _doubled(overall), "tables": tables}


def _reading(reading: Reading) -> dict[str, Any]:
    notations = {
        name: {key: getattr(reading.notations[name], key) for key in _NOTATION}
        for name in reading.kinds
        if name in reading.notations
    }
    return {"separator": reading.separator, "options": reading.options, "notations": notations}


def _content(estimates: Estimates) -> dict[str, Any]:
    model, robust = estimates.model, estimates.robust
    summary, recipe, second = model.summary, model.recipe, model.refinement
    levels = {
        factor: {"names": each.names.to_list(), "style": dataclasses.asdict(each.style)}
        for factor, each in summary.levels.items()
    }
    question = model.question
    return {
        "formula": question.formula,
        "weights": question.weights,
        "subset": question.subset,
        "required": question.required,
        "tol": model.tol,
        "columns": [
            [name, recipe.kinds[name]] for name in recipe.parsed.columns if name in recipe.kinds
        ],
        "reading": _reading(recipe.reading),
        "learnt": {
            key: list(found)
            if any(isinstance(v, str) for v in found)
            else _array(np.array(found), "<f8")
            for key, found in recipe.learnt.items()
        },
        "levels": levels,
        **{name: int(getattr(summary, name)) for name in _COUNTS},
        "log_weights": summary.log_weights,
        "products": list(model.layout.products),
        "sums": _sums(summary.sums),
        "second_pass": second
        and {
            "columns": second.columns.tolist(),
            "basis": _doubled(second.basis),
            "sums": _sums(second.sums),
        },
        "robust": robust
        and {
            "kind": robust.kind,
            "cluster": robust.cluster,
            "clusters": robust.clusters,
            "matrix": _doubled(robust.matrix),
        },
    }


def _checksum(content: object) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def save(estimates: Estimates, path: PathLike) -> None:
    """Write a fit. Its coefficients are there for other readers, and are not read back."""
    model, content = estimates.model, _content(estimates)
    values = model.solution.coef[model.shown].tolist()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "coefficients": {
            n: v if math.isfinite(v) else None for n, v in zip(model.names, values, strict=True)
        },
        "model": content,
        "sha256": _checksum(content),
    }
    with replacing(path, model.paths) as file:
        lines = (
            f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in document.items()
        )
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _check(condition: object) -> None:
    if not condition:
        raise ValueError("its parts do not agree")


def _read_array(saved: dict[str, Any], kind: str) -> np.ndarray:
    return (
        np.frombuffer(base64.b64decode(saved["data"]), kind)
        .reshape(saved["shape"])
        .astype(kind[1:])
    )


def _read_doubled(saved: dict[str, Any], *shape: int, finite: bool = True) -> Doubled:
    hi, lo = (_read_array(saved[part], "<f8") for part in ("hi", "lo"))
    _check(hi.shape == lo.shape == shape and (not finite or np.isfinite([hi, lo]).all()))
    return Doubled(hi, lo)


def _read_sums(
    saved: dict[str, Any], width: int, wanted: Tables, levels: dict[str, Levels]
) -> Sums:
    by_cell = {}
    for table in saved["tables"]:
        key, cells = tuple(table["factors"]), _read_array(table["cells"], "<i4")
        _check(table["pairs"] == wanted[key].tolist() and cells.shape[:-1] == (len(key),))
        _check(
            all(
                0 <= row.min() <= row.max() < len(levels[f])
                for f, row in zip(key, cells, strict=True)
            )
        )
        sums = _read_doubled(table["sums"], cells.shape[1], len(wanted[key]))
        by_cell[key] = CellSums(cells, wanted[key], sums)
    exponents = np.array(saved["exponents"], np.int32)
    _check(
        by_cell.keys() == wanted.keys()
        and exponents.shape == (width,)
        and abs(exponents).max() <= 1000
    )
    return Sums(exponents, _read_doubled(saved["overall"], width, width), by_cell)


def _read_style(saved: dict[str, Any]) -> Style:
    nested: dict[str, Any] = {"first": tuple(map(str, saved["first"]))}
    nested["parts"] = tuple(map(_read_style, saved["parts"]))
    style = Style(**saved | nested)
    _check(
        isinstance(style.base, int)
        and style.base > 0
        and (style.columns or 1) > 0
        and isinstance(style.separator, str)
    )
    return style


def _tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(map(str, v)) if isinstance(v, list) else v for k, v in saved.items()}


def _read_reading(saved: dict[str, Any], kinds: dict[str, Kind], parsed: Parsed) -> Reading:
    options = _tuples(saved["options"])
    Options(**options)  # checks them
    notations = {name: Notation(**_tuples(each)) for name, each in saved["notations"].items()}
    for each in notations.values():
        Options(decimal=each.decimal, dates=each.order, first_year=each.first_year)
        if each.zone is not None:
            offsets_in(each.zone, np.zeros(1))
    return Reading(kinds, notations, parsed.uses.both, saved["separator"], options)


def _learnt_as_in_version_2(recipe: Recipe) -> Recipe:
    """Version 1 kept only the levels under `as.numeric`, and decided their meaning on each use."""
    learnt = dict(recipe.learnt)
    scope = Scope(Batch.empty(recipe.kinds), learnt)
    for call in (part for node in recipe.parsed.nodes for part in node.walk()):
        if isinstance(call, Call) and call.function in ("as.numeric", "as.double", "as.integer"):
            [argument] = call.children
            if isinstance(value := scope.value(argument), Labels):
                levels = learnt[f"levels of {argument.text}"]
                numbers = np.isfinite(strings(levels).cast(float, strict=False).to_numpy()).sum()
                undeclared = value.style == Style() and in_order(levels, Style()) == list(levels)
                is_text = undeclared and 2 * numbers > len(levels)
                meaning = (numeric.AMOUNTS, ".", "") if is_text else (numeric.CODES, *levels)
                learnt[f"{numeric.STATISTIC} of {argument.text}"] = meaning
    return dataclasses.replace(recipe, learnt=learnt)


def _read_layout(saved: dict[str, Any]) -> Layout:
    question = Question(
        saved["formula"], saved["weights"], saved["subset"], required=tuple(saved["required"])
    )
    kinds = dict(saved["columns"])
    _check(set(kinds.values()) <= set(get_args(Kind)))
    learnt = {
        key: tuple(
            map(str, found) if isinstance(found, list) else _read_array(found, "<f8").tolist()
        )
        for key, found in saved["learnt"].items()
    }
    parsed = parse(question, tuple(kinds))
    if "reading" in saved:
        recipe = Recipe(parsed, _read_reading(saved["reading"], kinds, parsed), learnt)
    else:
        recipe = _learnt_as_in_version_2(Recipe(parsed, Reading(kinds), learnt))
    layout = lay_out(recipe)
    _check(json.loads(json.dumps(list(layout.products))) == saved["products"])
    observations(layout, Batch.empty(kinds))  # every expression must evaluate
    return layout


def _read_model(saved: dict[str, Any]) -> Model:
    layout = _read_layout(saved)
    levels = {
        f: Levels(strings(v["names"]), _read_style(v["style"])) for f, v in saved["levels"].items()
    }
    _check(
        set(levels) == set(layout.factors)
        and all(v.names.drop_nulls().n_unique() == len(v) for v in levels.values())
    )
    require_levels(layout, {factor: len(each) for factor, each in levels.items()})
    rows, missing, kept, nobs = (operator.index(saved[name]) for name in _COUNTS)
    width = len(layout.products)
    _check(1 << 62 > rows >= kept >= nobs > 0 <= missing and 0 <= saved["tol"] < 1)
    sums = _read_sums(saved["sums"], width, layout.wanted, levels)
    _check(sums.overall.hi[0, 0] > 0)
    summary = Summary(sums, levels, rows, missing, kept, nobs, float(saved["log_weights"]))
    refinement = None
    if second := saved["second_pass"]:
        count, size = len(second["columns"]), code(layout, levels).width + 1
        sums = _read_sums(second["sums"], width + count, layout.tables(count), levels)
        refinement = Refinement(
            np.array(second["columns"], int), _read_doubled(second["basis"], count, size), sums
        )
    return Model.solved(layout, summary, saved["tol"], refinement)


def _read(saved: dict[str, Any]) -> Estimates:
    model = _read_model(saved)
    if not (robust := saved["robust"]):
        return Estimates(model)
    check_choice(robust["kind"], robust["cluster"])
    _check(isinstance(robust["cluster"], str | None))
    matrix = _read_doubled(robust["matrix"], model.coding.width, model.coding.width, finite=False)
    return Estimates(
        model,
        Robust(robust["kind"], matrix, robust["cluster"], np.int32(robust["clusters"]).item()),
    )


def load(path: PathLike) -> Estimates:
    """Read a fit. Nothing in the file is run as code."""
    file = as_path(path)
    try:
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise TimsahError(f"{path}: {error.strerror}. Check the path of the saved model.") from None
    except (ValueError, RecursionError):
        raise TimsahError(
            f"{path}: it is damaged, or is not a saved model. Save the fit again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TimsahError(f"{path}: it is not a saved model. Make one with fit.save() or --save.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise TimsahError(
            f"{path}: its format version, {version}, is newer than this timsah's. Upgrade timsah."
        )
    try:
        if version not in range(1, VERSION + 1) or document["sha256"] != _checksum(
            document["model"]
        ):
            raise ValueError("it does not match its checksum or version")
        with np.errstate(all="ignore"):
            return _read(document["model"])
    except Exception as error:  # whatever a damaged part trips over
        cause = first_line(error) if isinstance(error, ValueError) else "a part is missing or wrong"
        raise TimsahError(
            f"{path}: the saved model is damaged ({cause}). Save the fit again."
        ) from None
