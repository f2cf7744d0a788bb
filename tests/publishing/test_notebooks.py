"""Running one notebook, from Python and with `xnn run`."""

import json
import os
from types import SimpleNamespace

import pytest

from xnn_lib.cli import main
from xnn_lib.publishing import notebooks

CODE_LIKE_TEXT = '007"); raise SystemExit #\\\n{é}'
PRINTING_CELL = """
import os
print(ascii([name, sizes, rate, flag, words]))
print(os.environ["XNN_DEVICE"])
"""


def read_printed_lines(path):
    return [line.strip() for output in notebooks.read_outputs(path) for line in output["text"]]


@pytest.fixture(scope="module")
def completed_run(write_notebook, tmp_path_factory):
    """One `xnn run`, in an environment that names another kernel and another device."""
    directory = tmp_path_factory.mktemp("run")
    kernel_directory = directory / "kernels" / "python3"
    kernel_directory.mkdir(parents=True)
    kernel_spec = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (kernel_directory / "kernel.json").write_text(json.dumps(kernel_spec), encoding="utf-8")
    source_path = write_notebook(directory / "source.ipynb", PRINTING_CELL)
    output_path = directory / "output.ipynb"
    command = ["run", str(source_path), "--device", "cpu", "--out", str(output_path)]
    command += ["-p", "name", CODE_LIKE_TEXT, "-p", "sizes", "[64, 32]", "-p", "rate", "1"]
    command += ["-p", "flag", "false", "-p", "words", "a,b"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(directory))
        patch.setenv("XNN_DEVICE", "cuda")
        exit_code = main(command)
        device_after = os.environ["XNN_DEVICE"]
    return SimpleNamespace(exit_code=exit_code, output_path=output_path, device_after=device_after)


def test_run_ignores_installed_kernel_spec(completed_run):
    assert completed_run.exit_code == 0


def test_run_converts_arguments_to_default_types(completed_run):
    expected = ascii([CODE_LIKE_TEXT, [64, 32], 1.0, False, ["a", "b"]])
    assert read_printed_lines(completed_run.output_path)[0] == expected


def test_run_passes_device_to_kernel(completed_run):
    assert read_printed_lines(completed_run.output_path)[1] == "cpu"


def test_run_restores_device_variable(completed_run):
    assert completed_run.device_after == "cuda"


@pytest.mark.parametrize(
    "command, message",
    [
        (["run", "xnntab_stages", "-p", "alpah", "1"], "Did you mean 'alpha'"),
        (["run", "xnntab_stages", "-p", "widths", "wide"], "Parameter 'widths' must be"),
        (["run", "xnntab_explanations", "-p", "widths", "{[1]}"], "Parameter 'widths' must be"),
        (["run", "xnntab_stage"], "Did you mean 'xnntab_stages'"),
        (["book", "-p", "sede", "1"], "Did you mean 'seed'"),
        (["book", "--device", "gpu"], "'gpu'"),
        (["reproduce", "rules", "--device", "cpu", "--scheduler", "x"], "XNN_DEVICE"),
        (["reproduce", "rulse"], "Did you mean 'rules'"),
    ],
)
def test_command_reports_invalid_argument(command, message, capsys):
    assert main(command) == 1
    assert message in capsys.readouterr().err


def test_execute_thread_limit_overrides_environment(write_notebook, tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, "2")
    path = write_notebook(tmp_path / "source.ipynb", "import torch; print(torch.get_num_threads())")
    notebooks.execute(path, tmp_path / "output.ipynb", {}, threads=1)
    assert read_printed_lines(tmp_path / "output.ipynb") == ["1"]
