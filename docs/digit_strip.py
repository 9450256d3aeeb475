"""Draw the README's digits from a Morpho-MNIST run: python docs/digit_strip.py runs/digits"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import crlkit

MARGIN, SIDE, COUNT = 170, 42, 16
EDITS = ["thickness=1.6", "thickness=4", "intensity=100", "intensity=250", "digit=3", "digit=8"]

run = crlkit.load_run(sys.argv[1])
digits = run.load_data().split("test").observations(slice(COUNT))
rows = {"held-out digits": digits} | {f"do({edit})": run.counterfactual(digits, edit) for edit in EDITS}
sheet = Image.new("L", (MARGIN + COUNT * SIDE, len(rows) * SIDE), "white")
for line, (title, pictures) in enumerate(rows.items()):
    strip = Image.fromarray(np.hstack(pictures[..., 0])).resize(
        (COUNT * SIDE, SIDE), Image.Resampling.BICUBIC
    )
    sheet.paste(strip, (MARGIN, line * SIDE))
    ImageDraw.Draw(sheet).text((4, (line + 0.5) * SIDE), title, "black", anchor="lm", font_size=14)
sheet.save(Path(__file__).parent / "images/digits.png", optimize=True)
