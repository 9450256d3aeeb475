"""Find methods, scenes and readers by name. A new one is one new file, or a user's own class."""

import filecmp
import importlib
import importlib.util
import inspect
import pkgutil
import sys
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import digest

T = TypeVar("T")

_permitted_modules: set[str] = set()


def load_plugin(module: str) -> ModuleType:
    """Import a module that the user named. Stored files may then refer to its classes."""
    folder, name = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    if not name or name.startswith("."):
        raise CrlkitError(f"{module!r} is not a module. Write module:name, or path/to/file.py:name.")
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    importlib.invalidate_caches()
    try:
        loaded = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise CrlkitError(f"Cannot import {module!r}: {error}. Run from its folder, or install it.") from None
    file, found = folder / f"{name}.py", Path(getattr(loaded, "__file__", None) or "")
    if file.is_file() and not (found.is_file() and filecmp.cmp(file, found)):
        raise CrlkitError(f"Python already has another module called {name!r}. Rename {file}.")
    _permitted_modules.add(name)
    return loaded


def loaded_plugins() -> list[str]:
    """The user's modules, in the form that lets a worker process load them too."""
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in sorted(_permitted_modules)}
    return [
        file if file and "." not in name and Path(file).stem == name else name
        for name, file in files.items()
        if name != "__main__" and name in sys.modules and (not file or Path(file).exists())
    ]


def load_object(reference: str, *, stored: bool = False) -> Any:
    """Resolve `module:name`. A reference that was `stored` in a file never imports code by itself."""
    module, _, name = reference.rpartition(":")
    if stored and module not in _permitted_modules:
        raise CrlkitError(
            f"This file refers to the code {reference!r}, which is only run when you name it. If you trust "
            f"it, add --plugin {module} (in Python: crlkit.load_plugin({module!r}))."
        )
    found: Any = sys.modules[module] if stored else load_plugin(module)
    for part in name.split("."):
        if not hasattr(found, part):
            raise unknown_name(f"name in {module}", part, (key for key in vars(found) if key[0] != "_"))
        found = getattr(found, part)
    return found


def source_hash(cls: type) -> str:
    """Changes when the file that defines a class, or one of its own crlkit or user bases, is edited."""
    sources = []
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("crlkit", cls.__module__.partition(".")[0]) or base.__module__ in _permitted_modules:
            try:
                sources.append(Path(inspect.getfile(base)).read_bytes())
            except (OSError, TypeError):
                # A class typed at a prompt has no file, so its compiled functions stand in.
                code = [item.__code__ for item in vars(base).values() if inspect.isfunction(item)]
                sources.append(repr([(c.co_code, c.co_names, c.co_consts) for c in code]).encode())
    return digest(sources)


@dataclass(frozen=True)
class Registry(Generic[T]):
    """The subclasses of `base` in a package. The class named `my-name` lives in `my_name.py`."""

    kind: str
    package: str
    base: type[T]

    def all(self) -> dict[str, type[T]]:
        modules = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        stems = [module.name for module in modules if not module.ispkg]
        built_in = (self._built_in(stem.replace("_", "-")) or self._built_in(stem) for stem in stems)
        found = {vars(cls)["name"]: cls for cls in built_in if cls}
        return {point.name: point.load() for point in entry_points(group=self.package)} | found

    def get(self, name: str | type[T], *, stored: bool = False) -> type[T]:
        """A class by its name, its entry point or `module:name`, or the class itself."""
        cls: Any = name
        if isinstance(name, str):
            cls = load_object(name, stored=stored) if ":" in name else self.find(name)
            if cls is None:
                raise unknown_name(self.kind, name, self.all())
        if not (isinstance(cls, type) and issubclass(cls, self.base)):
            raise CrlkitError(f"{name!r} is not a {self.kind}: subclass crlkit.{self.base.__name__}.")
        if not cls.__module__.startswith("crlkit."):
            _permitted_modules.add(cls.__module__)
        return cls

    def find(self, name: str) -> type[T] | None:
        """The built-in or installed class with this name, if there is one."""
        if cls := self._built_in(name):
            return cls
        return next((point.load() for point in entry_points(group=self.package, name=name)), None)

    def reference(self, cls: type[T]) -> str:
        """How a stored file names the class."""
        name: str = vars(cls).get("name", "")
        return name if self.find(name) is cls else f"{cls.__module__}:{cls.__qualname__}"

    def _built_in(self, name: str) -> type[T] | None:
        stem = name.replace("-", "_")
        if not stem.isidentifier() or not importlib.util.find_spec(f"{self.package}.{stem}"):
            return None
        members = vars(importlib.import_module(f"{self.package}.{stem}")).values()
        named = (item for item in members if isinstance(item, type) and vars(item).get("name") == name)
        return next((item for item in named if self.base in item.__mro__), None)
