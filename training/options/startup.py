"""What every script does around its `main`."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import datasets
from huggingface_hub import constants
from huggingface_hub.utils import disable_progress_bars

from made_core.errors import InputError, reported
from made_core.parallel import exit_with_starter
from made_core.progress import log, show_notes

from .ranks import Ranks

# Seconds for which the other ranks hold back a message, which their node's first rank is likely to give too.
MESSAGE_DELAY = 15


@contextmanager
def as_program() -> Iterator[None]:
    """Notes from the first process only, a user's mistake as one message, and no usage statistics sent."""
    exit_with_starter()
    show_notes()
    ranks = Ranks.of_environment()
    if ranks.rank:
        log.setLevel(logging.ERROR)
        datasets.disable_progress_bars()
    disable_progress_bars()  # which Transformers follows, if it is imported later
    if transformers := sys.modules.get("transformers"):
        transformers.logging.disable_progress_bar()
    constants.HF_HUB_DISABLE_TELEMETRY = True
    with reported():
        try:
            yield
        except InputError:
            if ranks.local_rank:
                time.sleep(MESSAGE_DELAY)  # the launcher ends this process as soon as another one fails
            raise
