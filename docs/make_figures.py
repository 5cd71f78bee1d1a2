"""Draws the manual's figures by running its code: python docs/make_figures.py

A block's last expression is saved under the name of the picture that follows the block.
"""

import ast
import os
import re
import shutil
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*!\[[^]]*\]\(([^)]+)\))?", re.DOTALL)

PAGES = ("tutorial.md", "robust.md", "experiments.md", "penalties.md", "panels.md", "time.md")

# The examples read from this folder, and write files of their own.
os.chdir(scratch := tempfile.mkdtemp())
shutil.copytree(DOCS.parent / "examples", "examples")
names = {}
text = "".join((DOCS / page).read_text(encoding="utf-8") for page in PAGES)
for code, picture in BLOCK.findall(text):
    statements = ast.parse(code).body
    last = statements.pop() if picture else None
    exec(ast.unparse(statements), names)
    if picture.endswith(".gif"):
        exec(ast.unparse(last).replace(Path(picture).name, (DOCS / picture).as_posix()), names)
    elif picture:
        eval(ast.unparse(last), names).savefig(DOCS / picture, dpi=90)
shutil.rmtree(scratch)
