"""Run notebooks and render the book."""
