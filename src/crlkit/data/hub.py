"""The parquet shards of one split of a Hugging Face data set, fetched through the hub's own client."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest, read_json, write_json
from crlkit.core.progress import say

ADDRESS = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/([\w.-]+))?/?")
SHARD = re.compile(r"(?:.*/)?(.+)-\d{5}-of-(\d{5})(?:-\w+)?\.parquet")
TIMEOUT_SECONDS = 10


def by_split(files: list[str]) -> dict[str, list[str]]:
    """Parquet files by split, which is in a shard's name or else is its folder."""
    splits: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".parquet"):
            name = match[1] if (match := SHARD.fullmatch(file)) else Path(file).parent.name
            splits.setdefault(name.lower(), []).append(file)
    return splits


@dataclass(frozen=True)
class HubSplit:
    """`hf://OWNER/NAME[@REVISION]/SPLIT`."""

    address: str
    subset: str | None = None

    @cached_property
    def _parts(self) -> tuple[str, str | None, str | None]:
        if not (match := ADDRESS.fullmatch(self.address)):
            raise CrlkitError(f"{self.address} is not a hub address. Write it as hf://OWNER/NAME/SPLIT.")
        return match[1], match[2], match[3] or self.subset

    @cached_property
    def _repository(self) -> dict[str, Any]:
        """The commit, and each file's size and hash. Without a connection, as they were last seen."""
        from huggingface_hub import HfApi, errors

        name, revision, _ = self._parts
        remembered = cache_folder("hub", f"{digest(name, revision)}.json")
        try:
            found = HfApi().dataset_info(
                name, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS
            )
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
            raise CrlkitError(
                f"The hub has no data set {name} at {revision or 'main'} that you may read. "
                "Check the name; for a gated one, accept its terms and run `hf auth login`."
            ) from None
        except (OSError, errors.HTTPError) as error:
            if not remembered.exists():
                raise CrlkitError(
                    f"Cannot reach the hub for {name} ({_first_line(error)}). Check the connection, or give "
                    "a folder of downloaded shards."
                ) from None
            say(f"Cannot reach the hub, so {name} is taken as it was last seen.")
            return read_json(remembered)
        files = {
            f.rfilename: [f.size or 0, f.lfs.sha256 if f.lfs else f.blob_id] for f in found.siblings or ()
        }
        write_json(remembered, content := {"commit": found.sha, "files": files})
        return content

    @cached_property
    def shards(self) -> dict[str, list[Any]]:
        """The size and hash of each of the split's files."""
        files, split = self._repository["files"], self._parts[2]
        splits = by_split(list(files))
        if not splits:
            raise CrlkitError(
                f"{self._parts[0]} has no parquet shards, the only form that crlkit reads from the hub."
            )
        if split is None and len(splits) > 1:
            raise CrlkitError(
                f"Name one split, as in hf://{self._parts[0]}/{min(splits)}. It has: {', '.join(splits)}."
            )
        if (split := (split or min(splits)).lower()) not in splits:
            raise unknown_name(f"split of {self._parts[0]}", split, splits)
        return {file: files[file] for file in splits[split]}

    def fetch(self) -> Iterator[Path]:
        """Each shard in turn, from the hub's cache. A repeated call downloads only what is missing."""
        from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

        name = self._parts[0]
        where: dict[str, Any] = {"repo_type": "dataset", "revision": self._repository["commit"]}
        missing = [
            file for file in self.shards if not isinstance(try_to_load_from_cache(name, file, **where), str)
        ]
        if missing:
            size, home = sum(self.shards[file][0] for file in missing), Path(constants.HF_HUB_CACHE)
            amount = f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"
            home.mkdir(parents=True, exist_ok=True)
            if size > shutil.disk_usage(home).free:
                raise CrlkitError(
                    f"The download of {amount} does not fit in {home}. Set HF_HOME to a larger disk."
                )
            say(f"Downloading {amount} ({len(missing)} of {len(self.shards)} shards) into {home}")
        for file in self.shards:
            try:
                yield Path(hf_hub_download(name, file, **where))
            except (OSError, errors.HTTPError) as error:
                raise CrlkitError(
                    f"The download of {file} failed ({_first_line(error)}). Repeat the command to resume."
                ) from None


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
