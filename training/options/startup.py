"""What every script does around its `main`."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import datasets
import transformers
from huggingface_hub import constants

from made_dataset.errors import InputError, reported
from made_dataset.parallel import exit_with_starter
from made_dataset.progress import log, show_notes

# Seconds for which the other ranks hold back a message, which their node's first rank is likely to give too.
MESSAGE_DELAY = 15


@contextmanager
def as_program() -> Iterator[None]:
    """Notes from the first process only, a user's mistake as one message, and no usage statistics sent."""
    exit_with_starter()
    show_notes()
    if int(os.environ.get("RANK", 0)):
        log.setLevel(logging.ERROR)
        datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    constants.HF_HUB_DISABLE_TELEMETRY = True
    with reported():
        try:
            yield
        except InputError:
            if int(os.environ.get("LOCAL_RANK", 0)):
                time.sleep(MESSAGE_DELAY)  # the launcher ends this process as soon as another one fails
            raise
