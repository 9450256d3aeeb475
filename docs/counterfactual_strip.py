"""Draw the README's strip from a trained run: python docs/counterfactual_strip.py runs/demo"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import crlkit
from crlkit.report.run_pictures import strip

MARGIN, TITLE = 150, 14

run = crlkit.load_run(sys.argv[1])
data = run.load_data()
test = data.split("test")
typical = np.abs((test.factors - test.factors.mean(0)) / test.factors.std(0) - 0.3).sum(1).argmin()
row = test.subset([typical])
height, width = run.shape[1:]
sheet = Image.new("RGB", (MARGIN + 8 * width, len(run.variables) * (height + TITLE)), "white")
pen = ImageDraw.Draw(sheet)
for line, variable in enumerate(run.variables):
    titles, pictures = strip(run, data.split("train"), row, variable)
    top = line * (height + TITLE)
    pen.text((4, top + TITLE + height / 2), f"do({variable.name})", "black", anchor="lm", font_size=14)
    for column, (title, picture) in enumerate(
        zip(["input", *titles], [row.observations(0), *pictures[0]], strict=True)
    ):
        left = MARGIN + column * width
        sheet.paste(Image.fromarray(picture), (left, top + TITLE))
        pen.text((left + width / 2, top + TITLE), title, "dimgray", anchor="mm", font_size=12)
sheet.save(Path(__file__).parent / "images/counterfactuals.png", optimize=True)
