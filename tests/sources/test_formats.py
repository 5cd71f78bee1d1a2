"""The rules for cells, headers and notes, and the formats beyond CSV."""

import bz2
import datetime as dt
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from support import close, same_fit, values

import timsah as tm

TABLE = pl.DataFrame({"y": [1.5, 4, 2, 8, 5, 7], "x": [1.0, 2, 3, 4, 5, 6], "g": list("baabba")})
CSV = TABLE.write_csv()


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="a.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def column(cells, sep=";", **options):
    text = f"k{sep}v\n" + "".join(f"{k}{sep}{cell}\n" for k, cell in enumerate(cells))
    return tm.read(saved(text), **options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12%", "7,5 %", "-3%", "0"], [12, 7.5, -3, 0]),
        (["$1,200.50", "-$3", "($4.25)", "$ -"], [1200.5, -3, -4.25, 0]),
        (["1.120,70 TL", "5 TL"], [1120.7, 5]),
        (["1.200,50 €", "3 €", "4€"], [1200.5, 3, 4]),
        (["1", "..", ":", "None"], [1, None, None, None]),
    ],
)
def test_amounts(cells, numbers):
    assert column(cells).collect()["v"].to_list() == numbers
    close(tm.lm("v ~ 0", column(cells)).residuals(), numbers)


@pytest.mark.parametrize("stray", ["€7", "7%"])
def test_amounts_of_two_kinds_are_refused(stray):
    with pytest.raises(tm.TimsahError, match="line 12"):
        tm.lm("v ~ k", column([f"${k}" for k in range(10)] + [stray]))


def test_a_few_amounts_are_a_factor_until_many_turn_up():
    assert list(tm.lm("k ~ v", column(["10%", "20%"] * 3)).coef) == ["(Intercept)", "v20%"]
    late = column(["10%"] * 30_000 + [f"{k}%" for k in range(30)])
    assert list(tm.lm("k ~ v", late).coef) == ["(Intercept)", "v"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["5%", "10%", "2%"], [5, 10, 2]),
        (["10,720", "1,000.5", "9"], [10720, 1000.5, 9]),
        (["b", "a", "c"], [2, 1, 3]),
        (["10,720", "9,100", "5"], None),
        (["Rs. 500", "Rs. 1000", "Rs. 200"], [500, 1000, 200]),
        (["Jan-21", "Feb-21", "Mar-21"], None),
        (["5 kg", "10 kg", "2 kg"], None),
    ],
)
def test_as_numeric_reads_the_number_or_refuses(cells, numbers):
    data = {"v": cells}
    if numbers is None:
        with pytest.raises(tm.TimsahError, match="cannot be read as one number"):
            tm.lm("as.numeric(v) ~ 1", data)
    else:
        close(tm.lm("as.numeric(v) ~ 0", data).residuals(), numbers)
    assert sorted(tm.lm("as.numeric(factor(v)) ~ 0", data).residuals()) == [1, 2, 3]


def test_the_users_marks_for_gaps_are_used_and_remembered():
    fit = tm.lm("k ~ v", column(["1", "-999.0", "refused", "5"], missing=[-999, "refused"]))
    close(fit.fitted(), [0, None, None, 3], atol=1e-12)
    fit.save("m.json")
    close(tm.load("m.json").predict(saved("v\n-999\n5\n", "new.csv")), [None, 3])
    close(fit.predict({"v": [-999, 5]}), [None, 3])
    assert column(["1,5", "-99,9"], missing=[-99.9]).collect()["v"].to_list() == [1.5, None]
    TABLE.write_parquet("a.parquet")
    assert tm.read("a.parquet", missing=[8, "a"]).collect().null_count().row(0) == (1, 0, 3)
    assert "vNA" in tm.lm("k ~ v", column(["EU", "NA", "EU"], missing=[])).coef


@pytest.mark.parametrize(
    "cell",
    [
        "Fri, 01 Mar 2024 12:04:05 GMT",
        "Friday, March 1st, 2024 at 3:04:05 p.m. +0300",
        "2024/03/01 3:04:05 PM GMT+3",
        "2024-03-01 17:34:05+05:30",
        "2024-03-01 07:04:05 EST",
    ],
)
def test_times_with_weekdays_and_zones(cell):
    moment = dt.datetime(2024, 3, 1, 12, 4, 5, tzinfo=dt.UTC).timestamp()
    assert values(tm.lm("as.numeric(v) ~ 1", column([cell]))) == [moment]


@pytest.mark.parametrize("years", [range(1950, 1990), range(1935, 2006), [1970, 2024]])
def test_two_digit_years_make_no_jump(years):
    found = column([f"15/06/{year % 100:02}" for year in years]).collect()["v"].dt.year()
    assert found.to_list() == list(years)


def test_a_whole_century_of_two_digit_years_needs_telling():
    cells = [f"15/06/{k:02}" for k in range(100)]
    with pytest.raises(tm.TimsahError, match="first_year="):
        tm.lm("k ~ v", column(cells))
    assert column(cells, first_year=1925).collect()["v"].min().year == 1925


def test_late_cells_are_read_as_if_they_had_come_first():
    days = ["2024-01-01", "2024-01-03"] * 9000 + ["2024-01-05 18:00"]
    truth = {"k": np.arange(len(days)), "v": pd.to_datetime(days, format="ISO8601")}
    same_fit(tm.lm("k ~ v", column(days)), tm.lm("k ~ v", truth))
    close(values(tm.lm("v ~ 1", column(["1.000"] * 30_000 + ["1000,0"], "\t"))), [1000])
    assert "vT" in tm.lm("k ~ v", column(["T"] * 30_000 + ["C"])).coef


@pytest.mark.parametrize("notes", ["Source: the ministry\n", "\nNote: a,,\n1 provisional,,\n"])
def test_notes_under_the_table(notes):
    with pytest.raises(tm.TimsahError, match="rows=6"):
        tm.lm("y ~ x", saved(CSV + notes))
    same_fit(tm.lm("y ~ .", tm.read("a.csv", rows=6)), tm.lm("y ~ .", TABLE))


def test_quotes_as_people_and_r_write_them():
    cells = ['12" pipe', '"say "hi" now"', r'"a \"b\" c"', '"Big" Joe', '"two\nlines"', '"a""b"']
    expected = ['12" pipe', 'say "hi" now', 'a "b" c', '"Big" Joe', "two\nlines", 'a"b']
    assert column(cells).collect()["v"].to_list() == expected


@pytest.mark.parametrize(
    "change", [str, lambda t: t.replace(",", "  "), lambda t: t.replace("\n", "\n\n")]
)
def test_ditto_marks_hide_no_row(change):
    path = saved(change(CSV.replace(",a\n", ',"\n', 2)))
    with pytest.raises(tm.TimsahError, match=r"line \d.*quote='none'"):
        tm.lm("y ~ x", path)
    same_fit(tm.lm("y ~ x", tm.read(path, quote="none")), tm.lm("y ~ x", TABLE))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"g" "x" "y"\n"1" "3\\" pipe" 1 2\n"2" "rod" 2 4\n"3" "C:\\" 3 6\n', {}),
        ("x,y\n1,2\n# note\n#N/A,5\n2,4\n3,6\n", {}),
        ("1,2,checked\n2,4,\n3,6,\n", {"names": ["x", "y", "z"]}),
        ("x,y\n1,2\n2,4\n3,6\n" + "a note of words\n" * 5, {"rows": 3}),
        ("x,y\n1,2\n2,4\n3,6\n\na,b,c\n" + "7,8,9\n" * 9, {"rows": 3}),
    ],
)
def test_three_rows_are_found(content, options):
    fit = tm.lm("y ~ x", tm.read(saved(content), **options))
    assert (values(fit), fit.glance()["nobs"][0]) == ([0, 2], 3)


def test_a_row_of_totals_and_a_table_saved_twice_are_refused(tmp_path):
    with pytest.raises(tm.TimsahError, match=r"line 8.*rows=6"):
        tm.lm("y ~ x", saved(TABLE["g", "x", "y"].write_csv() + "Total,21,27.5\n"))
    TABLE.write_parquet("a.parquet")
    with pytest.raises(tm.TimsahError, match="two formats"):
        tm.lm("y ~ x", tmp_path)


def test_the_year_may_come_first():
    cells = [f"24-01-{day:02}" for day in range(1, 29)]
    with pytest.raises(tm.TimsahError, match="dates='ymd'"):
        tm.lm("k ~ v", column(cells))
    assert tm.lm("k ~ v", column(cells, dates="ymd")).coef["v"] == 1


def test_new_rows_are_written_as_the_fits_were():
    fit = tm.lm("k ~ v", column(["0%", "1%", "2%"]))
    close(fit.predict({"v": ["5%"]}), [5])
    with pytest.raises(tm.TimsahError, match="same unit"):
        fit.predict(saved("v\n0.05\n", "new.csv"))
    with pytest.raises(tm.TimsahError, match="same unit"):
        tm.lm("y ~ x", TABLE).predict(saved("x\n5%\n", "new.csv"))
    fit = tm.lm("k ~ v", column(["0,0", "1.000,0", "2.000,0"]))
    close(fit.predict(saved("v\n1.250\n", "new.csv")), [1.25])


def test_a_stream_of_predictions_goes_on_past_a_late_decimal(monkeypatch):
    monkeypatch.setattr("timsah.sources.files.text.BLOCK_BYTES", 1000)
    fit = tm.lm("k ~ v", {"k": [0, 1], "v": [0, 1]})
    batches = fit.predict_batches(column(["7"] * 30_000 + ["1,5"], "\t"))
    assert pl.concat(batches)["fit"].to_list() == [7] * 30_000 + [1.5]


def test_a_stored_index_is_no_column():
    table = TABLE.to_pandas().iloc[[0, 2, 3, 4, 5]]
    same_fit(tm.lm("y ~ .", pa.table(table)), tm.lm("y ~ .", table))


def test_an_assumed_encoding_is_shown_shared_and_remembered():
    text = CSV.replace(",b", ",ağaç ışığı")
    fit = tm.lm("y ~ g", [saved(text.encode("cp1254")), saved(text, "b.csv")])
    assert len(fit.coef) == 2
    assert 'encoding = "cp1254"' in str(fit.summary())
    fit = tm.lm(
        "y ~ g", tm.read(saved(CSV.replace(",b", ",ř").encode("cp1250")), encoding="cp1250")
    )
    close(fit.predict(saved("g\nř\n".encode("cp1250"), "new.csv")), fit.fitted()[:1])


def test_names_that_were_given_serve_a_later_file():
    fit = tm.lm("y ~ x", tm.read(saved("1,2\n2,4\n3,6\n"), names=["x", "y"]))
    close(fit.predict(saved("5,0\n6,0\n", "new.csv")), [10, 12])


def zipped(name, **members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in members.items():
            archive.writestr(member + ".csv", text)
    return name


def test_containers():
    TABLE.write_parquet("a.parquet")
    with open("a.parquet", "rb") as file:
        packed = saved(gzip.compress(file.read()), "a.parquet.gz")
    paths = [saved(m.compress(CSV.encode()), f"a.{m.__name__}") for m in (bz2, lzma)]
    paths += [packed, zipped("a.zip", a=CSV, readme="hello"), saved(CSV.encode("utf-16-le"))]
    for path in [*paths, saved(json.dumps(TABLE.to_dicts(), indent=2), "a.json")]:
        same_fit(tm.lm("y ~ .", path), tm.lm("y ~ .", TABLE))
    with pytest.raises(tm.TimsahError, match=r"'a\.csv', 'b\.csv'. Unzip"):
        tm.lm("y ~ .", zipped("two.zip", a=CSV, b=CSV))


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        (gzip.compress(b"X\n\0\0\0\x03" + bytes(30)), "a.rds", r"\.rds"),
        ("<html><table><tr><td>1</td></tr></table>", "a.xls", "HTML"),
        (TABLE.to_pandas().to_json(), "a.json", "orient='records'"),
    ],
    ids=["rds", "html", "json"],
)
def test_a_format_that_is_not_read_is_named(content, name, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm("y ~ x", saved(content, name))


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_are_levels(suffix):
    coded = TABLE.to_pandas().assign(g=[1, 2, 2, 1, 1, 2])
    labels = {"g": {1: "b", 2: "a"}, "x": {6: "six or more"}}
    getattr(pyreadstat, f"write_{suffix}")(coded, f"a.{suffix}", variable_value_labels=labels)
    same_fit(tm.lm("y ~ .", f"a.{suffix}"), tm.lm("y ~ .", TABLE.cast({"g": pl.Enum(["b", "a"])})))
    assert tm.read(f"a.{suffix}", missing=[2]).collect()["g"].null_count() == 3
    with pytest.raises(tm.TimsahError, match="labels such as 'b' with the number 1"):
        tm.lm("y ~ x", f"a.{suffix}", subset="g != 1")


def test_a_sas_transport_file():
    pyreadstat.write_xport(TABLE.to_pandas(), "a.xpt")
    same_fit(tm.lm("y ~ .", "a.xpt"), tm.lm("y ~ .", TABLE))


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm"])
def test_times_in_a_workbook_are_seconds(form):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "x"])
        sheet.write_column(1, 0, TABLE["y"])
        sheet.write_column(1, 1, TABLE["x"] / 24, book.add_format({"num_format": form}))
    same_fit(tm.lm("y ~ x", "a.xlsx"), tm.lm("y ~ x", TABLE.with_columns(pl.col("x") * 3600)))


def test_periods_and_odd_arrow_types():
    months = TABLE.to_pandas().assign(x=pd.period_range("2024-01", periods=6, freq="M"))
    truth = tm.lm("y ~ x", {"y": TABLE["y"], "x": [dt.date(2024, k, 1) for k in range(1, 7)]})
    months.to_parquet("a.parquet")
    for data in (months, "a.parquet", pa.table(months)):
        same_fit(tm.lm("y ~ x", data), truth)
    hours = pa.array(np.arange(6) * 3600 + 63_000).cast(pa.timestamp("s", "+05:30"))
    fit = tm.lm("y ~ 1", pa.table({"y": TABLE["y"], "t": hours}), subset='t >= "1970-01-02"')
    assert fit.glance()["nobs"][0] == 5


def test_partition_folders(tmp_path):
    for k, part in enumerate(TABLE.iter_slices(2)):
        (folder := tmp_path / "run=1" / f"month=0{k + 1}").mkdir(parents=True)
        part.write_parquet(folder / "p.parquet")
    table = tm.read("run=1").collect()
    assert table.columns == [*TABLE.columns, "month"]
    assert table["month"].to_list() == [1, 1, 2, 2, 3, 3]


def test_a_truncated_arrow_file():
    pl.concat([TABLE] * 5000).write_ipc("a.arrow")
    with open("a.arrow", "r+b") as file:
        file.truncate(100_000)
    with pytest.raises(tm.TimsahError, match="cut short"):
        tm.lm("y ~ x", "a.arrow")
