"""What runs an export: three SQL engines, each importing a table in its own way, and Python."""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from xnn_lib.xnnrules.export.sql_syntax import quote_name

POSTGRES_TYPES = {
    "b": "boolean",
    "i": "bigint",
    "f": "double precision",
    "M": "timestamp",
    "m": "interval",
}


def get_postgres_type(dtype):
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "timestamptz"
    return "real" if dtype == "float32" else POSTGRES_TYPES.get(dtype.kind, "text")


class SqlEngine:
    def score_frame(self, model, frame, **options):
        return self.query_frame(frame, model.to_sql("data", **options))

    def score_file(self, model, path, delimiter=","):
        return self.query_file(path, model.to_sql("data"), delimiter)


class Sqlite(SqlEngine):
    def query_frame(self, frame, query, table="data"):
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql(table, database, index=False)
            return pd.read_sql(query, database)

    def query_file(self, path, query, delimiter):
        if not shutil.which("sqlite3"):
            pytest.skip("needs the sqlite3 command")
        database_path = path.with_suffix(".db")
        database_path.unlink(missing_ok=True)
        commands = [".mode csv", f".separator {delimiter}", f".import {path.name} data"]
        subprocess.run(["sqlite3", database_path.name, *commands], cwd=path.parent, check=True)
        with closing(sqlite3.connect(database_path)) as database:
            return pd.read_sql(query, database)


class Duckdb(SqlEngine):
    def query_frame(self, frame, query, table="data"):
        with duckdb.connect() as database:
            database.register("frame", frame)
            database.execute(f"CREATE TABLE {quote_name(table)} AS SELECT * FROM frame")
            return database.execute(query).df()

    def query_file(self, path, query, delimiter):
        with duckdb.connect() as database:
            database.execute("CREATE TABLE data AS SELECT * FROM read_csv(?)", [str(path)])
            return database.execute(query).df()


class Postgres(SqlEngine):
    """The server that psql's environment variables name. Only temporary tables are created."""

    def __init__(self):
        if not os.environ.get("XNN_POSTGRES"):
            pytest.skip("needs XNN_POSTGRES=1, and a server that psql reaches")

    def query_frame(self, frame, query, table="data"):
        types = {name: get_postgres_type(dtype) for name, dtype in frame.dtypes.items()}
        text = frame.to_csv(index=False, na_rep="@null")
        return self.run_psql(table, types, text, "NULL '@null'", query)

    def query_file(self, path, query, delimiter):
        text = path.read_text(encoding="utf-8")
        types = dict.fromkeys(next(csv.reader(io.StringIO(text), delimiter=delimiter)), "text")
        return self.run_psql("data", types, text, f"DELIMITER '{delimiter}'", query)

    def run_psql(self, table, types, csv_text, copy_option, query):
        fields = ", ".join(f"{quote_name(name)} {sql_type}" for name, sql_type in types.items())
        script = (
            "BEGIN;\n"  # or COPY would reuse free space in earlier pages, and reorder the rows
            f"CREATE TEMPORARY TABLE {quote_name(table)} ({fields});\n"
            f"COPY {quote_name(table)} FROM STDIN (FORMAT csv, HEADER, {copy_option});\n"
            f"{csv_text}\\.\n{query}"
        )
        command = ["psql", "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1"]
        process = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
        if process.returncode:
            raise RuntimeError(process.stderr)
        return pd.read_csv(io.StringIO(process.stdout))


class Python:
    """Runs model.py. Like a query's, a result has one column for each output."""

    def load_functions(self, source):
        namespace = {}
        exec(source, namespace)
        return namespace

    def score_rows(self, model, rows):
        return pd.DataFrame(map(self.load_functions(model.to_python())["score"], rows))

    def score_frame(self, model, frame):
        return self.score_rows(model, frame.to_dict("records"))

    def score_file(self, model, path, delimiter=","):
        with path.open(encoding="utf-8", newline="") as file:
            return self.score_rows(model, csv.DictReader(file, delimiter=delimiter))


@pytest.fixture(params=[Sqlite, Duckdb, Postgres])
def engine(request):
    return request.param()


@pytest.fixture(params=[Sqlite, Duckdb, Postgres, Python])
def runtime(request):
    return request.param()


@pytest.fixture
def duckdb_engine():
    return Duckdb()


@pytest.fixture
def python():
    return Python()
