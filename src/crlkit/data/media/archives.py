"""A .zip or .tar given as data is unpacked once, into the cache."""

import shutil
import tarfile
import zipfile
from itertools import islice
from pathlib import Path

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, locked, write_text
from crlkit.data.media.folders import stamp_files

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


def unpacked(archive: Path) -> Path:
    """The folder that holds the archive's content."""
    home = cache_folder("archives", digest(str(archive)))
    marker, content = home / "stamp", home / "content"
    stamp = stamp_files(archive.parent, [archive.name])
    with locked(home, wait=True):
        if not (marker.exists() and marker.read_text() == stamp):
            marker.unlink(missing_ok=True)
            shutil.rmtree(content, ignore_errors=True)
            content.mkdir()
            _extract(archive, content)
            write_text(marker, stamp)
    entries = [entry for entry in content.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else content


def _extract(archive: Path, folder: Path) -> None:
    room = shutil.disk_usage(folder).free

    def claim(size: int) -> None:
        nonlocal room
        if (room := room - size) < 0:
            raise CrlkitError(f"{archive} does not fit in {folder}. Set CRLKIT_CACHE to a larger disk.")

    def safely(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
        claim(member.size)
        return tarfile.data_filter(member, path)

    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                claim(sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(archive, "r|*") as tarred:
                tarred.extractall(folder, filter=safely)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError) as error:
        raise CrlkitError(f"Cannot unpack {archive}: {error}. Download or pack it again.") from None


def is_web_dataset(path: Path) -> bool:
    """Whether a .tar is a WebDataset shard, in which each picture lies beside a file of its labels."""
    if path.suffix.lower() != ".tar":
        return False
    try:
        with tarfile.open(path, "r|") as tarred:
            names = [member.name for member in islice((m for m in tarred if m.isfile()), 2)]
    except (tarfile.TarError, EOFError):
        return False
    return len(names) == 2 and len({(Path(n).parent, Path(n).name.partition(".")[0]) for n in names}) == 1
