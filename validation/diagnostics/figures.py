"""Write the figures of docs/plots.md to docs/images, by running the page's own examples.

python validation/diagnostics/figures.py
"""

import contextlib
import re
from pathlib import Path

import matplotlib
from PIL import Image

DOCS = Path(__file__).resolve().parents[2] / "docs"

if __name__ == "__main__":
    matplotlib.use("agg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "plots.md").read_text(), re.S))
    with contextlib.chdir(DOCS / "images"):
        exec(code, {})
        for name in re.findall(r'savefig\("(.*?)"', code):  # a palette takes a third of the space
            image = Image.open(name).convert("RGB")
            image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(name, optimize=True)
