"""The reader's five guarantees, as properties of generated tables."""

import contextlib
import datetime as dt
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, same_fit

import timsah as tm
from timsah.sources.files import text as text_files
from timsah.sources.opening import open_source

pytestmark = pytest.mark.filterwarnings("ignore::timsah.TimsahWarning")
FORMULA = "y ~ x + g"
PIECES = ['"', '"', ",", ";", "\t", " ", "\n", "1", "2,5", "1.000", "#", "a", "é", "\\", "NA", "|"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@st.composite
def tables(draw):
    rng, size = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(8, 25))
    scale, places = draw(st.sampled_from([1, 9, 9000, 1e7])), draw(st.sampled_from([0, 1, 3]))
    x = (rng.uniform(1, 1 + scale, size) + np.arange(size) % 3).round(places)
    y = rng.normal(50, 20, size).round(draw(st.sampled_from([0, 2])))
    return pl.DataFrame({"y": y, "x": x, "g": np.resize(["a", "b c", "d"], size)})


@dataclass(frozen=True)
class Dialect:
    sep: str
    decimal: str
    thousands: bool
    end: str
    encoding: str
    quoting: str  # "needed", "all", or "never" for the unused column
    note_at: int

    def cell(self, text, careless=False):
        if careless and self.quoting == "never":
            return "".join(c for c in text if c not in self.sep + "\n")
        needs = any(c in text for c in self.sep + '"\n') or self.quoting == "all"
        return '"' + text.replace('"', '""') + '"' if needs else text

    def number(self, value):
        text = f"{value:,}".removesuffix(".0")
        text = text if self.thousands else text.replace(",", "")
        return text.translate(str.maketrans(".,", ",.")) if self.decimal == "," else text

    def written(self, table, notes, path):
        rows = [([*table.columns], "note")]
        rows += [
            ([self.number(y), self.number(x), g], note)
            for (y, x, g), note in zip(table.rows(), notes, strict=False)
        ]
        lines = []
        for cells, note in rows:
            cells = list(map(self.cell, cells))
            cells.insert(self.note_at, self.cell(note, careless=True))
            lines.append(self.sep.join(cells) + self.end)
        path.write_bytes("".join(lines).encode(self.encoding))
        return path


DIALECTS = st.builds(
    Dialect,
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.booleans(),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["needed", "all", "never"]),
    st.integers(0, 3),
)
NOTES = st.lists(NOISE, min_size=25, max_size=25)
BLOCKS = st.sampled_from([30, 1 << 20])


@contextlib.contextmanager
def folder_with_blocks(size):
    sizes = {"BLOCK_BYTES": size, "SURVEY_BYTES": size}
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(text_files, **sizes):
        yield Path(folder)


def defies_the_custom(table, dialect):
    """Where no cell proves the mark, the separator's own is assumed, and that is documented."""
    cells = [dialect.number(v) for v in (*table["x"], *table["y"])]
    marked = [cell for cell in cells if not cell.isdecimal()]
    unproved = marked and all(len(c) <= 7 and c[-4:-3] in (".", ",") for c in marked)
    in_x = [c for c in map(dialect.number, table["x"]) if not c.isdecimal()]
    points = dialect.sep == "," and in_x and all(len(c) <= 7 and c[-4:-3] == "." for c in in_x)
    return (unproved or points) and dialect.decimal != ("," if dialect.sep == ";" else ".")


@settings(max_examples=250)
@given(tables(), DIALECTS, NOTES, BLOCKS)
def test_any_dialect_gives_the_fit_or_an_error(table, dialect, notes, block):
    """Guarantees 2 and 3: no unused cell changes a number or hides a row."""
    with folder_with_blocks(block) as folder:
        path = dialect.written(table, notes, folder / "a.csv")
        told = {"decimal": dialect.decimal} if defies_the_custom(table, dialect) else {}
        try:
            fit = tm.lm(FORMULA, tm.read(path, **told))
        except tm.TimsahError as error:
            refusal = str(error)
        else:
            same_fit(fit, tm.lm(FORMULA, table))
            return
        # With quotes as the standard has them, only a decimal mark can be in doubt.
        assert dialect.quoting == "never" or "decimal=" in refusal
        quote = "none" if dialect.quoting == "never" and dialect.sep != "," else None
        if dialect.quoting != "never" or quote:
            remedied = tm.read(path, decimal=dialect.decimal, quote=quote)
            same_fit(tm.lm(FORMULA, remedied), tm.lm(FORMULA, table))


@settings(max_examples=60)
@given(tables(), DIALECTS, BLOCKS, st.integers(1, 7))
def test_every_call_sees_the_same_values(table, dialect, block, cut):
    """Guarantee 1: the fit, `collect`, `update`, and a saved model's `predict` and `extend`."""
    with folder_with_blocks(block) as folder:
        path = dialect.written(table, ["n"] * 25, folder / "a.csv")
        data, truth = tm.read(path, decimal=dialect.decimal), tm.lm(FORMULA, table)
        same_fit(tm.lm(FORMULA, data.collect()), truth)
        same_fit(tm.lm("y ~ g", data).update(FORMULA), truth)
        tm.lm(FORMULA, data).save(folder / "m.json")
        saved, later = tm.load(folder / "m.json"), dialect.written(table[:cut], "n" * 9, path)
        close(saved.predict(later), truth.predict(table[:cut]))
        same_fit(saved.extend(later), truth.extend(table[:cut]))


@settings(max_examples=60)
@given(tables(), NOTES, st.integers(20, 200))
def test_pieces_for_a_cluster_hold_each_row_once(table, notes, size):
    with folder_with_blocks(50) as folder:
        path = Dialect(",", ".", False, "\n", "utf-8", "needed", 3).written(
            table, notes, folder / "a.csv"
        )
        source = open_source(path)
        request = tm.lm("y ~ x", path)._model.layout.request
        parts = (part() for shard in source.shards(size) for part in shard.parts(request))
        close(np.concatenate([batch.columns["y"].values for batch in parts]), table["y"])


@settings(max_examples=8)
@given(st.permutations(["lo", "mid", "hi"]), st.sampled_from(["Asia/Tokyo", "America/New_York"]))
def test_one_table_gives_one_fit(order, zone):
    """Guarantee 4: kinds, level order, ids and time zones."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "y": rng.normal(size=96),
            "g": pd.Categorical(order * 32, order),
            "id": 10**17 + np.arange(96) // 8,
            "t": pd.date_range("2024-03-08", periods=96, freq="h", tz=zone),
        }
    )
    options = {"subset": 't >= "2024-03-09" & as.Date(t) < "2024-03-11" & !is.na(id)'}
    truth = tm.lm("y ~ g + t | id", table, **options)
    assert truth.glance()["nobs"][0] == (48 if zone == "Asia/Tokyo" else 47)
    with folder_with_blocks(1 << 20) as folder:
        table.to_parquet(folder / "a.parquet")
        table.to_feather(folder / "a.feather")
        polars = pl.from_pandas(table).cast({"g": pl.Enum(order)})
        shuffled = {name: column.sample(frac=1, random_state=1) for name, column in table.items()}
        ways = [polars, polars.lazy(), pa.table(table), dd.from_pandas(table, npartitions=3)]
        ways += [shuffled | {"y": table["y"]}, *folder.iterdir()]
        for data in [*ways, tm.read(folder / "a.parquet").collect()]:
            same_fit(tm.lm("y ~ g + t | id", data, **options), truth, 1e-9)
        table.to_csv(folder / "a.csv", index=False)
        declared = f"y ~ factor(g, levels = c{tuple(order)}) + t | id"
        close(tm.lm(declared, folder / "a.csv", **options).residuals(), truth.residuals(), 1e-7)


SPELLINGS = [
    lambda k: f"{k + 3} kg",
    lambda k: f"MXN {k}.50",
    lambda k: f"{dt.date(2024, 1, 1) + dt.timedelta(k):%j of %Y}",
    lambda k: f"{k % 5}.5" if k else "unknown",
    lambda k: f"{k % 2}" if k else "refused",
]


@given(st.sampled_from(SPELLINGS), st.integers(12, 60), st.sampled_from(["dict", "csv", "jsonl"]))
def test_no_factor_by_accident(spelling, size, way):
    """Guarantee 5, and its remedy."""
    table = pl.DataFrame({"y": np.arange(size) % 7, "v": list(map(spelling, range(size)))})
    with folder_with_blocks(1 << 20) as folder:
        table.write_csv(folder / "a.csv")
        (folder / "a.jsonl").write_text("".join(json.dumps(r) + "\n" for r in table.to_dicts()))
        data = table.to_dict() if way == "dict" else folder / f"a.{way}"
        with pytest.raises(tm.TimsahError, match=r"'v'.*factor\(v\)"):
            tm.lm("y ~ v", data)
        assert len(tm.lm("y ~ factor(v)", data).coef) == table["v"].n_unique()
