"""The Okabe-Ito palette, which is safe for color-blind readers."""

BLUE = "#0072B2"
RED = "#D55E00"
GRAY = "#6B6B6B"
PALETTE = [BLUE, "#E69F00", "#009E73", RED, "#CC79A7", "#56B4E9", GRAY, "#000000"]
