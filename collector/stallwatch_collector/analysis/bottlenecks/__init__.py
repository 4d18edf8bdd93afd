"""Where the GPU time went, what the waiting cost, and which fixes are worth most."""
