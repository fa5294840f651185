"""The names of a run's files, in its folder and on the Hub.

They tell which files are MADE's in a run that is being written, or that has no inventory. A model that is saved through
`Run.add_model` is listed file by file, and needs no entry here.
"""

from made_core.ownership import Layout

from .metadata import FINE_TUNED_KINDS, RunMetadata

KIND = "run"
INFO = "run.json"
VALIDATION_SCORES = "validation_scores.npy"
EXCERPTS = "training_reports.parquet"  # in the CPU model's folder
MEMBERS = "members"  # a folder in an ensemble's model
CARD = "README.md"
SCORES = "scores.json"
MODEL_CODE = "model_class.py"  # in the folder of a classifier of the user's own class

PREDICTIONS = Layout(
    KIND,
    [r"run\.json", r"(test|validation)\.jsonl", r"validation_scores\.npy", r"generations/(test|validation)\.jsonl"],
)
# A finished run has none of these.
WORK_IN_PROGRESS = Layout(KIND, [r"checkpoints/checkpoint-\d+/.+", r"parts/(test|validation)-\d+\.(npy|jsonl)"])

_EVERY_MODEL = [r"(task|calibration|decision)\.json", r"familiarity\.npz"]
_TRANSFORMERS = [
    r"(config|generation_config|adapter_config|tokenizer|tokenizer_config|special_tokens_map|added_tokens)\.json",
    r"base_model/config\.json",
    r"(adapter_)?model(-\d+-of-\d+)?\.safetensors(\.index\.json)?",
    r"(vocab\.json|vocab\.txt|merges\.txt|(tokenizer|spiece|spm|sentencepiece\.bpe)\.model|chat_template\.jinja)",
]
_EMBEDDER = [
    *_TRANSFORMERS,
    r"(modules|sentence_bert_config|config_sentence_transformers)\.json",
    r"\d+_\w+/(config\.json|model\.safetensors)",
]
_MODEL_FILES = {
    "linear": [r"linear\.npz", r"tfidf\.json"],
    "stack": [
        r"stack\.(json|npz)",
        r"ridge\.npy",
        r"training_reports\.parquet",
        *(f"embedder/{name}" for name in _EMBEDDER),
    ],
    "discriminative": _TRANSFORMERS,
    "generative": _TRANSFORMERS,
}


def generations_name(split: str) -> str:
    return f"generations/{split}.jsonl"


def signal_code_name(number: int) -> str:
    """Returns the name, within a calibrated run's model, of the file of one of its own signals."""
    return f"signal_{number}.py"


def member_folder(number: int) -> str:
    """Returns where, within a run's model, one of its members lies. It is laid out as on the Hub."""
    return f"{MEMBERS}/{number}"


def _model_files(metadata: RunMetadata) -> list[str]:
    names = _EVERY_MODEL + _MODEL_FILES.get(metadata.kind, [])
    if metadata.settings.get("model_class"):
        names.append(r"model_class\.py")
    return names


def folder_layout(metadata: RunMetadata) -> Layout:
    model_files = _model_files(metadata)
    if metadata.settings.get("use_peft"):
        model_files.append(r"README\.md")  # PEFT writes one
    patterns = [*PREDICTIONS.patterns, *(f"model/{name}" for name in model_files)]
    if metadata.kind in FINE_TUNED_KINDS and not metadata.finished:
        patterns += WORK_IN_PROGRESS.patterns
    return Layout(KIND, patterns)


def published_layout(metadata: RunMetadata, *, any_model: bool = False) -> Layout:
    """The model lies at the top, where `from_pretrained` looks. `any_model` is for what other runs left there."""
    model_files = _model_files(metadata)
    if any_model:
        model_files += [name for names in _MODEL_FILES.values() for name in names]
    return Layout(KIND, [*PREDICTIONS.patterns, *model_files, r"README\.md", r"scores\.json"])
