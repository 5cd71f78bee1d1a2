"""Models side by side, as text, Markdown, LaTeX or HTML."""

import html
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from timsah.formula.syntax import label
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.estimates import Estimates
from timsah.present.text import numbers
from timsah.present.text.printout import Printout, left, printable, right, width
from timsah.present.wording import words_in

_NOTE = "Standard errors in brackets. *** p < 0.001, ** p < 0.01, * p < 0.05, . p < 0.1"
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
}


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$^])", r"\\\1", html.escape(text, quote=False))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printout):
    """Models side by side. `table` has each model's `tidy` rows, after a `model` column."""

    _sections: Sequence[Sequence[Sequence[str]]]  # the heading, the coefficients, the statistics

    def to_markdown(self) -> str:
        """As a Markdown table."""
        rows = [
            [_markdown(cell.strip()) for cell in row] for part in self._sections for row in part
        ]
        rows.insert(1, [":--", *["--:"] * (len(rows[0]) - 1)])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{_markdown(_NOTE)}\n"

    def to_latex(self) -> str:
        """As a LaTeX tabular, which needs no package."""
        count = len(self._sections[0][0])
        lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
        for part in self._sections:
            lines += [" & ".join(_latex(cell.strip()) for cell in row) + r" \\" for row in part]
            lines.append(r"\hline")
        note = rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex(_NOTE)}}} \\"
        return "\n".join([*lines, note, r"\end{tabular}", ""])

    def to_html(self) -> str:
        """As an HTML table."""
        text = '<table class="tex2jax_ignore mathjax_ignore">'
        for k, part in enumerate(self._sections):
            group, tag = ("tbody", "td") if k else ("thead", "th")
            rows = (
                f'<tr><th style="text-align:left">{html.escape(name)}</th>'
                + "".join(f"<{tag}>{html.escape(cell.strip())}</{tag}>" for cell in cells)
                + "</tr>\n"
                for name, *cells in part
            )
            text += f'<{group} style="border-top:1px solid">\n{"".join(rows)}</{group}>'
        span = len(self._sections[0][0])
        note = f'<tfoot><tr><td colspan="{span}">{html.escape(_NOTE)}</td></tr></tfoot>'
        return f"{text}{note}</table>\n"

    def _repr_html_(self) -> str:
        return self.to_html()


def _number(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return "NA"
    fixed = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e9
    return f"{value:.{digits}f}" if fixed else f"{value:#.{digits}g}"


@dataclass(frozen=True, eq=False)
class Compared:
    """One column of a comparison."""

    estimates: Estimates
    tidy: pl.DataFrame
    statistics: Mapping[str, str]  # by the name of their row


def _statistics(each: Sequence[Compared]) -> list[list[str]]:
    models, labels = [c.estimates.model for c in each], [c.estimates.covariance.label for c in each]
    rows = {"N": [str(model.stats.nobs) for model in models]}
    rows |= {
        name: [c.statistics.get(name, "") for c in each] for c in each for name in c.statistics
    }
    if any(errors != CLASSICAL for errors in labels):
        rows["Errors"] = [words_in()(f"errors_{e.phrase}_short", **e.details) for e in labels]
    if any(model.formula.absorbed for model in models):
        rows["Absorbed"] = [", ".join(a.text for a in model.formula.absorbed) for model in models]
    return [[name, *(cell + "   " for cell in cells)] for name, cells in rows.items()]


def comparison(each: Sequence[Compared], names: Sequence[str], digits: int) -> Comparison:
    """Each model's coefficients, errors and stars, in a column."""
    tables = [column.tidy for column in each]
    cells: dict[str, list[list[str]]] = {}
    for k, table in enumerate(tables, 1):
        for term, estimate, error, _, p_value, *_ in table.iter_rows():
            above, below = cells.setdefault(term, [[n, *[""] * len(each)] for n in (term, "")])
            above[k] = _number(estimate, digits) + numbers.stars(p_value).ljust(3)
            below[k] = f"({_number(error, digits)})  " if math.isfinite(estimate) else ""
    responses = [label(column.estimates.model.formula.response) for column in each]
    heading = [["", *(cell + "   " for cell in row)] for row in (names, responses)]
    parts = [heading, [row for pair in cells.values() for row in pair], _statistics(each)]
    sections = [[list(map(printable, row)) for row in part] for part in parts]
    margin, *rooms = (
        max(map(width, c)) for c in zip(*(r for p in sections for r in p), strict=True)
    )
    lines = []
    for part in sections:
        lines += [
            (
                left(n, margin)
                + "".join(right(c, room + 1) for c, room in zip(row, rooms, strict=True))
            ).rstrip()
            for n, *row in part
        ]
        lines.append("-" * (margin + sum(rooms) + len(rooms)))
    labelled = [
        t.select(pl.lit(name).alias("model"), pl.all())
        for t, name in zip(tables, names, strict=True)
    ]
    return Comparison(pl.concat(labelled), [*lines, _NOTE], sections)
