"""Explanations as text, HTML, SVG and JavaScript, and the formatting of their numbers."""
