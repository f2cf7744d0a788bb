"""Installation in other environments: fresh, with the oldest dependencies, and read-only."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS_DIRECTORY = "Scripts" if os.name == "nt" else "bin"


def run_command(*arguments, cwd=ROOT, env=None):
    result = subprocess.run(
        arguments, cwd=cwd, env=env, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-5000:]
    return result.stdout


@pytest.mark.slow
def test_fresh_install_runs_every_command(tmp_path, make_customers):
    """Install from a directory of wheels, as for an offline workshop, and then from a git URL."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("XNN_DATA_DIR", "PYTHONPATH")
    }

    def run_script(name, *arguments, cwd=tmp_path):
        script = tmp_path / "env" / SCRIPTS_DIRECTORY / name
        return run_command(script, *arguments, cwd=cwd, env=environment)

    venv.create(tmp_path / "env", with_pip=True)
    run_script("pip", "wheel", "-c", ROOT / "constraints.txt", "--wheel-dir", "wheels", ROOT)
    run_script("pip", "install", "--no-compile", "--no-index", "--find-links", "wheels", "xnn-lib")
    X, y, _ = make_customers(500)
    X.assign(status=y).to_excel(tmp_path / "data.xlsx", index=False, engine="xlsxwriter")
    run_script("xnn", "report", "data.xlsx", "--target", "status", "--out", "out")
    output = run_script("xnn", "predict", "out/model.xnn", "data.xlsx", "--out", "scored.xlsx")
    assert "500 rows" in output

    run_script("pip", "uninstall", "--yes", "xnn-lib")
    run_script("pip", "install", "-c", ROOT / "constraints.txt", f"git+{ROOT.as_uri()}")
    assert "Ready" in run_script("xnn", "lab", "--check")
    run_script("xnn", "init", "workshop")
    run_script("xnn", "book", "-p", "max_rows", "1000", cwd=tmp_path / "workshop")
    assert (tmp_path / "workshop" / "_build" / "html" / "notebooks" / "scorecard.html").exists()


@pytest.mark.slow
def test_oldest_dependencies_pass_the_core_tests(tmp_path):
    """On Linux this downloads the oldest PyTorch with its CUDA libraries, about 3 GB, once."""
    python = tmp_path / "env" / SCRIPTS_DIRECTORY / "python"
    venv.create(tmp_path / "env")
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", python]
    run_command(*install, "--resolution", "lowest-direct", "-r", "pyproject.toml")
    run_command(*install, "pytest", "pytest-xdist", "polars")
    run_command(*install, "--no-deps", ".")
    test_paths = [
        "tests/estimator/test_table_model.py",
        "tests/estimator/test_model_file.py",
        "tests/estimator/test_migration.py",
        "tests/files",
        "tests/tables",
        "tests/report",
    ]
    run_command(
        python, "-m", "pytest", "-q", "-n", "2", "-m", "not slow and not browser", *test_paths
    )
    chapter_arguments = ["rules_model", "-p", "max_rows", "2000", "--out", tmp_path / "run.ipynb"]
    run_command(python, "-m", "xnn_lib", "run", *chapter_arguments)
    shutil.rmtree(tmp_path / "env")


def test_read_only_install_fits_without_home_directory(tmp_path):
    """A file occupies the path of each cache directory, which blocks even the superuser."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "xnn_lib", tmp_path / "xnn_lib", ignore=ignored)
    for source in list(tmp_path.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    variables = ["HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    script = """if True:
        import xnn_lib
        X, y = [[i] for i in range(99)], [i > 40 for i in range(99)]
        xnn_lib.XNNRulesClassifier(max_rules=1).fit(X, y).save("model.xnn")
        print(xnn_lib.load("model.xnn").predict([[0], [90]]).tolist(), xnn_lib.__file__)
    """
    environment = os.environ | dict.fromkeys(variables, str(tmp_path / "home" / "none"))
    output = run_command(sys.executable, "-c", script, cwd=tmp_path, env=environment)
    assert output.strip() == f"[False, True] {tmp_path / 'xnn_lib' / '__init__.py'}"
