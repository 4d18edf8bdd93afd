"""How much of a card a MIG profile stands for."""

import re

PROFILE = re.compile(r"(?<![a-z0-9])(?:\dc\.)?([1-7])g\.\d+gb", re.IGNORECASE)
_FOUR_SLICE_MODELS = re.compile(r"(?<![a-z0-9])(A30|RTX PRO 6000)(?![0-9])", re.IGNORECASE)


def profile_fraction(profile: str, model: str) -> float | None:
    """`3g.40gb` is three of an A100's seven compute slices. None where it is no profile."""
    match = PROFILE.search(profile)
    slices = 4 if _FOUR_SLICE_MODELS.search(model) else 7
    return min(1.0, int(match[1]) / slices) if match else None
