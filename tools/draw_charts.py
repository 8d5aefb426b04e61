"""Draw the manual's plots: run each page's examples, and keep the pictures that the page shows."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"


def draw(page: Path) -> None:
    text = page.read_text("utf-8")
    names = [
        name for name in re.findall(r"\]\(charts/(.+?)\)", text) if f'savefig("{name}")' in text
    ]
    if not names:
        return
    examples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(examples), {})
        for name in names:
            # A palette makes the file a third of the size.
            picture = Image.open(name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            picture.save(DOCS / "charts" / name, optimize=True)


if __name__ == "__main__":
    matplotlib.use("Agg")
    for page in sorted(DOCS.glob("*.md")):
        draw(page)
