import warnings

from xnn_lib.cli import main
from xnn_lib.errors import InputWarning
from xnn_lib.report import predicting


def test_run_rejects_output_of_concurrent_run(tmp_path, monkeypatch):
    arguments = ["run", "xnntab_stages", "--out", str(tmp_path / "run.ipynb")]
    exit_codes = []

    def start_second_run(*args, **kwargs):
        monkeypatch.setattr("xnn_lib.publishing.notebooks.execute", lambda *_, **__: None)
        exit_codes.append(main(arguments))

    monkeypatch.setattr("xnn_lib.publishing.notebooks.execute", start_second_run)
    main(arguments)
    assert exit_codes == [1]


def test_command_prints_input_warning_once_on_one_line(monkeypatch, capsys):
    def warn_twice(*args, **kwargs):
        warnings.warn("Dropped:\n'id'.", InputWarning, stacklevel=1)
        warnings.warn("Dropped:\n'id'.", InputWarning, stacklevel=2)
        return []

    monkeypatch.setattr(predicting, "predict_file", warn_twice)
    main(["predict", "model.xnn", "new.csv", "--out", "scored.csv"])
    assert capsys.readouterr().err == "xnn: warning: Dropped: 'id'.\n"
