"""Files as people save them give the fit of the clean table, or an error that names the cause."""

import datetime as dt
import gzip
import json
import os

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from support import FARM, close, same_fit, values

import timsah as tm
from timsah.sources.files import text as text_files
from timsah.sources.files.fields import Fields

ROWS = [(1.5, 4870.25, "şu"), (2.25, 3930.5, "öğe"), (3.0, 6460.0, "şu"), (4.75, 3330.75, "öğe")]
ROWS += [(5.5, 14380.5, "şu"), (6.125, 4700.0, "öğe")]
CLEAN = pl.DataFrame(ROWS, schema=["yaş", "ağırlık", "tür"], orient="row")
FORMULA = "ağırlık ~ ."


def text(sep=",", number=str, label=str, end="\n", start=lambda k: [], header=CLEAN.columns):
    lines = [list(map(label, header))] if header else []
    lines += [[*start(k), number(a), number(b), label(c)] for k, (a, b, c) in enumerate(ROWS)]
    return "".join(sep.join(line) + end for line in lines)


def quoted(value):
    return f'"{value}"'


def comma(value):
    return str(value).replace(".", ",")


def grouped(marks):
    return lambda value: f"{value:,}".translate(str.maketrans(",.", marks))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=[1 << 23, 40], ids=["one block", "tiny blocks"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(text_files, "SURVEY_BYTES", request.param)


SAME = {
    "byte order mark": text().encode("utf-8-sig"),
    "UTF-16": text("\t", end="\r\n").encode("utf-16"),
    "Windows-1254": text(";", comma).encode("cp1254"),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": text().rstrip(),
    "gzip": gzip.compress(text().encode()),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "spaces": text(" "),
    "lined up": text("", "{:>12}".format, "{:>12}".format),
    "all quoted": text(",", quoted, quoted),
    "spaces around": text(" , "),
    "spaces before quotes": text(", ", label=quoted),
    "title": "Ölçümler, 2024\n\n" + text(),
    "padded title": "Report,,\n,,\n" + text(),
    "notes above": "Site:,Florida,\nBy:,us,them\n\n" + text(),
    "a title as full as the header": "Ölçümler, Florida, 2024\n" + text(),
    "an unnamed column of notes": "yaş,ağırlık,tür,,\n" + text(end=",ok,ok\n", header=None),
    "comments": "# made, by, hand\n#\n" + text(),
    "sep line": "sep=;\n" + text(";", comma),
    "empty rows": text().replace("\n3.0", "\n\n,,\n3.0") + ",,\n\n",
    "empty columns": text(end=",,\n"),
    "a separator ends each row": "yaş,ağırlık,tür\n" + text(end=",\n", header=None),
    "write.csv": text(label=quoted, start=lambda k: [quoted(k + 1)], header=["", *CLEAN.columns]),
    "write.table": text(" ", label=quoted, start=lambda k: [quoted(f"row {k}")]),
    "decimal commas": text(";", comma),
    "decimal commas between spaces": text(" ", comma),
    "quoted decimal commas": text(",", lambda v: quoted(comma(v))),
    "thousands points": text(";", grouped(".,")),
    "thousands spaces": text(";", grouped(" ,")),
    "thousands commas": text(",", lambda v: quoted(grouped(",.")(v))),
    "JSON Lines": "".join(json.dumps(row) + "\n" for row in CLEAN.to_dicts()),
}


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("form", SAME)
def test_an_everyday_form(form, saved):
    fit = tm.lm(FORMULA, saved(SAME[form], "runs [2024]/DATA.CSV"))
    same_fit(fit, tm.lm(FORMULA, CLEAN))
    assert len(fit.residuals()) == len(CLEAN)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["größe", "año", "Süd", "élevé"]),
        ("cp1251", ["вес", "возраст", "север", "юг"]),
        ("cp1253", ["βάρος", "ηλικία", "βόρεια", "νότια"]),
        ("cp932", ["体重", "年齢", "とうきょう", "おおさか"]),
        ("cp936", ["体重", "年龄", "北京", "上海"]),
        ("cp949", ["몸무게", "나이", "서울", "부산"]),
    ],
)
def test_labels_in_other_scripts(encoding, names, saved):
    rows = "".join(f"{k * k},{k},{names[2 + k % 2]}\n" for k in range(8))
    fit = tm.lm(f"{names[0]} ~ 0 + .", saved(f"{names[0]},{names[1]},g\n{rows}".encode(encoding)))
    assert set(fit.coef) == {names[1], "g" + names[2], "g" + names[3]}


def test_no_header(saved):
    path = saved("1,3\n2,5.5\n4,9\n")
    assert list(tm.lm("V2 ~ V1", path).coef) == ["(Intercept)", "V1"]
    for content in ("1,3\n2,5.5\n4,9\n", "a,b\n1,3\n2,5.5\n4,9\n"):
        assert tm.read(saved(content), names=["x", "y"]).collect()["y"].to_list() == [3, 5.5, 9]


def test_no_row_of_data_is_taken_for_a_title(saved):
    sparse = saved("1,2,?,,\n2,4,,,\n3,7,1,1,1\n4,9,1,1,1\n5,9,1,1,1\n")
    assert tm.lm("V2 ~ V1", sparse).glance()["nobs"][0] == 5
    with pytest.raises(tm.TimsahError, match="line 6"):
        tm.lm("y ~ x", saved("x,y\n1,2\n2,4\n3,6\n\nx,y\n4,5\n5,3\n6,1\n"))


@pytest.mark.usefixtures("_blocks")
def test_a_gap_in_a_single_column_keeps_its_place(saved):
    fit = tm.lm("y ~ x", {"x": [0, 1], "y": [0, 1]})
    close(fit.predict(saved("x\n" + "1,5\n\n\n2,5\n" * 9 + "\n")), [1.5, None, None, 2.5] * 9)


def test_files_read_together_share_their_habits(saved):
    first = saved('x,day\n"1,5",31/01/2024\n"2,5",31/01/2024\n', "a.csv")
    second = saved('x,day\n"1,250",01/02/2024\n', "b.csv")
    close(tm.lm("x ~ day", [first, second]).fitted(), [2, 2, 1.25])


def test_json_with_nan_and_nested_fields(saved):
    rows = [
        {"x": 1, "y": 2, "z": [1]},
        {"x": float("nan"), "y": 0},
        {"x": 2, "y": 4, "z": {"a": 1}},
    ]
    assert values(tm.lm("y ~ x", saved("\n".join(map(json.dumps, rows))))) == [0, 2]


def test_negatives_as_accountants_write_them(saved):
    assert values(tm.lm("x ~ 1", saved("g;x\na;(1,5)\nb;2,5-\nc;\u22122\nd;0\n"))) == [-1.5]


def test_a_header_that_looks_like_a_comment(saved):
    for content in ("#id,x,y\n1,1,2\n2,2,4\n", "# x y\n1 2\n2 4\n"):
        assert values(tm.lm("y ~ x", saved(content))) == [0, 2]


def test_one_column_of_decimal_commas(saved):
    assert values(tm.lm("x ~ 1", saved("x\n1,5\n2,25\n6,75\n"))) == [3.5]


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("gap", "| NA|N/A|n/a|#N/A|NaN|NULL|.|?|-|#DIV/0!".split("|"))
def test_missing_values_are_counted(gap, saved):
    fit = tm.lm(FORMULA, saved(text() + f"{gap},1,şu\n2,3,NA\n"))
    same_fit(fit, tm.lm(FORMULA, CLEAN))
    assert "2 observations deleted" in str(fit.summary())


def test_a_decimal_after_many_whole_or_empty_cells(saved):
    fit = tm.lm("y ~ x", saved("x;y\n" + "7;\n" * 100_000 + "1,5;3\n2,5;5\n4;8,5\n"))
    same_fit(fit, tm.lm("y ~ x", {"x": [1.5, 2.5, 4], "y": [3, 5, 8.5]}))


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize(
    ("rows", "mean"),
    [
        ('a,"4,870"', 4870),
        ("a;4,870", 4.87),
        ("a\t4.870", 4.87),
        ("a,4.870", 4.87),
        ("a;4.870\n" * 20 + "a;4.870,0", 4870),
        ("a\t4,870\n" * 20 + "a\t4,87", 4.87),
        ("1,5;4.870", 4870),
    ],
)
def test_a_mark_that_two_readings_fit(rows, mean, saved):
    sep = next(mark for mark in "\t;," if mark in rows)
    close(values(tm.lm("y ~ 1", saved(f"g{sep}y\n{rows}\n{rows}\n"))), [mean])


@pytest.mark.parametrize("rows", ["g\ty\na\t4,870\n", "g y\na 4,870\nb 4,870\n", "g;y\na;4.870\n"])
def test_an_ambiguous_mark_and_its_remedy(rows, saved):
    with pytest.raises(tm.TimsahError, match=r"decimal mark or a thousands mark.*decimal="):
        tm.lm("y ~ 1", saved(rows))
    means = {values(tm.lm("y ~ 1", tm.read(saved(rows), decimal=mark)))[0] for mark in ".,"}
    assert means == {4.87, 4870}


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (text().replace("5.5,", "5.l,"), r"line 6: column 'yaş' holds numbers.*'5\.l'"),
        (text().replace("\n", "\nyears,kg,\n", 1), "line 2: column 'ağırlık'.*'kg'"),
        (text(number="{} kg".format), r"'ağırlık' holds numbers with a unit.*'4870\.25 kg'"),
        (text() + "7.5,12", "line 8: this line has 2 fields"),
        (text().replace("5.5,", "5,5,"), "line 6: this line has 4 fields"),
        (text() + '7,8,"şu\n9,9,şu\n', "line 8: a quote opens"),
        (text(header=["yaş", "ağırlık", "yaş"]), "more than one column is named 'yaş'"),
        ("", "the file is empty"),
        ("yaş,ağırlık\n", "no rows below its header"),
        (gzip.compress(text().encode())[:-20], "cut short"),
        (b"PAR1" + bytes(50), "cut short or damaged"),
        (b"PK\x03\x04" + bytes(50), "not a workbook"),
        (SAME["JSON Lines"][:-9], "line 6: this is not one whole JSON object"),
    ],
    ids=lambda value: "" if len(value) > 60 or isinstance(value, bytes) else None,
)
def test_a_bad_file_names_itself_and_the_cause(content, words, saved):
    with pytest.raises(tm.TimsahError, match=rf"data\.csv.*{words}"):
        tm.lm(FORMULA, saved(content))


def test_slipped_cells_are_noticed_in_columns_that_are_not_used(saved):
    with pytest.raises(tm.TimsahError, match="line 5: this line has 4"):
        tm.lm("b ~ a", saved("a,b,c\n" + "1,2,3\n" * 3 + "1,2,3,4\n1,2\n"))


def test_bytes_that_are_not_utf8_after_an_ascii_head(saved):
    path = saved(b"y,g\n" + b"1,a\n2,b\n" * 20_000 + b"3,\xe9\n")
    with pytest.raises(tm.TimsahError, match=r"line 40002: .*encoding="):
        tm.lm("y ~ g", path)
    assert "gé" in tm.lm("y ~ g", tm.read(path, encoding="cp1252")).coef


def test_only_the_columns_in_use_are_judged_and_factor_allows_any_cell(saved):
    path = saved(text().replace("5.5,", "5.l,").replace("3.0,", "1.50,"))
    assert len(tm.lm("ağırlık ~ tür", path).coef) == 2
    assert list(tm.lm("ağırlık ~ 0 + factor(yaş)", path).coef)[::4] == [
        "factor(yaş)1.5",
        "factor(yaş)5.l",
    ]


def test_a_few_labels_with_units_are_a_factor(saved):
    assert "d20mg" in tm.lm("y ~ d", saved("y,d\n" + "1,10mg\n2,20mg\n4,20mg\n" * 2)).coef


def test_letter_case(saved):
    same_fit(
        tm.lm("ağırlık ~ .", saved(text(header=["yaş", "AĞIRLIK", "tür"]))), tm.lm(FORMULA, CLEAN)
    )
    with pytest.raises(tm.TimsahError, match="could be any of 'AB', 'Ab'"):
        tm.lm("ab ~ 1", saved("Ab,AB\n1,2\n"))
    path = saved("y,on,g\n1,true,a\n2,True,A\n4,FALSE,b\n8,TRUE,b\n")
    close(values(tm.lm("y ~ on", path)), [4, -1 / 3])
    with pytest.warns(tm.TimsahWarning, match="letter case.*'a', 'A'"):
        assert list(tm.lm("y ~ g", path).coef) == ["(Intercept)", "gA", "gb"]


MOMENTS = [
    dt.datetime(2024, 1, 2, 0, 5),
    dt.datetime(2024, 2, 3, 12),
    dt.datetime(2024, 12, 31, 23),
]


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("time", ["", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p", "T%H:%M:%SZ"])
@pytest.mark.parametrize(
    "day", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
)
def test_dates(day, time, saved):
    path = saved("y;t\n" + "".join(f"{k * k};{m:{day}{time}}\n" for k, m in enumerate(MOMENTS)))
    clean = {"y": [0, 1, 4], "t": MOMENTS if time else [m.date() for m in MOMENTS]}
    same_fit(tm.lm("y ~ t", path), tm.lm("y ~ t", clean))


def test_ambiguous_dates_and_their_remedy(saved):
    path = saved("y,day\n1,01/02/2024\n2,01/03/2024\n")
    with pytest.raises(tm.TimsahError, match=r"Column 'day'.*dates='dmy'"):
        tm.lm("y ~ day", path)
    close(
        [tm.lm("y ~ day", tm.read(path, dates=o)).coef["day"] for o in ("dmy", "mdy")], [1 / 29, 1]
    )


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate(rows):
                sheet.write_row(k + 2, 1, row)
    return path


@pytest.mark.parametrize("stored", ["2.25", "2,25"])
def test_a_workbook(tmp_path, stored):
    clean = CLEAN.with_columns(pl.col("ağırlık") / 3e12, day=pl.date(2024, 1, pl.col("yaş") ** 1.9))
    rows = [["A title"], [], clean.columns, *map(list, clean.rows())]
    rows[4][0] = stored
    path = workbook(tmp_path / "book.xlsx", {"Notes": [["see", "next"]], "Data": rows, "Empty": []})
    same_fit(tm.lm(FORMULA, path), tm.lm(FORMULA, clean))
    workbook(path, {"Notes": [["see", "next"]], "2023": rows, "2024": rows})
    with pytest.raises(tm.TimsahError, match=r"sheets '2023', '2024'.*sheet="):
        tm.lm(FORMULA, path)
    same_fit(tm.lm(FORMULA, tm.read(path, sheet=3)), tm.lm(FORMULA, clean))


def test_files_may_differ_in_format_order_types_and_levels(tmp_path):
    parts = FARM.sort("soil").iter_slices(24)
    next(parts).write_csv(tmp_path / "part1.csv")
    next(parts)[:, ::-1].write_parquet(tmp_path / "part2.parquet")
    next(parts).cast({"dose": pl.Float32, "soil": pl.Categorical}).write_ipc(
        tmp_path / "part3.arrow"
    )
    next(parts).write_ndjson(tmp_path / "part4.jsonl")
    next(parts).write_csv(tmp_path / "part10.tsv", separator="\t", decimal_comma=True)
    formula = "crop ~ soil * poly(rain, 2) + factor(dose) + pests + fenced"
    expected = tm.lm(formula, FARM.sort("soil"))
    for data in (tmp_path, tmp_path / "part*"):
        same_fit(tm.lm(formula, data), expected)
        close(tm.lm(formula, data).augment()["crop", "hat"], expected.augment()["crop", "hat"])
    FARM.drop("pests").write_csv(tmp_path / "part5.csv")
    with pytest.raises(tm.TimsahError, match=r"part5\.csv: it has no column 'pests'"):
        tm.lm(formula, sorted(tmp_path.iterdir()))


def test_paths_that_lead_nowhere(saved):
    folder = saved(text()).parent
    with pytest.raises(tm.TimsahError, match=r"no such file. Did you mean 'data\.csv'"):
        tm.lm(FORMULA, folder / "date.csv")
    with pytest.raises(tm.TimsahError, match="no file matches"):
        tm.lm(FORMULA, folder / "*.parquet")


def test_a_file_that_changes_between_passes(saved):
    fit = tm.lm(FORMULA, saved(text()))
    saved(text() + "1,2,şu\n")
    with pytest.raises(tm.TimsahError, match=r"data\.csv: the file has changed"):
        fit.summary()


def test_an_edit_that_keeps_the_size_and_time_is_not_hidden_by_the_last_parse(saved):
    fit = tm.lm("y ~ x", path := saved("x,y\n1,2\n2,4\n3,7\n"))
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        saved("x,y\n1,9\n2,5\n3,1\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(tm.TimsahError, match="changed"):
        fit.residuals()


def test_prediction_reads_a_code_as_the_level_that_it_was(saved):
    fit = tm.lm("y ~ code", saved("y,code\n1,007\n2,A1\n4,B2\n5,7\n6,C\n"))
    close(fit.predict(saved("code\n007\n7\n", "new.csv")), [1, 5])


def test_columns_are_carried_in_their_own_types(saved):
    path = saved("id;n;x;on;day;note\n007;1;1,5;true;31.01.2024;1\n8;2;NA;false;01.02.2024;1.l\n")
    assert tm.read(path).collect().rows() == [
        ("007", 1, 1.5, True, dt.date(2024, 1, 31), "1"),
        ("8", 2, None, False, dt.date(2024, 2, 1), "1.l"),
    ]


@given(st.lists(st.lists(st.sampled_from(["", "1", '"a,\n"', "x" * 70]), min_size=1), min_size=1))
def test_fields_are_counted_outside_quotes(rows):
    block = "".join(",".join(row) + "\n" for row in rows).encode()
    assert Fields(block, ",", b'"' in block).records()[2].tolist() == list(map(len, rows))
    width = len(rows[0])
    assert Fields(block, ",", b'"' in block).all_have(width) == all(
        len(row) == width for row in rows
    )
    assert Fields(block.replace(b",", b"") + b"\n" * 70, ",", b'"' in block).all_have(1)
