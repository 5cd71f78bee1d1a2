"""Draws the README's chart from the table in speed.md: python docs/make_chart.py"""

from pathlib import Path

from timsah.present.figures import canvas

DOCS = Path(__file__).parent
SHOWN = {
    "tall": "5M rows × 10 columns",
    "wide": "200k rows × 200 columns",
    "small": "1,000 rows × 3 columns",
    "csv": "5M × 10 from CSV",
    "parquet": "5M × 10 from Parquet",
    "levels-100": "A factor of 100 levels",
    "levels-10000": "10,000 levels, absorbed",
    "groups": "20,000 groups",
    "hc3": "HC3 errors",
    "scikit-learn": "The scikit-learn estimator",
    "sgd": "Five epochs of SGD",
    "command-line": "Command line, 15 rows",
}

found = {}
for line in (DOCS / "speed.md").read_text(encoding="utf-8").splitlines():
    cells = [cell.strip() for cell in line.split("|")[1:-1]]
    if len(cells) == 8 and cells[0] in SHOWN and "bare" not in cells[3]:
        found.setdefault(cells[0], (float(cells[5].rstrip("x")), cells[3]))
ratios, peers = zip(*(found[name] for name in SHOWN), strict=True)

figure, [axes] = canvas.panels(1)
figure.set_size_inches(7.5, 4.2)
bars = axes.barh(list(SHOWN.values()), ratios, color=canvas.BLUE, height=0.6)
axes.bar_label(bars, [f"{r:.1f}× {peer}" for r, peer in zip(ratios, peers, strict=True)], padding=4)
axes.axvline(1, color=canvas.GREY, linewidth=1)
axes.set(xlabel="Times as fast as the peer named", xlim=(0, 1.35 * max(ratios)))
axes.invert_yaxis()
axes.grid(False, axis="y")
figure.savefig(DOCS / "figures" / "speed.png", dpi=100)
