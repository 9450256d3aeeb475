from pathlib import Path

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")


def test_the_tutorial_runs_and_shows_its_results(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "docs/tutorial.ipynb", as_version=4)
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    parameters.source = "ROWS, STEPS = 120, 5"
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    pages = "".join(output.get("text/html", "") for output in shown)
    assert "Edits of dose" in pages and "The mean of size when dose is set" in pages
    assert any("image/png" in output for output in shown)
