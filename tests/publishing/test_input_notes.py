from xnn_lib.publishing import notebooks

SOURCE = """
import warnings
from xnn_lib.errors import InputWarning
for _ in range(2):
    warnings.warn("dropped <id>", InputWarning)
"""


def test_input_warning_becomes_one_note_per_cell(write_notebook, tmp_path):
    output_path = tmp_path / "output.ipynb"
    notebooks.execute(write_notebook(tmp_path / "source.ipynb", SOURCE, SOURCE), output_path, {})
    notes = ["".join(output["data"]["text/html"]) for output in notebooks.read_outputs(output_path)]
    assert notes == ['<p class="xnn-note"><strong>Note.</strong> dropped &lt;id&gt;</p>'] * 2
