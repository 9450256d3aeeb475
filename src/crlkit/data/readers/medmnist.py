"""MedMNIST (Yang et al. 2023): `train_images` and `train_labels` and so on, in one .npz."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import SPLITS
from crlkit.data.media.arrays import CHANNELS, array_keys, read_array
from crlkit.data.readers.base import Listing
from crlkit.data.readers.published import ArrayFile, published_listing

PARTS = dict(zip(("train", "val", "test"), SPLITS, strict=True))
ORGANS = (
    "bladder;femur-left;femur-right;heart;kidney-left;kidney-right;liver;lung-left;lung-right;pancreas;spleen"
)
# The files hold no names. These are from the publishers' package, some of them shortened.
CLASSES = dict.fromkeys(("organa", "organc", "organs"), ORGANS) | {
    "blood": "basophil;eosinophil;erythroblast;immature granulocytes;lymphocyte;monocyte;neutrophil;platelet",
    "breast": "malignant;normal or benign",
    "chest": "atelectasis;cardiomegaly;effusion;infiltration;mass;nodule;pneumonia;pneumothorax;"
    "consolidation;edema;emphysema;fibrosis;pleural;hernia",
    "derma": "actinic keratoses;basal cell carcinoma;benign keratosis-like lesions;dermatofibroma;melanoma;"
    "melanocytic nevi;vascular lesions",
    "oct": "choroidal neovascularization;diabetic macular edema;drusen;normal",
    "path": "adipose;background;debris;lymphocytes;mucus;smooth muscle;normal colon mucosa;"
    "cancer-associated stroma;colorectal adenocarcinoma epithelium",
    "pneumonia": "normal;pneumonia",
    "tissue": "collecting duct;distal convoluted tubule;glomerular endothelial cells;"
    "interstitial endothelial cells;leukocytes;podocytes;proximal tubule segments;thick ascending limb",
}


class Medmnist(ArrayFile):
    name = "medmnist"
    title = "MedMNIST"

    def picture_keys(self, path: Path, keys: set[str]) -> list[str]:
        parts = [part for part in PARTS if {f"{part}_images", f"{part}_labels"} <= keys]
        return [f"{part}_images" for part in parts] if "train" in parts else []

    def read(self) -> Listing:
        shape = self.stacks[0].shape
        if len(shape) == 4 and shape[1] not in CHANNELS and shape[3] not in CHANNELS:
            raise CrlkitError(
                f"{self.path} holds volumes of {shape[1:]}. Save one slice of each as a picture."
            )
        parts = [part for part in PARTS if f"{part}_images" in array_keys(self.path)]
        arrays = [read_array(self.path, f"{part}_labels") for part in parts]
        if [len(array) for array in arrays] != [stack.shape[0] for stack in self.stacks]:
            raise CrlkitError(f"{self.path} does not have one label for each picture. Download it again.")
        values = np.concatenate([array.reshape(len(array), -1) for array in arrays])
        match = re.match(r"([a-z]+)mnist(?!3d)", self.path.name.lower())
        names = CLASSES[match[1]].split(";") if match and match[1] in CLASSES else []
        if (width := values.shape[1]) == 1:
            classes = {"label": names}
        else:  # Findings, each present or not.
            classes = {
                name: [] for name in (names if len(names) == width else (f"label_{n}" for n in range(width)))
            }
        labels = pd.DataFrame(values, columns=list(classes))
        rows = self.numbered_rows(labels).assign(
            split=np.repeat([PARTS[p] for p in parts], list(map(len, arrays)))
        )
        are_classes = values.dtype.kind != "f" or not (values % 1).any()
        return published_listing(labels, rows, self.options, classes if are_classes else None)
