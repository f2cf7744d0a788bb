"""The datasets of the book: real ones, which are loaded by name, and synthetic ones."""

from xnn_lib.datasets.catalog import SOURCES
from xnn_lib.datasets.loading import load_dataset, load_groups

__all__ = ["SOURCES", "load_dataset", "load_groups"]
