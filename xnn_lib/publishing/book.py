"""Run every chapter that has changed, and render the book with Jupyter Book."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from tqdm import tqdm

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.publishing import notebooks, pages
from xnn_lib.publishing.paths import compute_library_digest, find_book_root, get_build_directory

MAX_WORKER_COUNT = 4


def build_book(arguments: Mapping[str, str], output_directory: Path | None = None) -> Path:
    """Build the book, and return its front page. Each argument goes to every notebook with it."""
    root = find_book_root()
    output_directory = (output_directory or get_build_directory()).resolve()
    chapter_values = _parse_chapter_arguments(notebooks.list_chapters(root), arguments)
    _reserve_output_directory(output_directory)
    executed_directory = output_directory / "executed"
    _run_changed_chapters(chapter_values, executed_directory, _hash_shared_inputs(root))
    executed_paths = [executed_directory / path.name for path in chapter_values]
    _assemble_sources(root, executed_paths, output_directory / "source")
    _render_html(output_directory / "source", output_directory)
    return output_directory / "html" / "index.html"


def _parse_chapter_arguments(
    paths: list[Path], arguments: Mapping[str, str]
) -> dict[Path, dict[str, Any]]:
    """Return, for each chapter, the parsed values of the `arguments` that it declares."""
    declared = {path: notebooks.parameters(path) for path in paths}
    names = set().union(*declared.values())
    if unknown := sorted(set(arguments) - names):
        hint = suggest_choice(unknown[0], names)
        raise InputError(f"No notebook has a parameter {unknown[0]!r}. {hint}")
    chapter_values = {}
    for path, parameters in declared.items():
        texts = {name: text for name, text in arguments.items() if name in parameters}
        chapter_values[path] = notebooks.parse_arguments(parameters, texts, path.stem)
    return chapter_values


def _reserve_output_directory(directory: Path) -> None:
    """Mark `directory` as a build's, unless it has other subdirectories that a build replaces."""
    marker = directory / ".xnn-book"
    if not marker.exists() and directory != get_build_directory().resolve():
        for path in (directory / name for name in ("source", "executed", "draft", "html")):
            if path.exists():
                raise InputError(f"The build would replace {path}. Move it, or build elsewhere.")
    directory.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _hash_inputs(paths: Iterable[Path], *json_values: Any) -> str:
    digest = hashlib.sha256(json.dumps(json_values, sort_keys=True).encode())
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _hash_shared_inputs(root: Path) -> str:
    """Hash what any chapter may depend on: study records, local data, the library, the device."""
    paths = list((root / "book" / "results").glob("*.jsonl"))
    if data_directory := os.environ.get("XNN_DATA_DIR"):
        paths += filter(Path.is_file, Path(data_directory).rglob("*.csv*"))
    return _hash_inputs(paths, compute_library_digest(), os.environ.get("XNN_DEVICE", ""))


def _has_digest(marker: Path, digest: str) -> bool:
    return marker.exists() and marker.read_text(encoding="utf-8") == digest


def _run_changed_chapters(
    chapter_values: dict[Path, dict[str, Any]], executed_directory: Path, shared_digest: str
) -> None:
    """Run each chapter whose inputs differ from those recorded in its marker file."""
    markers = {path: executed_directory / f".{path.stem}.done" for path in chapter_values}

    def hash_chapter(path: Path) -> str:
        values = chapter_values[path]
        named_paths = (Path(value) for value in values.values() if isinstance(value, str))
        return _hash_inputs([path, *filter(Path.is_file, named_paths)], shared_digest, values)

    def run_chapter(path: Path) -> None:
        digest = hash_chapter(path)
        markers[path].unlink(missing_ok=True)
        notebooks.execute(path, executed_directory / path.name, chapter_values[path], threads=1)
        for output in notebooks.read_outputs(executed_directory / path.name):
            if output.get("name") == "stderr":
                raise InputError(f"{path.stem} gave a warning:\n{''.join(output['text'])}")
        markers[path].write_text(digest, encoding="utf-8")

    def is_up_to_date(path: Path) -> bool:
        has_output = (executed_directory / path.name).exists()
        return has_output and _has_digest(markers[path], hash_chapter(path))

    stale_paths = [path for path in chapter_values if not is_up_to_date(path)]
    print(f"Running {len(stale_paths)} of {len(markers)} notebooks; the others have not changed.")
    if not stale_paths:
        return
    import matplotlib.font_manager  # noqa: F401  Its first import may warn, which fails a chapter.
    import papermill  # noqa: F401  It must not be imported by two threads at once.

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKER_COUNT)) as pool:
        futures = [pool.submit(run_chapter, path) for path in stale_paths]
        try:
            for future in tqdm(as_completed(futures), total=len(futures), unit="notebook"):
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _assemble_sources(root: Path, executed_paths: list[Path], staging: Path) -> None:
    """Copy all that Jupyter Book reads to the directory `staging`, so that `root` is unchanged."""
    shutil.rmtree(staging, ignore_errors=True)
    shutil.copytree(root / "book", staging / "book", ignore=shutil.ignore_patterns("results"))
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy2(root / name, staging / name)
    notebooks.write_parameters_page(root, staging)
    for name in ("notebooks", "downloads"):
        (staging / name).mkdir()
    for path in executed_paths:
        notebook = notebooks.read_notebook(path)
        page = pages.convert_to_page(notebook)
        (staging / "notebooks" / path.name).write_text(json.dumps(page), encoding="utf-8")
        download = pages.embed_images(notebook, root / "notebooks")
        pages.write_download(staging / "downloads" / path.name, download)


def _render_html(staging: Path, output_directory: Path) -> None:
    marker = output_directory / "html" / ".done"
    digest = _hash_inputs(filter(Path.is_file, staging.rglob("*")))
    if _has_digest(marker, digest):
        return
    print("Rendering the book.")
    # Always a clean build: Sphinx would not repeat a warning about a page that it has cached.
    temporary = output_directory / "draft"
    shutil.rmtree(temporary, ignore_errors=True)
    script = f"{notebooks.FAST_GC_CODE}; from jupyter_book.cli.main import main; main()"
    command = [sys.executable, "-X", "utf8", "-c", script]
    command += ["build", str(staging), "--path-output", str(temporary), "-W", "--keep-going", "-q"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        message = process.stderr.split("Traceback")[0] or process.stderr
        raise InputError(f"Jupyter Book failed:\n{message}")
    for download in (staging / "downloads").iterdir():
        shutil.copy(download, temporary / "_build" / "html" / "_sources" / "notebooks")
    shutil.rmtree(output_directory / "html", ignore_errors=True)
    shutil.move(temporary / "_build" / "html", output_directory / "html")
    shutil.rmtree(temporary)
    marker.write_text(digest, encoding="utf-8")
