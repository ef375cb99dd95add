import nbformat
import pytest
from nbclient import NotebookClient
from projects import REPOSITORY


def execute_notebook(name, directory):
    """Run the notebook `name` in `directory`, and return the HTML of its last output."""
    notebook = nbformat.read(REPOSITORY / "notebooks" / name, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()
    return notebook.cells[-1].outputs[-1]["data"]["text/html"]


def test_the_tour(project):
    table = execute_notebook("tour.ipynb", project.directory / "conf")
    assert (table.count("<td>you</td>"), "<th>because</th>" in table) == (10, True)


@pytest.mark.real_model
def test_the_cold_start_on_books(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL", "HuggingFaceTB/SmolLM2-135M")
    table = execute_notebook("books.ipynb", tmp_path)
    assert table.count("<td>you</td>") == 5
    similar_titles = [
        "Foundation",
        "Hyperion",
        "Solaris",
        "The Time Machine",
        "The Left Hand of Darkness",
    ]
    assert sum(title in table for title in similar_titles) >= 3
    assert not list(tmp_path.iterdir())
