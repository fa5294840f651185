"""What a run records of its method, so that the same command resumes it and another does not."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from made_core.user_code import UserCode
from made_dataset.storage.release import Release
from made_training.distillation.teacher import Teacher
from made_training.options.arguments import INCIDENTAL, LOSSES, DiscArguments, FineTuneArguments


@dataclass(frozen=True)
class Method:
    """What the settings name by a path: the user's own code, and a teacher."""

    loss: UserCode | None = None
    model_class: UserCode | None = None
    teacher: Teacher | None = None

    @classmethod
    def read(cls, options: FineTuneArguments, release: Release, output_dir: str) -> Self:
        """Reads the files, and runs nothing."""
        if not isinstance(options, DiscArguments):
            return cls()
        return cls(
            loss=None if options.loss in LOSSES else UserCode.read(options.loss, "--loss"),
            model_class=UserCode.read(options.model_class, "--model_class") if options.model_class else None,
            teacher=Teacher(options, release, output_dir) if options.teacher else None,
        )

    def _code(self) -> dict[str, UserCode]:
        return {name: code for name, code in (("loss", self.loss), ("model_class", self.model_class)) if code}

    def recorded_settings(self, values: Mapping[str, object]) -> dict[str, object]:
        """Returns the `settings` of run.json. A file is recorded by name and hash, so an edit makes another run."""
        settings = {
            key: value.value if isinstance(value, enum.Enum) else value
            for key, value in values.items()
            if not key.startswith(INCIDENTAL)
        }
        for key, code in self._code().items():
            settings[key] = str(code)
            settings[f"{key}_sha256"] = code.sha256
        if self.teacher:
            settings |= self.teacher.settings
        return dict(sorted(settings.items()))

    def local_paths(self) -> dict[str, str]:
        """Returns where the files are on this computer. They are needed again if this run becomes a teacher."""
        paths = {key: f"{code.path.expanduser().resolve()}:{code.name}" for key, code in self._code().items()}
        return paths | ({"teacher": str(self.teacher.path.resolve())} if self.teacher else {})
