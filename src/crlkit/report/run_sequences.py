"""The sections of a run's report that show clips."""

import base64
import io
import math

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.evaluation.results import Evaluation
from crlkit.metrics.results import Scores, shown
from crlkit.report.page import notes, part, section, side_by_side, table
from crlkit.report.plots import FIRST, SECOND, Curve, legend, plot, plot_grid
from crlkit.runs.inference import clip_numbers
from crlkit.runs.run import Run
from crlkit.scm.model import Array

SHOWN_CLIPS, MOST_FRAMES, MOST_VARIABLES, FITTED_ROWS = 4, 64, 24, 1024
TILE, FRAME_MILLISECONDS = 160, 120


def sequence_sections(run: Run, rows: Dataset, evaluation: Evaluation) -> list[Markup]:
    """`rows` is the scored split. Data without clips gets no section."""
    if "time" not in rows.table:
        return []
    clip, time = clip_numbers(rows), rows.table["time"].to_numpy()
    # One clip from each episode, so that the first few are not one episode's cameras.
    numbers = np.random.default_rng(0).permutation(clip[~rows.table["instance"].duplicated().to_numpy()])
    members = (np.flatnonzero(clip == number) for number in numbers[: FITTED_ROWS // 8])
    clips = [positions[np.argsort(time[positions])][:MOST_FRAMES] for positions in members]
    clips = clips[: max(SHOWN_CLIPS, FITTED_ROWS // len(clips[0]))]
    return [
        _global_scores(evaluation),
        _trajectories(run, rows, clips, evaluation),
        _animations(run, rows, clips[:SHOWN_CLIPS]) if len(run.shape) == 3 else Markup(),
    ]


def _global_scores(evaluation: Evaluation) -> Markup:
    if evaluation.global_scores is None:
        return Markup()
    scores = Scores.from_dict(evaluation.global_scores)
    lead = f"The other scores are of the per-frame variables. These read {scores.rows:,} clips' mean codes."
    content = (
        part("scores", scores.overall(), "chance" in scores.overall()[0], shown),
        table(*scores.by_factor(False)),
    )
    return section("Global variables", *content, notes(scores.warnings), lead=lead)


def _trajectories(run: Run, rows: Dataset, clips: list[NDArray[np.int64]], evaluation: Evaluation) -> Markup:
    sample = rows.subset(np.concatenate(clips))
    plots: list[Markup] = []
    codes, ends = (
        run.encode(sample, warn=False).astype(float),
        np.cumsum([len(clip) for clip in clips[:SHOWN_CLIPS]]),
    )
    for variable, truth in zip(sample.variables, sample.factors.T, strict=True):
        code, known = evaluation.matching.get(variable.name), np.isfinite(truth)
        if variable.per_frame and code in run.code_names and known.any() and len(plots) < MOST_VARIABLES:
            recovered = aligned(codes[:, run.code_names.index(code)], truth)
            plots.append(_plot(variable, str(code), np.stack([truth, recovered])[:, : ends[-1]], ends))
    lead = (
        f"{len(ends)} clips of the {evaluation.split} split, one after another. Each variable's matched "
        "code is drawn over it, with the sign, mean and spread of the variable."
    )
    return section("Trajectories", plot_grid(plots, wide=True), lead=lead)


def aligned(code: Array, truth: Array) -> Array:
    """The code in the variable's units. A regression would flatten a poor code, and so hide what it does."""
    known = np.isfinite(truth)
    standard = (code - code[known].mean()) / (code[known].std() or 1)
    agreement = standard[known] @ (truth[known] - truth[known].mean())
    return truth[known].mean() + math.copysign(truth[known].std(), agreement) * standard


def _plot(variable: Variable, code: str, lines: Array, ends: NDArray[np.int64]) -> Markup:
    # A gap lifts the pen between clips.
    truth, recovered = np.insert(lines, ends[:-1], np.nan, axis=1)
    x, reach = np.arange(len(truth), dtype=float), np.array([np.nanmin(lines), np.nanmax(lines)])
    borders = [Curve(np.full(2, end + gaps), reach, "var(--line)") for gaps, end in enumerate(ends[:-1])]
    drawn = [*borders, Curve(x, truth, FIRST), Curve(x, recovered, SECOND)]
    title = legend({variable.name: FIRST, f"code {code}" if code == variable.name else code: SECOND})
    return plot(title, f"{variable.name} and {code} over time", drawn, [], Variable(code).show)


def _animations(run: Run, rows: Dataset, clips: list[NDArray[np.int64]]) -> Markup:
    animations = []
    for clip in map(rows.subset, clips):
        frames = clip.observations()
        if decodes := run.can_decode and clip.shape == run.shape:
            frames = np.concatenate([frames, run.reconstruct(clip)], axis=1)
        animations.append(embed_clip(frames, f"Episode {clip.table['instance'].iloc[0]}"))
    lead = "Each clip above, and decoded from its codes below." if decodes else ""
    return section("Clips", side_by_side(*animations), lead=lead)


def embed_clip(frames: NDArray[np.uint8], caption: str = "") -> Markup:
    """uint8 (frames, height, width, channels) as a looping animation."""
    step = max(1, frames.shape[2] // TILE)
    frames = frames[:, ::step, ::step, :3] if frames.shape[3] >= 3 else frames[:, ::step, ::step, 0]
    first, *rest = map(Image.fromarray, np.ascontiguousarray(frames))
    file = io.BytesIO()
    first.save(file, "png", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, compress_level=3)
    return part(
        "image", f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}", caption, TILE, True
    )
