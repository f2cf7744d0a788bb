"""The base classes of all estimators, their parameter checks, and the model file."""

from xnn_lib.estimator.table_model import TableClassifier, TableModel

__all__ = ["TableClassifier", "TableModel"]
