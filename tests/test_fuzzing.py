import pytest
from fuzzing import PARSERS, failures
from support import FARM

import timsah as tm


@pytest.mark.parametrize("parser", PARSERS)
def test_the_only_outcomes_are_a_result_or_our_error(parser):
    assert failures(parser, range(300)) == {}


@pytest.mark.parametrize("right", ["C(noise, c())"])
def test_formulas_that_fuzzing_found(right):
    with pytest.raises(tm.TimsahError):
        tm.lm(f"crop ~ {right}", FARM)


def test_a_subset_that_learns_from_no_column():
    with pytest.raises(tm.TimsahError, match="names no column"):
        tm.lm("crop ~ rain", FARM, subset="as.double('clay')")


@pytest.mark.parametrize("content", [b'x\ty\n1\t0.5\n2\t4.5\n"'])
def test_files_that_fuzzing_found(content, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    try:
        assert list(tm.lm("y ~ x", tmp_path / "data.csv").coef) == ["(Intercept)", "x"]
    except tm.TimsahError as error:
        assert "data.csv" in str(error)  # noqa: PT017
