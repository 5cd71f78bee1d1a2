"""Photographs the two pages, at desktop and phone width: python docs/make_screenshots.py"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import timsah as tm

LINE, DATA = "agirlik ~ uzunluk", tm.datasets.timsah()
RESULTS = {
    "report": tm.lm(LINE, DATA),
    "player": tm.descend(LINE, DATA, rate=0.043, steps=6, fixed={"(Intercept)": -8.4761}),
}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    for name, result in RESULTS.items():
        height = 1250 if name == "report" else 930
        both = Image.new("RGB", (1510, height), "#888888")
        for left, width, scheme, lang in ((0, 1100, "light", "en"), (1120, 390, "dark", "tr")):
            result.report(path := Path(folder, "page.html"), lang=lang)
            page = browser.new_page(
                viewport={"width": width, "height": height}, color_scheme=scheme
            )
            page.goto(path.as_uri())
            if name == "player":
                page.fill("#slider", "2")
                page.locator("#slider").blur()
            both.paste(Image.open(io.BytesIO(page.screenshot())), (left, 0))
        both.save(Path(__file__).parent / "figures" / f"{name}.png", optimize=True)
