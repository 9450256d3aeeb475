"""Import speed against bare Pillow and PyAV on all cores, the time of a second load, and peak memory.

    python benchmarks/importing.py [CASE ...] [memory] [--cpu] [--repeats N] [--clip FILE]

The bare programs only decode and resize, in the faster of a thread pool and a forked process pool. crlkit's
time also covers reading the labels, checking the pictures and writing the store. With --cpu both run
on one core, and CPU time is compared, which other work on the machine disturbs less.
"""

import argparse
import gzip
import io
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from crlkit import load_data
from crlkit.core.progress import quiet
from crlkit.data.importing import imported
from crlkit.data.media.video import frame_count
from crlkit.data.options import DataOptions
from crlkit.data.readers.finding import find_reader

PEAK_MEMORY = """
import re, sys, crlkit
crlkit.load_data(sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def picture(seed, size, grain=2):
    """Smooth colours with a little grain, which compress about as a render does."""
    rng = np.random.default_rng(seed)
    smooth = Image.fromarray(rng.integers(250, size=(4, 4, 3), dtype=np.uint8)).resize(size)
    return Image.fromarray(
        np.asarray(smooth) // 8 * 7 + rng.integers(grain, size=(*size[::-1], 1), dtype=np.uint8)
    )


def encoded(image, form, **settings):
    content = io.BytesIO()
    image.save(content, form, **settings)
    return content.getvalue()


def with_labels(folder, contents, count, suffix):
    paths = [folder / f"{row}.{suffix}" for row in range(count)]
    for row, path in enumerate(paths):
        path.write_bytes(contents[row % len(contents)])
    pd.DataFrame({"file": [path.name for path in paths], "a": range(count)}).to_csv(
        folder / "labels.csv", index=False
    )
    return paths


def write_shards(folder, contents, rows, shards, group_rows=100, page_rows=1024):
    """A suffix on each picture keeps Parquet from merging equal rows."""
    images = [{"bytes": contents[row % len(contents)] + bytes(row), "path": None} for row in range(rows)]
    labels = [json.dumps({"h": row}) for row in range(rows)]
    paths = [folder / f"spring-{index:05d}-of-{shards:05d}.parquet" for index in range(shards)]
    table = pa.table({"image": images, "metavalue": labels})
    pq.write_table(table, paths[0], row_group_size=group_rows, write_batch_size=page_rows)
    for path in paths[1:]:
        path.hardlink_to(paths[0])
    return [image["bytes"] for image in images] * shards


def clip(frames, side):
    content, scenery = io.BytesIO(), picture(0, (2 * side, side), grain=8)
    with av.open(content, "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, options={"preset": "veryfast"})
        stream.codec_context.width = stream.codec_context.height = side
        for frame in range(frames):
            left = frame % side
            container.mux(stream.encode(av.VideoFrame.from_image(scenery.crop((left, 0, left + side, side)))))
        container.mux(stream.encode())
    return content.getvalue()


def bare_picture(source):
    image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
    image = image if image.mode == "L" else image.convert("RGB")
    return bare_resized(image)


def bare_resized(image):
    scale = min(1, 128 / max(image.size))
    size = (round(image.width * scale), round(image.height * scale))
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)).size


def bare_video(path):
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in container.decode(video=0):
            reformatter.reformat(frame, 128, 128, "rgb24", interpolation="AREA", threads=1).to_ndarray()


def videos(count, frames, side):
    def write(folder):
        content = Path(arguments.clip).read_bytes() if arguments.clip and side == 512 else clip(frames, side)
        paths = with_labels(folder, [content], count, "mp4")
        rows = pd.DataFrame({"frame": range(frame_count(content, "the clip"))})
        pd.read_csv(folder / "labels.csv").merge(rows, "cross").to_csv(folder / "labels.csv", index=False)
        return bare_video, paths

    return write


def pictures(size, form, count, mode="RGB"):
    def write(folder):
        contents = [
            encoded(picture(seed, size, 1 if size[0] < 200 else 2).convert(mode), form) for seed in range(4)
        ]
        return bare_picture, with_labels(folder, contents, count, form.lower())

    return write


def sprites(count, side=64, channels=()):
    """Squares in many places."""
    place = np.random.default_rng(0).integers(side - 8, size=(2, count, 1, 1))
    down, across = np.ogrid[:side, :side]
    squares = (abs(down - place[0] - 4) < 6) & (abs(across - place[1] - 4) < 6)
    return squares[..., None] * np.uint8(channels) if channels else squares.astype(np.uint8)


def textures(count, side):
    """Different pictures that compress about as photographs do."""
    wide = np.asarray(picture(0, (side + 400, side + 400), grain=8))
    return np.stack([wide[row // 400 % 400 :, row % 400 :][:side, :side] for row in range(count)])


def deep(folder):
    contents = [encoded(Image.fromarray(16 * t[..., 0].astype(np.uint16)), "PNG") for t in textures(4, 256)]
    return bare_deep, with_labels(folder, contents, 2000, "png")


def bare_deep(path):
    return bare_resized(Image.fromarray((np.asarray(Image.open(path)) >> 4).astype(np.uint8)))


def distinct(count, side, form):
    return [encoded(Image.fromarray(texture), form) for texture in textures(count, side)]


def classes(folder):
    paths = [folder / str(row % 10) / f"{row}.png" for row in range(5000)]
    for path, content in zip(paths, distinct(5000, 96, "PNG"), strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return bare_picture, paths


def celeba(folder):
    paths = with_labels(folder, distinct(5000, 200, "JPEG"), 5000, "jpg")
    values = np.random.default_rng(0).choice([-1, 1], (len(paths), 40))
    attributes = pd.DataFrame(values, [path.name for path in paths]).add_prefix("a")
    (folder / "list_attr_celeba.txt").write_text("5000\n" + attributes.to_csv(sep=" ", index_label=False))
    return bare_picture, paths


def parquet(folder):
    contents = distinct(5000, 200, "JPEG")
    table = pa.table({"image": [{"bytes": c, "path": None} for c in contents], "a": range(len(contents))})
    pq.write_table(table, folder / "train-00000-of-00001.parquet", row_group_size=100)
    return bare_picture, contents


def web_dataset(folder):
    contents = distinct(5000, 200, "JPEG")
    with tarfile.open(folder / "train-0000.tar", "w") as shard:
        for row, content in enumerate(contents):
            for suffix, part in {"jpg": content, "json": json.dumps({"a": row}).encode()}.items():
                (member := tarfile.TarInfo(f"{row}.{suffix}")).size = len(part)
                shard.addfile(member, io.BytesIO(part))
    return bare_picture, contents


def dsprites(folder, count=100_000, side=64):
    values = np.random.default_rng(0).integers(1, 4, (count, 6)).astype(float)
    np.savez_compressed(folder / "dsprites.npz", imgs=sprites(count, side), latents_values=values)
    return lambda path: np.load(path)["imgs"].size, [folder / "dsprites.npz"]


def medmnist(folder):
    parts = dict(zip(("train", "val", "test"), np.split(textures(60_000, 28), 3), strict=True))
    arrays = {f"{name}_images": part for name, part in parts.items()}
    arrays |= {f"{name}_labels": np.arange(20_000)[:, None] % 9 for name in parts}
    np.savez_compressed(folder / "pathmnist.npz", **arrays)
    return lambda key: np.load(folder / "pathmnist.npz")[key].size, list(arrays)


def shapes3d(folder):
    with h5py.File(folder / "3dshapes.h5", "w") as file:
        images = sprites(30_000, channels=(200, 90, 30))
        file.create_dataset("images", data=images, chunks=(15_000, 4, 4, 1), compression="gzip")
        file["labels"] = np.random.default_rng(0).integers(4, size=(30_000, 6)) / 4
    return lambda path: h5py.File(path)["images"][:].size, [folder / "3dshapes.h5"]


def idx(folder):
    images, path = textures(60_000, 28)[..., 0], folder / "train-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(np.array([0x803, *images.shape], ">u4").tobytes() + images.tobytes(), 1))
    return lambda path: len(gzip.decompress(path.read_bytes())), [path]


def dicom(folder):
    import pydicom

    paths = with_labels(folder, [b""], 1000, "dcm")
    for path, texture in zip(paths, textures(1000, 512), strict=True):
        record = pydicom.Dataset()
        record.set_pixel_data(16 * texture[..., 0].astype(np.uint16), "MONOCHROME2", 12)
        record.SOPClassUID = pydicom.uid.CTImageStorage
        record.save_as(path, enforce_file_format=True)
    return lambda p: bare_resized(
        Image.fromarray((pydicom.dcmread(p).pixel_array >> 4).astype(np.uint8))
    ), paths


CASES = {
    "small": pictures((96, 96), "PNG", 7000),
    "many": pictures((96, 96), "PNG", 50_000),
    "grey": pictures((96, 96), "PNG", 7000, "L"),
    "photos": pictures((1600, 1200), "JPEG", 300),
    "renders": pictures((800, 600), "PNG", 400),
    "shards": lambda folder: (
        bare_picture,
        write_shards(folder, [encoded(picture(0, (800, 600)), "PNG")], 100, 4),
    ),
    "videos": videos(100, 180, 512),
    "few": videos(10, 180, 512),
    "short": videos(300, 16, 256),
} | {
    case.__name__: case
    for case in (deep, classes, celeba, parquet, web_dataset, dsprites, medmnist, shapes3d, idx, dicom)
}


def seconds(work):
    clock = time.process_time if arguments.cpu else time.perf_counter
    started = clock()
    work()
    return clock() - started


def bare_seconds(kind, decode, items):
    if arguments.cpu:
        return seconds(lambda: list(map(decode, items)))
    # Forked workers inherit the items, so no bytes are sent to them.
    global WORK
    WORK = decode, items
    with kind(len(os.sched_getaffinity(0))) as pool:
        return seconds(lambda: pool.map(work_on, range(len(items))))


def work_on(position):
    WORK[0](WORK[1][position])


def speed(name, home, repeats):
    (folder := home / "data").mkdir()
    decode, items = CASES[name](folder)
    bare, cold = [], []
    for repeat in range(repeats):
        bare += [
            bare_seconds(kind, decode, items)
            for kind in (ThreadPool, multiprocessing.get_context("fork").Pool)[: 1 if arguments.cpu else 2]
        ]
        os.environ["CRLKIT_CACHE"] = str(home / f"cache{repeat}")
        cold.append(seconds(lambda: imported(find_reader(str(folder), DataOptions()), str(folder))))
    leaks = seconds(lambda: load_data(folder))
    warm, rows = seconds(lambda: load_data(folder)), len(load_data(folder))
    print(
        f"{name:11} bare {rows / min(bare):6,.0f}/s  crlkit {rows / min(cold):6,.0f}/s  "
        f"ratio {min(bare) / min(cold):.2f}  search for copies {leaks:.2f} s  second load {warm:.2f} s"
    )


def memory(home):
    def peak(folder):
        environment = os.environ | {"CRLKIT_CACHE": str(home / "cache")}
        command = [sys.executable, "-c", PEAK_MEMORY, folder]
        return int(subprocess.run(command, env=environment, capture_output=True, check=True).stdout) / 1e6

    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(600, 800, 3), dtype=np.uint8))
    content = encoded(noise, "PNG", compress_level=0)
    rows = 10**9 // len(content)
    for shards, group, page in ((1, 100, 100), (4, 100, 100), (1, rows, 100), (1, rows, rows)):
        (folder := home / f"shards{shards}-{group}-{page}").mkdir()
        write_shards(folder, [content], rows, shards, group, page)
        print(f"memory   {shards} shards of 1 GB, {group} rows a group, {page} a page: {peak(folder):.2f} GB")
        shutil.rmtree(folder)
    for count in (100_000, 1_000_000):
        (folder := home / f"sprites{count}").mkdir()
        dsprites(folder, count, 32)
        print(f"memory   {count:,} pictures of 32×32 in an .npz: {peak(folder):.2f} GB")
    for frames in (1000, 8000):
        (folder := home / f"frames{frames}").mkdir()
        (folder / "clip.mp4").write_bytes(clip(frames, 128))
        print(f"memory   a video of {frames} frames: {peak(folder):.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "memory"])
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clip", help="a square .mp4 to use in place of the generated 512² one")
    arguments = parser.parse_args()
    if arguments.cpu:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch, quiet():
            memory(Path(scratch)) if case == "memory" else speed(case, Path(scratch), arguments.repeats)
