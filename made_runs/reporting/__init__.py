"""Scores for people: on the console, as the paper's tables, and as pages.

The names in `__init__.pyi` are imported on first use, since Matplotlib and Jinja are slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
