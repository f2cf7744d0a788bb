"""Infer the types of a table's columns, and validate and parse later input against them."""
