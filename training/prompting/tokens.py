"""A prompt's tokens: counted by the model's tokenizer, or estimated without one."""

from typing import Any

from .prompts import Prompt

# Fewer than English prose has, since codes and catalogue numbers are dense and an estimate should err high.
CHARACTERS_A_TOKEN = 3


def prompt_ids(tokenizer: Any, prompt: Prompt) -> list[int]:
    if isinstance(prompt, str):
        return tokenizer(prompt, split_special_tokens=True, verbose=False)["input_ids"]
    # A report that quotes a special token must not end the user's turn.
    for special in tokenizer.all_special_tokens:
        harmless = f"{special[0]} {special[1:]}"
        prompt = [message | {"content": message["content"].replace(special, harmless)} for message in prompt]
    if not tokenizer.chat_template:
        return prompt_ids(tokenizer, as_text(prompt) + "\n")
    text = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False)
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def as_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else "\n\n".join(message["content"] for message in prompt)


def count_tokens(tokenizer: Any, prompt: Prompt) -> int:
    return len(prompt_ids(tokenizer, prompt)) if tokenizer else len(as_text(prompt)) // CHARACTERS_A_TOKEN + 16
