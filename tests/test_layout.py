"""The library's structure: the order of its packages, and what each module may import."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import xnn_lib

ROOT = Path(__file__).parents[1]
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "xnn_lib").rglob("*.py"))
}
SYNTAX_TREES = {
    name: ast.parse(path.read_text(encoding="utf-8")) for name, path in MODULE_PATHS.items()
}
# From the top layer down, as the package's docstring lists them. "" is xnn_lib/__init__.py.
LAYERS = ["__main__", *re.findall(r"\b[a-z_]+(?=,|\n)", xnn_lib.__doc__.split("\n\n")[2] + "\n")]
LAYERS.insert(LAYERS.index("files"), "")


def list_imported_names(tree):
    """Return the dotted names that are imported at the top, inside a function, or by a string."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names += re.findall(r"\A(xnn_lib(?:\.\w+)+)\.?\Z", node.value)
    return names


def find_imported_modules(tree):
    """Return the library's modules that contain the imported names."""
    modules = set()
    for name in list_imported_names(tree):
        while name and name not in MODULE_PATHS:
            name = name.rpartition(".")[0]
        modules.add(name)
    return modules - {""}


def get_layer(module):
    return [*module.split("."), ""][1]


def list_defined_functions(tree):
    return {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


@pytest.fixture(scope="module")
def import_graph():
    return {name: find_imported_modules(tree) - {name} for name, tree in SYNTAX_TREES.items()}


def test_package_docstring_lists_every_layer():
    assert set(map(get_layer, MODULE_PATHS)) == set(LAYERS)


@pytest.mark.parametrize(
    "source",
    [
        "import xnn_lib.report.outputs",
        "from xnn_lib.report import outputs",
        "def load():\n    from xnn_lib.report.outputs import Report",
        "import_module('xnn_lib.report.outputs')",
    ],
)
def test_import_scanner_detects_each_syntax(source):
    assert find_imported_modules(ast.parse(source)) == {"xnn_lib.report.outputs"}


def test_no_module_imports_from_higher_layer(import_graph):
    violations = [
        (module, dependency)
        for module, dependencies in import_graph.items()
        for dependency in dependencies
        if LAYERS.index(get_layer(dependency)) < LAYERS.index(get_layer(module))
    ]
    assert violations == []


def test_import_graph_is_acyclic(import_graph):
    assert len(list(TopologicalSorter(import_graph).static_order())) == len(import_graph)


def test_module_file_names_are_distinct():
    counts = Counter(path.name for path in MODULE_PATHS.values())
    assert [name for name, count in counts.items() if count > 1] == ["__init__.py"]


def test_subpackage_init_files_define_nothing():
    packages = [name for name, path in MODULE_PATHS.items() if path.name == "__init__.py"]
    functions = [list_defined_functions(SYNTAX_TREES[name]) for name in packages if "." in name]
    assert set().union(*functions) <= {"__getattr__"}  # which exports a name lazily


def test_import_allocates_no_array():
    arrays = [
        f"{module}.{name}"
        for module in MODULE_PATHS
        for name, value in vars(import_module(module)).items()
        if isinstance(getattr(value, "nbytes", None), int) and value.ndim
    ]
    assert arrays == []


def test_no_module_uses_private_names_of_another():
    """A subclass may use what it inherits, on itself or on the copy that `_prepare_fit` returns."""
    inherited_methods = list_defined_functions(SYNTAX_TREES["xnn_lib.estimator.table_model"])
    violations = []
    for module, tree in SYNTAX_TREES.items():
        allowed_names = list_defined_functions(tree) | {"_replace"}
        used_names = [
            name.rpartition(".")[2]
            for name in list_imported_names(tree)
            if name.startswith("xnn_lib")
        ]
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute) or node.attr in allowed_names:
                continue
            receiver = ast.unparse(node.value)
            is_inherited = receiver == "model" and node.attr in inherited_methods
            is_on_copy = is_inherited and "_prepare_fit" in ast.unparse(tree)
            if receiver not in ("self", "super()") and not is_on_copy:
                used_names.append(node.attr)
        violations += [(module, name) for name in used_names if re.match("_[^_]", name)]
    assert violations == []


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["cluster"], *extras["peers"]]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    assert "xgboost-cpu" not in declared  # it would overwrite a user's own XGBoost
    distributions = {"interpret": ["interpret-core"], **packages_distributions()}  # may be absent
    packages = {
        name.split(".")[0] for tree in SYNTAX_TREES.values() for name in list_imported_names(tree)
    }
    undeclared = [
        package
        for package in packages - sys.stdlib_module_names - {"xnn_lib"}
        if declared.isdisjoint(
            name.lower().replace("_", "-") for name in distributions.get(package, [package])
        )
    ]
    assert undeclared == []


def test_modules_load_no_unneeded_package():
    """The imports accumulate in one process, so they are ordered from the lightest."""
    forbidden_packages = {
        "cli": {"numpy", "pandas", "torch"},
        "report.predicting": {"torch", "matplotlib"},
        "studies.sklearn_trainers": {"torch", "xgboost"},
        "xnntab.classifier": {"xgboost", "optuna", "openai", "papermill", "matplotlib"},
    }
    assert list_forbidden_imports(forbidden_packages) == []


def test_boosting_trainers_do_not_load_torch():
    assert list_forbidden_imports({"studies.boosting_trainers": {"torch"}}) == []


def list_forbidden_imports(forbidden_packages):
    """Import each module in turn in a new process. Return (module, forbidden package) pairs."""
    statements = [f"import sys, xnn_lib.{name}; print(*sys.modules)" for name in forbidden_packages]
    command = [sys.executable, "-c", "\n".join(statements)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [
        (module, package)
        for (module, packages), line in zip(forbidden_packages.items(), output.splitlines())
        for package in packages & set(line.split())
    ]
