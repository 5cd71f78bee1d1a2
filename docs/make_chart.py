"""Draws the README's chart from the table in speed.md: python docs/make_chart.py"""

from pathlib import Path

from timsah.present.figures import canvas

DOCS = Path(__file__).parent
WARM = {
    "tall": "5M rows × 10 columns",
    "wide": "200k rows × 200 columns",
    "small": "1,000 rows × 3 columns",
    "csv": "5M × 10 from CSV",
    "parquet": "5M × 10 from Parquet",
    "groups": "20,000 groups",
    "hc3": "HC3 errors",
    "panel": "Workers, firms and years",
    "rlm": "Robust fit, 1M rows",
    "rq": "Median, 1M rows",
    "rq-small": "Median, 50 rows",
    "lasso-tall": "Lasso, 500k × 100",
    "lasso-wide": "Lasso, 5,000 × 1,000",
}
FRESH = {
    "command-line": "Command, 15 rows",
    "fresh-csv-20": "Command, 20 rows",
    "fresh-csv-100k": "Command, 100k rows",
    "fresh-csv-1M": "Command, 1M rows",
    "fresh-csv-5M": "Command, 5M rows",
    "fresh-api-20": "Import and fit, 20 rows",
    "fresh-api-100k": "Import and fit, 100k rows",
    "fresh-api-1M": "Import and fit, 1M rows",
    "fresh-api-5M": "Import and fit, 5M rows",
}

found = {}  # the ratio to each row's fastest peer
for line in (DOCS / "speed.md").read_text(encoding="utf-8").splitlines():
    cells = [cell.strip() for cell in line.split("|")[1:-1]]
    if len(cells) == 7 and cells[0] in WARM | FRESH and "bare" not in cells[3]:
        result = float(cells[5].rstrip("x")), cells[3]
        found[cells[0]] = min(found.get(cells[0], result), result)

figure, panels = canvas.panels(2)
figure.set_size_inches(11.5, 4.4)
for axes, title, shown in zip(panels, ("Warm", "In a fresh process"), (WARM, FRESH), strict=True):
    ratios, peers = zip(*(found[name] for name in shown), strict=True)
    colours = [canvas.BLUE if ratio >= 1 else canvas.GREY for ratio in ratios]
    axes.barh(list(shown.values()), [r - 1 for r in ratios], 0.6, left=1, color=colours)
    for row, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
        axes.text(1.12 * max(ratio, 1), row, f"{ratio:.2g}× {peer}", va="center")
    axes.axvline(1, color=canvas.GREY, linewidth=1)
    axes.set(title=title, xlabel="Times as fast as the peer named", xscale="log", xlim=(0.06, 2500))
    axes.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(False, axis="y")
figure.savefig(DOCS / "figures" / "speed.png", dpi=100)
