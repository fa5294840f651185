"""The report, the leaderboard and the evidence for an auditor, in one design. Each is one HTML file that works offline.

The names in `__init__.pyi` are imported on first use, so that each page pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
