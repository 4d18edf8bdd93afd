"""One command's run: its account, its saved form, and comparisons of several."""
