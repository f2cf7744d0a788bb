"""The `xnn` command. Each subcommand imports what it needs, so that --help is fast."""

import argparse
import io
import os
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from xnn_lib.errors import InputError, redirect_input_warnings


def _build_book(args: Namespace) -> None:
    from xnn_lib.publishing.book import build_book

    print(f"Open {build_book(dict(args.parameter), args.out)}")


def _run_notebook(args: Namespace) -> None:
    from xnn_lib.publishing.notebooks import execute, find_notebook, parse_notebook_arguments
    from xnn_lib.publishing.paths import get_build_directory

    source = find_notebook(args.notebook)
    parameters = parse_notebook_arguments(source, dict(args.parameter))
    timestamp = f"{datetime.now():%Y%m%d-%H%M%S-%f}"
    output_path = args.out or get_build_directory() / "runs" / f"{source.stem}-{timestamp}.ipynb"
    output_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        output_path.touch(exist_ok=False)  # atomic: exactly one of any concurrent runs succeeds
    except FileExistsError:
        raise InputError(f"{output_path} exists. Choose another --out.") from None
    print(f"Writing {output_path}")
    try:
        execute(source, output_path, parameters, progress=True)
    finally:
        if output_path.exists() and not output_path.stat().st_size:
            output_path.unlink()


def _reproduce_study(args: Namespace) -> None:
    from xnn_lib.studies.reproduce import compare_estimators, describe_studies, run_named_study

    if args.device and args.scheduler:
        raise InputError("--device cannot be used with --scheduler. Set XNN_DEVICE on each worker.")
    options = {"quick": args.quick, "workers": args.workers, "scheduler": args.scheduler}
    if args.study == "own":
        options["rerun_prefix"] = args.again
        print(compare_estimators(args.table, args.target, args.estimator, args.out, **options))
    elif args.table or args.target or args.estimator:
        raise InputError("--table, --target and --estimator belong to: xnn reproduce own")
    elif args.study or args.quick:
        print(run_named_study(args.study or "all", args.out, args.again, **options))
    else:
        print(describe_studies())


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary files are deleted."""
    signals = []
    if threading.current_thread() is threading.main_thread():
        signals = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    # Keep any other handler: nohup ignores SIGHUP.
    signals = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in signals:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)


@_exit_on_termination()
def _make_report(args: Namespace) -> None:
    from xnn_lib.report import make_report

    options = {name: value for name, value in vars(args).items() if value is not None}
    del options["handler"], options["file"]
    print(make_report(args.file, **options, verbose=True))
    print(f"Open {args.out / 'report.html'}")


@_exit_on_termination()
def _predict_file(args: Namespace) -> None:
    from xnn_lib.report.predicting import predict_file

    names = ("overwrite", "allow_shift", "decimal", "dates", "sheet", "encoding")
    options = {name: getattr(args, name) for name in names}
    print(*predict_file(args.model, args.file, args.out, **options), sep="\n")


def _copy_book(args: Namespace) -> None:
    from xnn_lib.publishing.workshop import copy_book

    copy_book(args.directory)
    print(f"Wrote the book and its exercises to {args.directory}. There, run xnn lab or xnn book.")


def _open_lab(args: Namespace) -> None:
    from xnn_lib.publishing.workshop import check_installation, launch_jupyterlab

    if args.check:
        print(check_installation())
    else:
        launch_jupyterlab()


def _parse_probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1; got {text}")
    return float(text)


def _add_file_options(add: Callable) -> None:
    add("--overwrite", action="store_true", help="replace an earlier result")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if ambiguous")
    add("--dates", choices=["dmy", "mdy"], help="the order of day and month, if ambiguous")
    add("--sheet", metavar="NAME", help="the sheet, if a workbook holds several tables")
    add("--encoding", metavar="NAME", help="the code page, such as cp1250, if it is not Unicode")


def _build_parser() -> argparse.ArgumentParser:
    description = "A runnable book on neural networks for tables, and its models."
    parser = argparse.ArgumentParser("xnn", description=description)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable[[Namespace], None], summary: str) -> Callable:
        """Add a subcommand, and return its `add_argument`."""
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=handler, device=None)
        if name != "init":
            command.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU that works)")
        return command.add_argument

    name_value = {"nargs": 2, "action": "append", "default": [], "metavar": ("NAME", "VALUE")}

    add = add_command("book", _build_book, "run the changed notebooks and render the book")
    add("-p", "--parameter", help="set a parameter in every notebook that has it", **name_value)
    add("--out", type=Path, metavar="DIR", help="where to build (default: _build)")

    add = add_command("run", _run_notebook, "rerun one notebook with other parameters")
    add("notebook", help="a chapter's name, such as xnntab_stages, or a path")
    add("-p", "--parameter", help="set a parameter; write a list as 64,32", **name_value)
    add("--out", type=Path, metavar="FILE", help="default: a new file in _build/runs")

    add = add_command("reproduce", _reproduce_study, "run a long study, or list the studies")
    add("study", nargs="?", help="a study's name, 'all' or 'own'")
    add("--out", type=Path, metavar="DIR", help="keep the records here, not in book/results")
    add("--again", metavar="MODEL", help="replace the records of models with this prefix, or 'all'")
    add("--workers", type=int, metavar="N", help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--quick", action="store_true", help="a small test run, stored apart from the records")
    add("--table", help="for own: a dataset's name, or a file")
    add("--target", metavar="COLUMN", help="for own: the file's column to predict")
    add("--estimator", action="append", default=[], help="for own, as in 'package.Class(depth=3)'")

    add = add_command("report", _make_report, "fit a readable model to a table, and report on it")
    column_list = {"action": "extend", "nargs": "+", "metavar": "COLUMN"}
    add("file", help="CSV, TSV, text, Excel or Parquet, compressed or not")
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--out", required=True, type=Path, metavar="DIR", help="the output directory")
    add("--task", choices=["classification", "regression"], help="default: inferred from --target")
    add("--drop", help="columns to drop from the inputs", **column_list)
    add("--keep", help="columns to use even though they look like identifiers", **column_list)
    add("--categorical", help="columns whose numbers are category codes", **column_list)
    add("--monotone", help="COLUMN=1: non-decreasing effect; -1: non-increasing", **column_list)
    add("--special", help="COLUMN=-7,-9: codes that are not quantities", **column_list)
    add("--weight", metavar="COLUMN", help="the sample weights: how much each row counts")
    add("--exposure", metavar="COLUMN", help="the exposure of each count, such as years")
    add("--link", choices=["auto", "identity", "log"], help="whether terms add, or multiply (log)")
    add("--refit", action="store_true", help="after scoring, refit the model's weights on all rows")
    add("--max-rules", type=int, metavar="N", help="default: 50, per class if over two classes")
    add("--max-conditions", type=int, metavar="N", help="in one rule (default: 3)")
    add("--group", metavar="COLUMN", help="test on whole groups of this column")
    add("--date", metavar="COLUMN", help="test on the latest rows by this column")
    add("--by", help="also give scores by these columns, even dropped ones", **column_list)
    add("--positive", metavar="CLASS", help="the positive class (default: the rarest)")
    add("--threshold", type=_parse_probability, metavar="P", help="the decision threshold")
    add("--show-rows", action="store_true", help="use real rows as the examples")
    add("--seed", type=int, metavar="N", help="for the split and the model (default: 0)")
    _add_file_options(add)

    add = add_command("predict", _predict_file, "add predictions and their reasons to a file")
    add("model", type=Path, help="a saved model, such as DIR/model.xnn")
    add("file", type=Path, help="the rows to score")
    add("--out", required=True, type=Path, metavar="FILE", help=".csv, .tsv, .xlsx or .parquet")
    add("--allow-shift", action="store_true", help="continue despite distribution shift")
    _add_file_options(add)

    add = add_command("init", _copy_book, "copy the book and its exercises into a directory")
    add("directory", type=Path, metavar="DIR", help="nothing in it is ever overwritten")

    add = add_command("lab", _open_lab, "open JupyterLab on the notebooks")
    add("--check", action="store_true", help="only check that this computer is ready")
    return parser


@contextmanager
def _use_device(device: str | None) -> Iterator[None]:
    """Set the meaning of device="auto" for this process and its notebooks and workers."""
    previous = os.environ.get("XNN_DEVICE", "")
    if device and device not in ("auto", "cpu"):
        from xnn_lib.training.devices import select_device

        select_device(device)  # raises for an invalid device before any work starts
    os.environ["XNN_DEVICE"] = device or previous
    try:
        yield
    finally:
        os.environ["XNN_DEVICE"] = previous


def _print_warning(message: str) -> None:
    print("xnn: warning:", " ".join(message.splitlines()), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some characters
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _build_parser().parse_args(argv)
    try:
        with _use_device(args.device), warnings.catch_warnings():
            redirect_input_warnings(_print_warning)
            args.handler(args)
    except (InputError, OSError) as error:
        print(f"xnn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("xnn: interrupted", file=sys.stderr)
        return 130
    return 0
