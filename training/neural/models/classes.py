"""Which class a classifier is made of: the architecture's own, one with a term head, or the user's."""

from pathlib import Path
from typing import Any

from transformers import AutoModelForSequenceClassification, PretrainedConfig, PreTrainedModel

from made_core.errors import InputError
from made_core.stored import damaged_file
from made_core.user_code import UserCode
from made_runs.run import Run
from made_runs.run_files import MODEL_CODE
from made_training.options.user_code import require_trust

from .pretrained import AutoClass, read_config
from .term_head import AutoModelWithTermHead

HEADS: dict[str, AutoClass] = {"pooled": AutoModelForSequenceClassification, "terms": AutoModelWithTermHead}


class UserModelClass:
    """Gives the user's subclass of `PreTrainedModel` the two methods of an auto class."""

    def __init__(self, code: UserCode) -> None:
        self.code = code
        self.model_class: PreTrainedModel = code.load()
        if not (isinstance(self.model_class, type) and issubclass(self.model_class, PreTrainedModel)):
            raise InputError(
                f"{code} is not a Transformers model. Derive it from your architecture's classifier, such as "
                "BertForSequenceClassification."
            )

    def __str__(self) -> str:
        return str(self.code)

    def _require_architecture(self, config: PretrainedConfig) -> None:
        expected = self.model_class.config_class
        if expected is not None and not isinstance(config, expected):
            raise InputError(
                f"{self.code} is for {expected.model_type} models, and {config.name_or_path} is a "
                f"{config.model_type} model. Derive the class from that architecture, or choose another model."
            )

    def from_config(self, config: PretrainedConfig) -> PreTrainedModel:
        self._require_architecture(config)
        try:
            return self.model_class._from_config(config)
        except Exception as error:
            raise InputError(f"{self.code.describe(error)}. The class must be built from a config alone.") from None

    def from_pretrained(self, name: str | Path, *, config: PretrainedConfig = None, **options: Any) -> PreTrainedModel:
        config = config or read_config(name, options.get("revision"))
        self._require_architecture(config)
        return self.model_class.from_pretrained(name, config=config, **options)


def classifier_class(head: str, code: UserCode | None = None) -> AutoClass:
    """Returns the auto class for `--head`, or for `--model_class` where that gave `code`."""
    if code:
        return UserModelClass(code)
    if head not in HEADS:
        raise InputError(f"There is no head {head!r}. This MADE has: {', '.join(HEADS)}.")
    return HEADS[head]


def classifier_class_of(run: Run, trust_code: bool = False) -> AutoClass:
    """Returns the auto class of a trained run. Only the copy of the code that the run holds is ever executed."""
    require_trust(run, trust_code)
    settings = run.metadata.settings
    code = None
    if name := settings.get("model_class"):
        path = run.model_file(MODEL_CODE)
        code = UserCode(path, name.rpartition(":")[2], path.read_bytes())
        if code.sha256 != settings.get("model_class_sha256"):
            raise damaged_file(path, "it is not the file that the run was trained with")
    return classifier_class(settings.get("head", "pooled"), code)
