"""The CPU model: stacking, in which one small network for all labels scores each candidate label from its features."""

__all__ = [
    "deciding",
    "evidence",
    "excerpts",
    "families",
    "features",
    "folds",
    "model",
    "network",
    "priors",
    "search",
    "terminology",
]
