"""Tables and lines as Markdown, LaTeX or HTML. Users' text stays text in each."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\texttt{\char18}",
    **{
        c: rf"\textsuperscript{{{plain}}}"
        for c, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", [*"0123456789+", "$-$"], strict=True)
    },
    **{c: rf"\textsubscript{{{k}}}" for k, c in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "\t": " ",
    **{
        sign: f"${name}$"
        for sign, name in zip("−×≤≥±", ["-", *r"\times \le \ge \pm".split()], strict=True)
    },
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
for _letter in _GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _LATEX[_letter] = f"$\\{_name.lower() if _letter.islower() else _name.capitalize()}$"


def markdown(text: str) -> str:
    """Escaped."""
    return re.sub(r"([\\`*_\[\]|~$^]|^[#+>-](?=[\s#]))", r"\\\1", html.escape(text, quote=False))


def latex(text: str) -> str:
    """Escaped, with no need of a package."""
    text = re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))
    return re.sub(r"(?<![^\s(])-(?=[0-9])", "$-$", text)


@dataclass(frozen=True)
class Tabular:
    """Rows in sections, with a rule under each. The first is the heading, and names come first."""

    sections: Sequence[Sequence[Sequence[str]]]
    note: str = ""
    caption: str = ""
    align: str = "r"  # of the columns after the names, as LaTeX writes it

    @property
    def _count(self) -> int:
        return len(self.sections[0][0])

    def markdown(self) -> str:
        """A pipe table."""
        rows = [[markdown(cell.strip()) for cell in row] for part in self.sections for row in part]
        rows.insert(1, [":--", *["--:"] * (self._count - 1)])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join(filter(None, [markdown(self.caption), table, markdown(self.note)]))

    def latex(self) -> str:
        """A tabular; inside a floating table, if it has a caption."""
        lines = [rf"\begin{{tabular}}{{l{self.align * (self._count - 1)}}}", r"\hline"]
        for part in self.sections:
            lines += [" & ".join(latex(cell.strip()) for cell in row) + r" \\" for row in part]
            lines.append(r"\hline")
        for line in self.note.splitlines():
            lines.append(rf"\multicolumn{{{self._count}}}{{l}}{{\footnotesize {latex(line)}}} \\")
        lines.append(r"\end{tabular}")
        if self.caption:
            start = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{latex(self.caption)}}}"]
            lines = [*start, *lines, r"\end{table}"]
        return "\n".join(lines)

    def html(self) -> str:
        """A table."""
        text = f"<caption>{html.escape(self.caption)}</caption>" * bool(self.caption)
        for k, part in enumerate(self.sections):
            group, tag = ("tbody", "td") if k else ("thead", "th")
            rows = (
                f'<tr><th scope="row" style="text-align:left">{html.escape(name)}</th>'
                + "".join(f"<{tag}>{html.escape(cell.strip())}</{tag}>" for cell in cells)
                + "</tr>"
                for name, *cells in part
            )
            text += f'<{group} style="border-top:1px solid">{"".join(rows)}</{group}>'
        if self.note:
            text += (
                f'<tfoot><tr><td colspan="{self._count}">{html.escape(self.note)}</td></tr></tfoot>'
            )
        return f'<table style="border-collapse:collapse;text-align:right">{text}</table>'.replace(
            "<td>", '<td style="padding:0 .5em">'
        )
