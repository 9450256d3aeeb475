import itertools
import textwrap

import pytest

import crlkit

NAMES = itertools.count()


@pytest.fixture
def tiny():
    """A grid whose runs take a fraction of a second."""
    return {
        "data": {"synthetic": {"samples": 300, "set": {"variables": 3}}},
        "methods": ["supervised"],
        "settings": {"steps": 8, "width": 16},
        "scores": ["mcc"],
        "references": [],
    }


@pytest.fixture
def bench(tmp_path):
    def run(grid, out="out", **options):
        return crlkit.run_bench(
            grid, tmp_path / out, **({} if "ray" in options else {"workers": 0}) | options
        )

    return run


@pytest.fixture
def module(tmp_path):
    """Write a user's module, under a name that no other test has imported."""

    def write(source):
        path = tmp_path / f"user_code_{next(NAMES)}.py"
        path.write_text(textwrap.dedent(source))
        return path

    return write


@pytest.fixture
def fragile(module):
    """A method whose process is killed in mid-run: once if it can leave a `marker`, or else always."""
    path = module("""
        import os
        import signal
        from pathlib import Path

        from crlkit.methods.supervised import Supervised, SupervisedSettings

        class FragileSettings(SupervisedSettings):
            marker: str = ""

        class Fragile(Supervised):
            Settings = FragileSettings

            def loss(self, batch, progress):
                marker = Path(self.settings.marker)
                if self.training and progress > 0.5 and not marker.is_file():
                    if self.settings.marker:
                        marker.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().loss(batch, progress)
    """)
    crlkit.load_plugin(str(path))
    return f"{path.stem}:Fragile"
