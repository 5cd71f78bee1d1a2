"""The examples in the manual run, and print what it says they print."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT

import timsah as tm
from timsah.expressions.vocabulary import FUNCTIONS

BLOCK = re.compile(r"```(python|sh)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_commands(script):
    """Only timsah's own commands: those that install, or start servers, are not examples."""
    lines = [line for line in script.replace("\\\n", "").splitlines() if line.startswith("timsah ")]
    for line in lines:
        command = [sys.executable, "-X", "utf8", "-m", *shlex.split(line, comments=True)]
        print(subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout)


@pytest.mark.filterwarnings("ignore:.*diverges")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, expected in BLOCK.findall(page.read_text("utf-8")):
        exec(code, names) if language == "python" else run_commands(code)
        printed = capsys.readouterr().out
        if expected:
            assert printed.split() == expected.split()


def test_every_public_name_has_a_docstring_and_a_place_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    public = {name: getattr(tm, name) for name in tm.__all__}
    for kind in (tm.Fit, tm.GroupFits, tm.Descent, tm.Comparison, tm.Table):
        public |= {name: member for name, member in vars(kind).items() if name[0] != "_"}
    assert [n for n, member in public.items() if n not in reference or not member.__doc__] == []


def test_every_formula_function_is_listed():
    page = (ROOT / "docs" / "formulas.md").read_text("utf-8")
    assert [f for f in FUNCTIONS if f[0].isalpha() and not re.search(f"`{f}[`(]", page)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
