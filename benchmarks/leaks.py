"""How long the search for copies takes, and how many it finds among real pictures.

python benchmarks/leaks.py [DATA]
"""

import io
import sys
import time

import numpy as np
import pandas as pd
from PIL import Image

from crlkit import load_data
from crlkit.data.dataset import Dataset, Description
from crlkit.data.leaks import without_leaks
from crlkit.data.options import DataOptions
from crlkit.data.splits import with_splits

ROWS, COPIES = 100_000, 500


def groups(pictures, variables=(), factors=None):
    rows = np.arange(len(pictures))
    table = pd.DataFrame(factors, rows, [f"factor/{variable.name}" for variable in variables])
    table = with_splits(table.assign(file=rows.astype(str), instance=rows))
    table = without_leaks(Dataset(Description(variables), table, pictures), DataOptions()).table
    return table.get("group", table["instance"]).to_numpy()


def as_jpeg(picture):
    Image.fromarray(picture.squeeze()).save(content := io.BytesIO(), "JPEG", quality=50)
    return np.asarray(Image.open(content)).reshape(picture.shape)


rng = np.random.default_rng(0)
textures = rng.integers(0, 250, (ROWS, 8, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)
for title in ("all distinct", "each four times, with noise"):
    start = time.process_time()
    found = len(set(groups(textures)))
    print(
        f"{ROWS:,} pictures of 64×64, {title}: {time.process_time() - start:.1f} s of CPU, {found:,} groups"
    )
    textures = textures[np.arange(ROWS) % (ROWS // 4)]
    textures += rng.integers(0, 5, (ROWS, 64, 64, 1), np.uint8)

if sys.argv[1:]:
    data = load_data(sys.argv[1])
    pictures = np.r_[data.observations(), [as_jpeg(picture) for picture in data.observations(slice(COPIES))]]
    labelled = data.variables, np.r_[data.factors, data.factors[:COPIES]]
    for title, labels in (("with labels", labelled), ("without labels", ())):
        group = groups(pictures, *labels)
        found, wrong = (group[:COPIES] == group[-COPIES:]).sum(), len(data) - len(set(group[:-COPIES]))
        print(f"{title}: {found} of {COPIES} JPEG copies found, {wrong} of {len(data):,} originals tied")
