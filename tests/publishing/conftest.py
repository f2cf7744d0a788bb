import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

PARAMETER_CELL = 'name = "a=b"  # é\nsizes = [1, 2]\nrate: float = 0.5\nflag = True\nwords = []'


@pytest.fixture(scope="session")
def write_notebook():
    """A function that writes a notebook with a parameter cell, then a cell for each source."""

    def write_cells(path, *sources):
        parameter_cell = new_code_cell(PARAMETER_CELL, metadata={"tags": ["parameters"]})
        cells = [parameter_cell, *map(new_code_cell, sources)]
        metadata = {"language_info": {"name": "python"}}
        nbformat.write(new_notebook(cells=cells, metadata=metadata), path)
        return path

    return write_cells
