"""The files of a Hugging Face data set, fetched through the hub's own client."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest, read_json, write_json
from crlkit.core.progress import say
from crlkit.data.splits import SPLIT_NAMES

ADDRESS = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([\w.%/-]+?)|/([\w.-]+))?/?")
SHARD = re.compile(r"(?:.*/)?(.+)-\d{5}-of-(\d{5})(?:-\w+)?\.parquet")
CARD = "README.md"
TIMEOUT_SECONDS = 10
LOGIN = "for a gated or private one, accept its terms on its page and run `hf auth login`"


def by_split(files: list[str]) -> dict[str, list[str]]:
    """Parquet files by split, which is in a shard's name or else is its folder."""
    splits: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".parquet"):
            name = match[1] if (match := SHARD.fullmatch(file)) else Path(file).parent.name
            splits.setdefault(name.lower(), []).append(file)
    return splits


def split_of(file: str) -> str | None:
    """The split that a word in a file's path names, as in `train/0.tar` or `cats-val-0.tar`."""
    words = re.findall("[a-z]+", file.lower())
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), None)


@dataclass(frozen=True)
class HubData:
    """`hf://OWNER/NAME[@REVISION][/PART]`. A part is a configuration, a split, a folder or a file."""

    address: str
    subset: str | None = None

    @cached_property
    def _match(self) -> re.Match[str]:
        if not (match := ADDRESS.fullmatch(self.address)):
            raise CrlkitError(f"{self.address} is not a hub address. Write it as hf://OWNER/NAME/SPLIT.")
        return match

    @property
    def name(self) -> str:
        return self._match[1]

    @cached_property
    def _repository(self) -> dict[str, Any]:
        """The commit, the part that was named, and each file's size and hash."""
        revision, part = self._match[2], self._match[3]
        readings = [(revision, part)]
        if revision and "/" in revision:  # Only the hub knows whether the last word belongs to the revision.
            readings.insert(0, (revision.rpartition("/")[0], revision.rpartition("/")[2]))
        for revision, part in readings:
            if listing := self._listing(revision and unquote(revision), len(readings) > 1 and bool(part)):
                return listing | {"part": part}
        raise CrlkitError(
            f"The hub has no data set {self.name} at {revision or 'main'} that you may read. "
            f"Check the name; {LOGIN}."
        )

    def _listing(self, revision: str | None, is_guess: bool) -> dict[str, Any] | None:
        """Without a connection, as it was last seen."""
        from huggingface_hub import HfApi, errors

        remembered = cache_folder("hub", f"{digest(self.name, revision)}.json")
        try:
            found = HfApi().dataset_info(
                self.name, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS
            )
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
            return None
        except (OSError, errors.HTTPError) as error:
            if remembered.exists():
                say(f"Cannot reach the hub, so {self.name} is taken as it was last seen.")
                return read_json(remembered)
            if is_guess:
                return None
            raise CrlkitError(
                f"Cannot reach the hub for {self.name} ({_first_line(error)}). Check the connection, or give "
                "a folder of downloaded shards."
            ) from None
        files = {
            f.rfilename: [f.size or 0, f.lfs.sha256 if f.lfs else f.blob_id] for f in found.siblings or ()
        }
        configurations = (found.card_data.to_dict() if found.card_data else {}).get("configs") or []
        write_json(remembered, content := {"commit": found.sha, "files": files, "configs": configurations})
        return content

    @cached_property
    def files(self) -> dict[str, list[Any]]:
        """The size and hash of each file of the chosen part."""
        every = self._repository["files"]
        files = [file for file in every if file != CARD and not Path(file).name.startswith(".")]
        asked = [name for name in (self._repository["part"], self.subset) if name]
        configurations = {c.get("config_name", "default"): c for c in self._repository.get("configs", ())}
        if configurations:
            is_alone = len(configurations) == 1
            defaults = [
                n for n, c in configurations.items() if is_alone or c.get("default") or n == "default"
            ]
            name = next((name for name in (*asked, *defaults) if name in configurations), None)
            if name is None:
                raise self._unchosen("configuration", asked, list(configurations))
            asked = [other for other in asked if other != name]
            files = _configured(files, configurations[name])
        splits = by_split(files) if any(map(SHARD.fullmatch, files)) or asked else {}
        if asked:
            part = asked[0]
            named = [
                f
                for f in files
                if part in (f, f.partition("/")[0]) or split_of(f) == SPLIT_NAMES.get(part, "")
            ]
            files = splits.get(part.lower()) or named
        if not files or (not asked and len(splits) > 1 and not splits.keys() & SPLIT_NAMES.keys()):
            raise self._unchosen("split", asked, list(splits or {file.partition("/")[0] for file in every}))
        return {file: every[file] for file in files}

    def _unchosen(self, kind: str, asked: list[str], names: list[str]) -> CrlkitError:
        if asked or not names:
            return unknown_name(f"{kind} of {self.name}", next(iter(asked), ""), names)
        return CrlkitError(
            f"Name one {kind}, as in hf://{self.name}/{min(names)}. It has: {', '.join(names)}."
        )

    def folder(self) -> Path:
        """Fetch the files, and give the folder that they are relative to."""
        last, path = list(self.files)[-1], list(self.fetch())[-1]
        return path.parents[last.count("/")]

    def fetch(self) -> Iterator[Path]:
        """Each file in turn, from the hub's cache. A repeated call downloads only what is missing."""
        from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

        where: dict[str, Any] = {"repo_type": "dataset", "revision": self._repository["commit"]}
        cached = {file: try_to_load_from_cache(self.name, file, **where) for file in self.files}
        if missing := [file for file, path in cached.items() if not isinstance(path, str)]:
            size, home = sum(self.files[file][0] for file in missing), Path(constants.HF_HUB_CACHE)
            amount = f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"
            home.mkdir(parents=True, exist_ok=True)
            if size > shutil.disk_usage(home).free:
                raise CrlkitError(
                    f"The download of {amount} does not fit in {home}. Set HF_HOME to a larger disk."
                )
            noun = "shards" if all(file.endswith((".parquet", ".tar")) for file in missing) else "files"
            say(f"Downloading {amount} ({len(missing)} of {len(self.files)} {noun}) into {home}")
        for file, path in cached.items():
            try:
                yield Path(path if isinstance(path, str) else hf_hub_download(self.name, file, **where))
            except errors.RepositoryNotFoundError:  # A gated data set shows its files to anyone.
                raise CrlkitError(f"You may not download {self.name}: {LOGIN}.") from None
            # Xet, the hub's newer storage, raises RuntimeError.
            except (OSError, RuntimeError, errors.HTTPError, errors.XetDownloadError) as error:
                raise CrlkitError(
                    f"The download of {file} failed ({_first_line(error)}). Repeat the command to resume."
                ) from None


def _configured(files: list[str], configuration: dict[str, Any]) -> list[str]:
    """The files that a configuration in the data set's card names."""

    def patterns(entry: Any) -> list[str]:
        if isinstance(entry, str):
            return [entry.replace("**/", "*")]
        return patterns(entry["path"]) if isinstance(entry, dict) else [p for e in entry for p in patterns(e)]

    folder = f"{configuration['data_dir'].strip('/')}/" if configuration.get("data_dir") else ""
    wanted = patterns(configuration.get("data_files", "*"))
    return [file for file in files if any(fnmatch(file, folder + pattern) for pattern in wanted)]


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
