"""The way in: check a window, summarise it, judge it and commit it."""
