"""FDA's files to a release of the benchmark, and releases back into memory.

The names in `__init__.pyi` are imported on first use, so that a command pays only for the libraries that it needs.
"""

import lazy_loader

from made_core.errors import InputError

__getattr__, __dir__, _lazy_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["InputError"]
__all__ += _lazy_names
