"""The part of a model's card that shows how to use it."""

from collections.abc import Sequence
from dataclasses import dataclass

from made_dataset.report import as_model_input

from ..metadata import EXTERNAL, FINE_TUNED_KINDS, RunMetadata
from .transformers_files import BASE_FOLDER

EXAMPLE = "the pump stopped, and the patient felt dizzy"

_WITH_MADE = """\
With the MADE toolkit, which gives the codes, their scores and an uncertainty as the run did:

```python
from made_training import load_model

model = load_model({arguments})
[row] = model.predict([{example!r}])
print(row.predictions, row.uncertainty)
```"""

_WHOLE_MODEL = """\
from transformers import {auto_class}, AutoTokenizer

repo = {repo!r}
tokenizer = AutoTokenizer.from_pretrained(repo)
model = {auto_class}.from_pretrained(repo, dtype={dtype!r})
"""

_ADAPTER = """\
from peft import PeftModel
from transformers import AutoConfig, {auto_class}, AutoTokenizer{quantizer_import}

repo = {repo!r}
base = {base!r}{base_note}
tokenizer = AutoTokenizer.from_pretrained(repo)
config = AutoConfig.from_pretrained(repo, subfolder={subfolder!r})
options = {options!r}
{quantizer}model = {auto_class}.from_pretrained(base, config=config, **options){keep_layout}
model = PeftModel.from_pretrained(model, repo)
"""

_QUANTIZER = 'options["quantization_config"] = BitsAndBytesConfig.from_dict(vars(config).pop("quantization_config"))\n'
_KEEP_LAYOUT = """
for module in model.modules():  # on some CPUs bitsandbytes repacks 4-bit weights, which fails or changes the scores
    module.support_avx512bf16_for_cpu = False"""

_CLASSIFY = """\
classify = pipeline("text-classification", model=model, tokenizer=tokenizer, top_k=None, truncation=True)
scores = {{one["label"]: one["score"] for one in classify([text])[0]}}
"""

_DECIDE = """\
with open(cached_file(repo, "task.json"), encoding="utf-8") as file:
    task = json.load(file)
codes = [code for code, threshold in zip(task["labels"], task["thresholds"]) if scores[code] >= threshold]
"""

# The prompt of fine-tuning. The report is what is cut, so that the prompt still asks for the output.
_GENERATE = """\
plain = {{"add_special_tokens": False, "split_special_tokens": True}}
first = tokenizer("x").input_ids[0]
start = [first] if first in (tokenizer.bos_token_id, tokenizer.cls_token_id) else []
closing = tokenizer("\\n\\nOUTPUT\\n", **plain).input_ids
room = tokenizer.model_max_length - len(start) - len(closing)
report = tokenizer("INPUT\\n" + text[:5000], truncation=True, max_length=room, **plain).input_ids
prompt = torch.tensor([start + report + closing], device=model.device)
greedy = {{"do_sample": False, "repetition_penalty": 1.0, "eos_token_id": tokenizer.eos_token_id, "use_cache": True}}
output = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens={max_new_tokens}, **greedy)
answer = tokenizer.decode(output[0, prompt.shape[1] :], skip_special_tokens=True)
codes = [code.strip() for code in answer.split(";") if code.strip()]
"""


@dataclass(frozen=True)
class Adapter:
    """What a LoRA adapter goes onto."""

    base: str
    revision: str | None
    is_local: bool  # the base is a folder of the author's, and not on the Hub
    is_quantized: bool


def is_stock_model(metadata: RunMetadata) -> bool:
    """Whether the run's model is of a class that Transformers has."""
    settings = metadata.settings
    has_stock_head = settings.get("head", "pooled") == "pooled" and not settings.get("model_class")
    return metadata.kind in FINE_TUNED_KINDS and has_stock_head


def _with_made(records: Sequence[RunMetadata], repo: str) -> str:
    """`records` are the run's and its members'. Loading needs what any of them needs."""
    prompted = [metadata.settings for metadata in records if metadata.kind == "prompted"]
    has_own_code = any(metadata.settings.get("model_class") or metadata.own_signals for metadata in records)
    arguments = [repr(repo)]
    needs_dataset = any(settings.get("shots") or settings.get("shortlist") for settings in prompted)
    if needs_dataset and not records[0].release.dataset:
        arguments.append("dataset='made'")
    if any(settings.get("served") for settings in prompted):
        arguments += ["base_url='http://localhost:8000/v1'", "allow_remote=True"]
    if has_own_code:
        arguments.append("trust_code=True")
    usage = _WITH_MADE.format(arguments=", ".join(arguments), example=EXAMPLE)
    if has_own_code:
        usage += "\n\nThat runs the Python code in this repository, which the run's author wrote. Read it first."
    return usage


def _loading(metadata: RunMetadata, repo: str, auto_class: str, adapter: Adapter | None) -> str:
    dtype = "bfloat16" if metadata.settings.get("bf16") else "float32"
    if adapter is None:
        return _WHOLE_MODEL.format(auto_class=auto_class, repo=repo, dtype=dtype)
    options = {"dtype": dtype, "ignore_mismatched_sizes": True}
    if adapter.revision:
        options["revision"] = adapter.revision
    return _ADAPTER.format(
        auto_class=auto_class,
        repo=repo,
        base=adapter.base,
        base_note="  # a folder of the author's: give the path of your copy" if adapter.is_local else "",
        subfolder=BASE_FOLDER,
        options=options,
        quantizer_import=", BitsAndBytesConfig" if adapter.is_quantized else "",
        quantizer=_QUANTIZER if adapter.is_quantized else "",
        keep_layout=_KEEP_LAYOUT if adapter.is_quantized else "",
    )


def _with_transformers(metadata: RunMetadata, repo: str, adapter: Adapter | None) -> str:
    notes = ["A report goes in the `template` of `task.json`."]
    if metadata.kind == "generative":
        imports = "import torch\n"
        auto_class = "AutoModelForCausalLM"
        predicting = _GENERATE.format(max_new_tokens=metadata.prediction["max_new_tokens"])
        if metadata.prediction.get("constrained"):
            notes.append("The run allowed only known codes while decoding. This does not, so its answer can differ.")
    else:
        imports = "from transformers import pipeline\n"
        auto_class = "AutoModelForSequenceClassification"
        predicting = _CLASSIFY.format()
        if not (metadata.calibrated or metadata.decided_for):
            imports = f"import json\n\nfrom transformers.utils import cached_file\n{imports}"
            predicting += _DECIDE
        if adapter:
            notes.append("The base model is reported to lack its head, which the adapter then brings.")
        if adapter and not (adapter.is_local or adapter.is_quantized):
            notes.append(
                "`AutoModelForSequenceClassification`, `AutoPeftModelForSequenceClassification` and, in "
                "`model_kwargs`, `pipeline` also load this repository by its name, if given the `id2label`, "
                "`problem_type` and `pad_token_id` of that `config`. Also give `pipeline` this repository as its "
                "`tokenizer`, or it takes the base model's, which cuts a long report elsewhere."
            )
    if metadata.calibrated:
        notes.append("This gives the model's output before calibration, which only the toolkit applies.")
    if metadata.decided_for:
        notes.append("The run's label sets come from a rule that only the toolkit applies.")
    loading = _loading(metadata, repo, auto_class, adapter)
    code = f"{imports}{loading}\ntext = {as_model_input(EXAMPLE)!r}\n{predicting}"
    return f"With Transformers{' and PEFT' if adapter else ''} alone:\n\n```python\n{code}```\n\n{' '.join(notes)}"


def usage(metadata: RunMetadata, repo: str, adapter: Adapter | None = None, members: Sequence[RunMetadata] = ()) -> str:
    """Returns Markdown with code that predicts with the run in `repo`."""
    records = [metadata, *members]
    is_elsewhere = any(one.kind == "prompted" and one.settings.get("trained_run") for one in records)
    if is_elsewhere or any(one.kind == EXTERNAL for one in records):
        return (
            "This repository holds the model's predictions, and not the model. With the MADE toolkit, "
            f"`made score {repo}` scores them, and `made compare` and `made report` set them beside another run's."
        )
    ways = [_with_made(records, repo)]
    # A generative model that scores a shortlist does not predict by writing, as the code for Transformers would.
    if is_stock_model(metadata) and not metadata.prediction.get("shortlist"):
        ways.append(_with_transformers(metadata, repo, adapter))
    return "\n\n".join(ways)
