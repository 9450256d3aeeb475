"""The built-in suites: grid files that ship with the package."""

from pathlib import Path

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.settings import read_toml


def available_suites() -> list[dict[str, str]]:
    return [{"name": name, "summary": read_toml(file)["summary"]} for name, file in _files().items()]


def find_grid(name: str | Path) -> Path:
    """A grid file by its path, or a suite's by its name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    if str(name) in _files():
        return _files()[str(name)]
    raise CrlkitError(f"There is no grid file {str(name)!r}. {unknown_name('suite', name, _files())}")


def _files() -> dict[str, Path]:
    return dict(sorted((file.stem, file) for file in Path(__file__).parent.glob("*.toml")))
