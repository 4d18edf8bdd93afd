"""History from other tools, turned into ordinary windows, or into demand where that is all."""
