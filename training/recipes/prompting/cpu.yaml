# A model small enough for two cores. It shows that the parts work, and codes poorly.
model: HuggingFaceTB/SmolLM2-135M-Instruct
shots: 2
shortlist: 20
max_characters: 500
max_new_tokens: 32
max_eval_samples: 50
max_validation_samples: 0
