import torch
from safetensors.torch import load_file

from made_dataset.sampling import seeded_sample
from made_runs.evaluation import Gold, metric_values, pair
from made_training.neural.models.pretrained import load_trained
from made_training.neural.predict.model import auto_class_of, predictor_of

METHODS = {"full": {}, "lora": {"use_peft": True}, "qlora": {"load_in_4bit": True}}


def load_predictor(run, batch_size=1):
    """Unlike `load_model`, it takes a run that has not predicted yet."""
    return predictor_of(
        run, load_trained(auto_class_of(run, False), run.model_folder, "cpu", torch.float32), batch_size
    )


def saved_weights(run):
    [path] = run.model_folder.glob("*.safetensors")
    return load_file(path)


def logged(run, key="loss"):
    return [entry[key] for entry in run.metadata.losses if key in entry]


def training_sample(release, size):
    table = release.table("train")
    return table.take(seeded_sample(table["idx"].to_numpy(), size))


def validation_scores(run, release):
    predictions, references = run.validation(release.labels)
    return metric_values(pair(predictions, Gold(references, release.labels, release.buckets)))
