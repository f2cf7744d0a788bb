"""Set up a workshop: copy the book, generate the exercise notebooks, and launch JupyterLab."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from xnn_lib.errors import InputError
from xnn_lib.publishing import notebooks
from xnn_lib.publishing.notebooks import Notebook
from xnn_lib.publishing.paths import PACKAGE_DIRECTORY, find_book_root, get_shipped_book_root

BOOK_ENTRIES = ("notebooks", "book", "_config.yml", "_toc.yml")


def copy_book(destination: Path) -> None:
    """Copy the shipped book, and add an exercise notebook for each chapter that has solutions."""
    root = get_shipped_book_root()
    for name in (*BOOK_ENTRIES, "exercises"):
        if (destination / name).exists():
            raise InputError(f"{destination / name} exists. Choose a new directory.")
    (destination / "exercises").mkdir(parents=True)
    for name in BOOK_ENTRIES:
        if (root / name).is_dir():
            shutil.copytree(root / name, destination / name, ignore=shutil.ignore_patterns(".*"))
        else:
            shutil.copyfile(root / name, destination / name)
    notebooks.write_parameters_page(root, destination)
    for path in notebooks.list_chapters(root):
        if notebooks.read_tagged_sources(path, "solution"):
            text = json.dumps(remove_solutions(notebooks.read_notebook(path), path.stem), indent=1)
            (destination / "exercises" / path.name).write_text(text, encoding="utf-8")


def remove_solutions(notebook: Notebook, chapter: str) -> Notebook:
    """Replace each solution with a placeholder, and each check with a call that hides its code."""
    cells = []
    exercise_number = 0
    for cell in notebook["cells"]:
        if "solution" in notebooks.get_tags(cell):
            exercise_number += 1
            cell = cell | {"source": f"answer_{exercise_number} = None  # your turn"}
        elif "check" in notebooks.get_tags(cell):
            call = f'check_exercise("{chapter}", {exercise_number}, globals())'
            cell = cell | {"source": f"from xnn_lib.chapters import check_exercise\n\n{call}"}
        cells.append(cell)
    return notebook | {"cells": cells}


def launch_jupyterlab() -> None:
    root = find_book_root()
    if root.is_relative_to(PACKAGE_DIRECTORY):
        raise InputError("There is no book here. Run xnn init DIR, and then xnn lab in DIR.")
    start_directory = "exercises" if (root / "exercises").is_dir() else "notebooks"
    options = [
        f"--ServerApp.root_dir={root}",
        f"--LabApp.default_url=/lab/tree/{start_directory}",
        # JupyterLab would otherwise make network requests for news and updates.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    if subprocess.run([sys.executable, "-m", "jupyterlab", *options]).returncode:
        raise InputError("JupyterLab stopped with an error; its own message is above.")


def check_installation() -> str:
    """Run the welcome page, which needs a kernel, the data, torch and the compiled rule search."""
    start_time = time.perf_counter()
    source = get_shipped_book_root() / "notebooks" / "welcome.ipynb"
    with tempfile.TemporaryDirectory() as directory:
        notebooks.execute(source, Path(directory, source.name), {"max_rows": 3000})
    seconds = time.perf_counter() - start_time
    return f"Ready: a notebook trained a model and drew it in {seconds:.0f} seconds."
