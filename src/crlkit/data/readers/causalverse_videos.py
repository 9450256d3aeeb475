"""One of CausalVerse's physics or robotics scenes, as folders `meta/` and `video/`."""

import json
import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.media.arrays import array_keys, read_array
from crlkit.data.media.decoding import Observations
from crlkit.data.media.video import video_observations
from crlkit.data.readers.base import Listing, Reader, chosen_subset
from crlkit.data.readers.causalverse import MOTION, ROBOT, chosen_episodes, episode_truth, video_listing

CLIP = re.compile(r"(.*/|)video/([0-9a-f]{32})_(\w+?)(?:_color)?(?<!_depth)\.mp4")
ARRAYS = {*MOTION, *ROBOT, "pos_objects", "rot_objects"}


class CausalverseVideos(Reader):
    name = "causalverse-videos"
    title = "CausalVerse video folders"
    uses = frozenset({"subset"})

    @cached_property
    def _scenes(self) -> dict[str, str]:
        """The folder of each scene that has both videos and labels."""
        folders = {match[1] for match in map(CLIP.fullmatch, self.source.ending(".mp4")) if match}
        labelled = (folder for folder in sorted(folders) if (self.source.folder / folder / "meta").is_dir())
        return {(self.source.folder / folder).name.lower(): folder for folder in labelled}

    @cached_property
    def _scene(self) -> str:
        return chosen_subset(self._scenes, self.options, self.source)

    def recognises(self) -> bool:
        return bool(self._scenes)

    def inputs(self) -> list[str]:
        return [
            file
            for file in self.source.files
            if file.startswith((f"{self._scene}meta/", f"{self._scene}video/"))
        ]

    def read(self) -> Listing:
        files = set(self.inputs())
        clips: dict[str, dict[str, str]] = {}
        for match in filter(None, map(CLIP.fullmatch, self.inputs())):
            clips.setdefault(match[2], {})[match[3]] = match[0]
        cameras = sorted({camera for views in clips.values() for camera in views})
        episodes = [uuid for uuid in clips if f"{self._scene}meta/{uuid}.npz" in files]
        notes = [f"The cameras, from view 0: {', '.join(cameras)}."]
        if not episodes:
            raise CrlkitError(
                f"No video of {self.source.path} has its meta/UUID.npz. Fetch the scene's labels too."
            )
        if unlabelled := len(clips) - len(episodes):
            notes.append(
                f"{unlabelled:,} of {len(clips):,} episodes have no meta/UUID.npz and will not be used."
            )
        if unfilmed := sum(file.endswith(".npz") for file in files) - len(episodes):
            notes.append(f"{unfilmed:,} files in meta/ belong to no video and will not be used.")

        def episode(uuid: str) -> tuple[dict[str, Any], dict[str, Any], list[dict[str, Any]]]:
            if camera := next((camera for camera in cameras if camera not in clips[uuid]), None):
                raise CrlkitError(
                    f"The episode {uuid} lacks its {camera} video. Restore it, or remove the episode."
                )
            return *self._truth(uuid), [{"file": clips[uuid][camera]} for camera in cameras]

        frames = len(next(iter(self._truth(episodes[0])[1].values())))
        chosen = chosen_episodes(len(episodes), frames, len(cameras), self.options)
        return replace(
            video_listing((episode(episodes[i]) for i in chosen), self.options), notes=tuple(notes)
        )

    def observations(self, table: pd.DataFrame) -> Observations:
        return video_observations(self.source.folder, table)

    def _truth(self, uuid: str) -> tuple[dict[str, Any], dict[str, Any]]:
        meta = self.source.folder / self._scene / "meta"
        path = meta / f"{uuid}_meta.json" if (meta / f"{uuid}_meta.json").exists() else meta / f"{uuid}.json"
        try:
            record = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise CrlkitError(f"Cannot read {path} ({error}). Restore it, or remove the episode.") from None
        series = meta / f"{uuid}.npz"
        return episode_truth(
            record, {key: read_array(series, key) for key in array_keys(series) if key in ARRAYS}, str(path)
        )
