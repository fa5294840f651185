"""Where released modules and names are now."""

# A package's entry covers the modules in it.
MODULES = {
    "made_runs.calibrating": "made_runs.decisions.calibrating",
    "made_runs.calibrator": "made_runs.decisions.calibrator",
    "made_runs.classifier": "made_runs.compat.adapters",
    "made_runs.coding.about": "made_runs.compat.adapters",
    "made_runs.comparing": "made_runs.evaluation.comparing",
    "made_runs.frequent": "made_runs.reporting.frequent",
    "made_runs.generative": "made_runs.compat.adapters",
    "made_runs.gold": "made_runs.evaluation.gold",
    "made_runs.hierarchy": "made_runs.decisions.hierarchy",
    "made_runs.intervals": "made_runs.evaluation.intervals",
    "made_runs.label_table": "made_runs.evaluation.label_table",
    "made_runs.page": "made_runs.reporting.page",
    "made_runs.pairing": "made_runs.evaluation.pairing",
    "made_runs.paper": "made_runs.reporting.paper",
    "made_runs.review": "made_runs.coding.review_threshold",
    "made_runs.scoring": "made_runs.evaluation.scoring",
    "made_runs.summary": "made_runs.reporting.summary",
    "made_runs.tables": "made_runs.reporting.console",
    "made_runs.thresholds": "made_runs.decisions.thresholds",
    "made_training.baseline": "made_training.cpu.baseline",
    "made_training.coding.coders": "made_training.compat",
    "made_training.label_words": "made_training.text.label_match",
    "made_training.linear": "made_training.cpu.linear",
    "made_training.neighbours": "made_training.text.neighbours",
    "made_training.prompting.again": "made_training.prompting.model",
    "made_training.ridge": "made_training.cpu.ridge",
    "made_training.stack": "made_training.cpu.stack",
    "made_training.stack.fitting": "made_training.cpu.stack.folds",
    "made_training.stack.reading": "made_training.cpu.stack.features",
    "made_training.tfidf": "made_training.cpu.tfidf",
    "made_training.words": "made_training.text.words",
}

# Names that their module's new place does not have, by their old module and name.
NAMES: dict[str, str] = {}
