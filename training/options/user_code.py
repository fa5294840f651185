"""The guard on a run that holds Python code of its own."""

from made_core.errors import InputError
from made_runs.run import Run
from made_runs.run_files import MODEL_CODE


def require_trust(run: Run, trust_code: bool) -> None:
    """Raises `InputError` if loading the run's model would execute code that the user has not asked for."""
    name = run.metadata.settings.get("model_class")
    if name and not trust_code:
        raise InputError(
            f"The model of {run.folder} is of a class of its own, {name}, so loading it runs the code in "
            f"{run.model_folder / MODEL_CODE}. Read that file. If you trust it, add --trust-code (--trust_code for "
            "predict.py, and trust_code=True in Python)."
        )
