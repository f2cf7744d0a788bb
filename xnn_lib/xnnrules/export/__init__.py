"""An XNNRules model as code that runs without this library: a SQL query, or a Python file."""
