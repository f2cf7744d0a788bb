"""Term selection: propose candidate terms, select among them, and fit their weights."""
