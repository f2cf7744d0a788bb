"""Convert an executed notebook to its two published forms: a page of the book, and a download.

The chapters are written in plain Markdown, so that they render in Jupyter. Only a page gets MyST
markup.
"""

import base64
import json
import mimetypes
import re
from pathlib import Path

from nbformat.v4 import new_code_cell

from xnn_lib.publishing.input_notes import NOTE_CSS_CLASS
from xnn_lib.publishing.notebooks import Cell, Notebook, get_tags

COLLAPSED_CELL_LABELS = {
    "parameters": "parameters",
    "injected-parameters": "changed parameters",
    "setup": "imports",
}
# An image on its own line, followed by a caption in italics.
_IMAGE_PATTERN = re.compile(r"(?m)^!\[(?P<alt>.*)\]\((?P<path>\S+)\)\n\n\*(?P<caption>.*)\*$")
_FIGURE_TEMPLATE = "```{figure} \\g<path>\n:alt: \\g<alt>\n\n\\g<caption>\n```"
# Sphinx's search ranks a heading only if the query is at least half of it, so a heading that names
# a paper's table or figure gets an index entry.
_PAPER_HEADING_PATTERN = re.compile(r"(?m)^## ((?:XNNTab|InterpreTabNet) \w+ \d+)\b")
_INDEX_TEMPLATE = "```{index} ! \\g<1>\n```\n\n\\g<0>"


def convert_to_page(notebook: Notebook) -> Notebook:
    """Move the title to the top, collapse parameters and imports, and number the images."""
    cells = []
    for cell in notebook["cells"]:
        tags = get_tags(cell)
        if cell["cell_type"] == "markdown":
            source = _IMAGE_PATTERN.sub(_FIGURE_TEMPLATE, "".join(cell["source"]))
            cell = cell | {"source": _PAPER_HEADING_PATTERN.sub(_INDEX_TEMPLATE, source)}
        elif label := next(filter(None, map(COLLAPSED_CELL_LABELS.get, tags)), None):
            prompts = {
                f"code_prompt_{verb}": f"{verb.title()} the {label}" for verb in ("show", "hide")
            }
            metadata = cell["metadata"] | {"tags": [*tags, "hide-input"], "mystnb": prompts}
            cell = cell | {"metadata": metadata}
        cells += _split_notes_from_figure(cell)
    title_index = next((i for i, cell in enumerate(cells) if cell["cell_type"] == "markdown"), 0)
    cells.insert(0, cells.pop(title_index))
    return notebook | {"cells": cells}


def _split_notes_from_figure(cell: Cell) -> list[Cell]:
    """Move a figure cell's notes to a cell before it, since each output would become a figure."""
    outputs = cell.get("outputs", [])
    notes = [
        output
        for output in outputs
        if NOTE_CSS_CLASS in "".join(output.get("data", {}).get("text/html", ""))
    ]
    if not notes or "figure" not in cell["metadata"].get("mystnb", {}):
        return [cell]
    # Jupyter Book skips a cell with no source.
    note_cell = new_code_cell("pass", outputs=notes, metadata={"tags": ["remove-input"]})
    return [note_cell, cell | {"outputs": [output for output in outputs if output not in notes]}]


def embed_images(notebook: Notebook, directory: Path) -> Notebook:
    """Replace image paths, which are relative to `directory`, with data URLs."""

    def embed_image(match: re.Match) -> str:
        path = directory / match["path"]
        data = base64.b64encode(path.read_bytes()).decode()
        data_url = f"data:{mimetypes.guess_type(path)[0]};base64,{data}"
        return match[0].replace(match["path"], data_url)

    cells = [
        cell | {"source": _IMAGE_PATTERN.sub(embed_image, "".join(cell["source"]))}
        if cell["cell_type"] == "markdown"
        else cell
        for cell in notebook["cells"]
    ]
    return notebook | {"cells": cells}


def write_download(path: Path, notebook: Notebook) -> None:
    """Write the notebook, and a script copy for `book.js`: a file:// page can load only scripts."""
    text = json.dumps(notebook, indent=1)
    path.write_text(text, encoding="utf-8")
    script = f"saveNotebook({json.dumps(path.name)}, {json.dumps(text)});\n"
    path.with_name(f"{path.name}.js").write_text(script, encoding="utf-8")
