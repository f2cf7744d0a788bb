"""Run one notebook with papermill, with checked parameters and this interpreter's kernel."""

import ast
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.publishing.paths import find_book_root

Notebook = dict[str, Any]
Cell = dict[str, Any]
METRICS_MIME_TYPE = "application/vnd.xnn.kept+json"
# With Python's default threshold, garbage collection takes a sixth of the time of large imports.
FAST_GC_CODE = "import gc; gc.set_threshold(50_000)"
# Run in each kernel before its first cell, so that it also covers a notebook with no set-up cell.
_STARTUP_CODE = (
    f"{FAST_GC_CODE}; import xnn_lib.publishing.input_notes as _n; _n.install_warning_handler()"
)
_BOOLEAN_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number", list: "a list"}


class Parameter(NamedTuple):
    default: Any
    about: str  # the comment on its line


def find_notebook(name: str) -> Path:
    """Find a notebook.

    Args:
        name (str): The path of a notebook, or a chapter's name, such as "tabnet".

    Returns:
        Path: The notebook's absolute path.

    Raises:
        InputError: If there is no such file or chapter.
    """
    path = Path(name)
    if path.suffix == ".ipynb" and path.is_file():
        return path.resolve()
    chapters = {chapter.stem: chapter for chapter in list_chapters(find_book_root())}
    if path.stem not in chapters:
        raise InputError(f"There is no notebook {name!r}. {suggest_choice(path.stem, chapters)}")
    return chapters[path.stem]


def list_chapters(root: Path) -> list[Path]:
    return sorted((root / "notebooks").glob("*.ipynb"))


def read_notebook(path: Path) -> Notebook:
    return json.loads(path.read_text(encoding="utf-8"))


def read_cells(path: Path) -> list[Cell]:
    return read_notebook(path)["cells"]


def read_outputs(path: Path) -> list[dict[str, Any]]:
    return [output for cell in read_cells(path) for output in cell.get("outputs", [])]


def read_tagged_sources(path: Path, tag: str) -> list[str]:
    return ["".join(cell["source"]) for cell in read_cells(path) if tag in get_tags(cell)]


def get_tags(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def kept(path: Path) -> dict[str, float]:
    """Read the metrics that a notebook passed to `chapters.keep`.

    Args:
        path (Path): An executed notebook.

    Returns:
        dict[str, float]: The last value of each metric.
    """
    metrics: dict[str, float] = {}
    for output in read_outputs(path):
        metrics |= output.get("data", {}).get(METRICS_MIME_TYPE, {})
    return metrics


def parameters(path: Path) -> dict[str, Parameter]:
    """Read the parameters that a notebook declares in its cell tagged "parameters".

    Args:
        path (Path): A notebook.

    Returns:
        dict[str, Parameter]: For each name, a named tuple of its `default` and its comment,
        `about`. It is empty if there is no such cell.
    """
    sources = read_tagged_sources(path, "parameters")
    return parse_parameter_cell(sources[0]) if sources else {}


def parse_parameter_cell(source: str) -> dict[str, Parameter]:
    """Parse the assignments in `source`. papermill's own parser misreads some defaults."""
    declared = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            last_line = source.splitlines()[(node.end_lineno or 1) - 1].encode("utf-8")
            comment = last_line[node.end_col_offset :].decode().strip("# ")  # a byte offset
            declared[name] = Parameter(ast.literal_eval(node.value), comment)
    return declared


def write_parameters_page(source_root: Path, destination_root: Path) -> None:
    """Write the manual's page that lists the parameters of the chapters in `source_root`."""
    text = "# Notebook parameters\n\n"
    text += "Set one with `xnn run NOTEBOOK -p NAME VALUE`. This page is made from the notebooks.\n"
    for path in list_chapters(source_root):
        text += f"\n## {path.stem}\n\n| Name | Default | Meaning |\n| --- | --- | --- |\n"
        for name, (default, comment) in parameters(path).items():
            text += f"| `{name}` | `{default!r}` | {comment} |\n"
    (destination_root / "book" / "manual" / "parameters.md").write_text(text, encoding="utf-8")


def parse_notebook_arguments(path: Path, arguments: Mapping[str, str]) -> dict[str, Any]:
    """Parse command-line `arguments` for the notebook at `path`."""
    return parse_arguments(parameters(path), arguments, path.stem)


def parse_arguments(
    declared: dict[str, Parameter], arguments: Mapping[str, str], notebook_name: str
) -> dict[str, Any]:
    """Convert each argument to the type of the `declared` parameter's default."""
    values = {}
    for name, text in arguments.items():
        if name not in declared:
            hint = suggest_choice(name, declared)
            raise InputError(f"{notebook_name} has no parameter {name!r}. {hint}")
        default = declared[name].default
        try:
            values[name] = _parse_value(text, default)
        except (KeyError, SyntaxError, TypeError, ValueError):
            requirement = _TYPE_DESCRIPTIONS.get(type(default), "one or more numbers")
            raise InputError(
                f"Parameter {name!r} must be {requirement} (default: {default!r}); got {text!r}."
            ) from None
    return values


def _parse_value(text: str, default: Any) -> Any:
    if default is None:  # one or more numbers
        return ast.literal_eval(text)
    if isinstance(default, bool):
        return _BOOLEAN_VALUES[text.lower()]
    if isinstance(default, list):
        items = [item.strip(" '\"") for item in text.strip("[] ").split(",") if item.strip()]
        return [_parse_value(item, default[0] if default else "") for item in items]
    return type(default)(text) if isinstance(default, int | float) else text


def execute(
    source: Path,
    output: Path,
    values: Mapping[str, Any],
    threads: int | None = None,
    progress: bool = False,
) -> None:
    """Run a notebook in the working directory, and save the result.

    Args:
        source (Path): The notebook to run.
        output (Path): The executed notebook. After a failure, it has the outputs up to that cell.
        values (Mapping[str, Any]): Parameter values, which replace the notebook's defaults.
        threads (int or None): A limit on the kernel's OpenMP and BLAS threads.
        progress (bool): Whether to show a progress bar.

    Raises:
        InputError: If a cell raises an exception, or the kernel is killed.
    """
    import papermill
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient.exceptions import DeadKernelError

    class CurrentPythonKernelManager(AsyncKernelManager):
        """With no kernel directories, "python3" means the interpreter that is running."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
            spec: Any = self.kernel_spec
            spec.env["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
            if threads:  # oversubscription slows torch fiftyfold; MKL's variable overrides OMP's
                for library in ("OMP", "MKL", "OPENBLAS"):
                    spec.env[f"{library}_NUM_THREADS"] = str(threads)

    logging.getLogger("papermill").setLevel(logging.ERROR)
    output.parent.mkdir(parents=True, exist_ok=True)
    # papermill would substitute any {name} in a path.
    paths = [str(path).replace("{", "{{").replace("}", "}}") for path in (source, output)]
    try:
        papermill.execute_notebook(
            *paths, dict(values), kernel_name="python3", progress_bar=progress,
            kernel_manager_class=CurrentPythonKernelManager, request_save_on_cell_execute=False,
            extra_arguments=["--log-level=CRITICAL", f"--IPKernelApp.exec_lines={_STARTUP_CODE}"],
        )  # fmt: skip
    except DeadKernelError:  # which papermill does not wrap
        raise InputError(
            f"Python was killed while it ran {source.stem}, perhaps for lack of memory."
        ) from None
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(error.evalue) from None
        raise InputError(
            f"{source.stem} failed in cell {error.exec_count} with {error.ename}: {error.evalue}"
        ) from None
