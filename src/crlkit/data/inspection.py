"""Checks and pictures of a dataset that need no method."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.data.media.images import resized, stored_shape

COMPARED_BYTES = 2_000_000_000
COLUMNS, SHEET_VARIABLES = 10, 12
CELL, GAP, CAPTION = 96, 4, 16


def describe_variable(variable: Variable, values: np.ndarray) -> dict[str, Any]:
    known = values[~np.isnan(values)]
    facts: dict[str, Any] = {"name": variable.name, "kind": variable.kind, "per_frame": variable.per_frame}
    facts |= {"distinct": len(np.unique(known)), "missing": len(values) - len(known)}
    if variable.kind == "categorical":
        return facts | {"categories": list(variable.categories)}
    facts |= {"unit": variable.unit} | ({"period": variable.period} if variable.kind == "circular" else {})
    return facts | ({"min": float(known.min()), "max": float(known.max())} if len(known) else {})


def split_warnings(data: Dataset) -> list[str]:
    """Ways in which the test split is not unseen."""
    table, warnings = data.table, []
    is_test = (table["split"] == "test").to_numpy()
    if not is_test.any() or is_test.all():
        return [f"There are no {'training' if is_test.any() else 'test'} rows."]
    sides = table.groupby("instance")["split"].nunique()
    if shared := int((sides > 1).sum()):
        file = table["file"][table["instance"] == sides.idxmax()].iloc[0]
        warnings.append(
            f"Instances shared between splits: {shared:,}, such as that of {file}. Unless each split counts "
            "its instances from the start, their test rows are left out of the scores."
        )
    if len(data) * data.store[0].nbytes <= COMPARED_BYTES:
        keys = pd.Series([hashlib.sha256(data.store[row]).digest() for row in table.index])
        if copies := int(keys[is_test].isin(keys[~is_test]).sum()):
            warnings.append(
                f"{copies:,} of {is_test.sum():,} test observations have an exact copy outside test."
            )
    if "group" in table and (tied := table["group"][is_test].isin(table["group"][~is_test]).sum()):
        warnings.append(
            f"{tied:,} of {is_test.sum():,} test rows copy another row or show its subject, and will be left "
            "out of the scores."
        )
    labels = pd.util.hash_pandas_object(pd.DataFrame(data.factors), index=False) if data.names else None
    # Coarse labels repeat by nature. Labels that mostly identify an instance should not.
    if labels is not None and 2 * labels.nunique() > len(sides) and not shared:
        repeated = labels[is_test].isin(labels[~is_test]) & np.isfinite(data.factors[is_test]).all(1)
        if repeated.any():
            warnings.append(
                f"{repeated.sum():,} of {is_test.sum():,} test rows have the labels of a row outside test. "
                "If they are instances shared between splits, tie them together with --groups."
            )
    return warnings


def contact_sheet(data: Dataset) -> Image.Image:
    """A random row of pictures, then one for each variable from low to high, where a wrong label shows."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(len(data))
    strips = [("at random", shuffled[:COLUMNS], [""] * COLUMNS)]
    for variable, values in zip(data.variables[:SHEET_VARIABLES], data.factors.T, strict=False):
        known = shuffled[~np.isnan(values[shuffled])]
        order = known[np.argsort(values[known], kind="stable")]
        rows = order[np.linspace(0, len(order) - 1, min(COLUMNS, len(order))).round().astype(int)]
        strips.append((variable.name, rows, [variable.show(value) for value in values[rows]]))

    shape = stored_shape(data.shape[1], data.shape[2], data.shape[0], CELL)
    pitch = shape[0] + 2 * CAPTION + 2 * GAP
    sheet = Image.new("RGB", (COLUMNS * (CELL + GAP) + GAP, len(strips) * pitch + GAP), "#e8eaed")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for number, (title, rows, captions) in enumerate(strips):
        top = number * pitch + GAP + CAPTION
        draw.text((GAP, top - CAPTION), title, "black", font)
        for column, (row, caption) in enumerate(zip(rows, captions, strict=False)):
            pixels = resized(data.observations([row]), shape)[0]
            left = GAP + column * (CELL + GAP)
            sheet.paste(Image.fromarray(pixels[..., :3] if shape[2] >= 3 else pixels[..., 0]), (left, top))
            draw.text((left, top + shape[0] + 1), caption[:14], "#444", font)
    return sheet
