"""A prompt's tokens: counted by the model's tokenizer, or estimated without one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .prompts import Prompt

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# Fewer than English prose has, since codes and catalogue numbers are dense and an estimate should err high.
CHARACTERS_A_TOKEN = 3
_TEMPLATE_TOKENS = 16


class TokenizedPrompt(str):
    """Plain text that keeps the token ids it was decoded from, since encoding it again can give others."""

    ids: list[int]

    def __new__(cls, text: str, ids: Sequence[int] = ()) -> "TokenizedPrompt":
        prompt = super().__new__(cls, text)
        prompt.ids = list(ids)
        return prompt


def appends_end_token(tokenizer: "PreTrainedTokenizerBase") -> bool:
    """Whether the tokenizer ends each text with a special token, as Ettin's does with [SEP]."""
    last = tokenizer("x")["input_ids"][-1]
    return last in (tokenizer.eos_token_id, tokenizer.sep_token_id)


def prompt_ids(tokenizer: "PreTrainedTokenizerBase", prompt: Prompt) -> list[int]:
    """The token ids that the model is to continue: with the chat template for messages, and with no end token."""
    if isinstance(prompt, TokenizedPrompt):
        return prompt.ids
    if isinstance(prompt, str):
        ids = tokenizer(prompt, split_special_tokens=True, verbose=False)["input_ids"]
        return ids[:-1] if appends_end_token(tokenizer) else ids
    # A report that quotes a special token must not end the user's turn.
    for special in tokenizer.all_special_tokens:
        harmless = f"{special[0]} {special[1:]}"
        prompt = [message | {"content": message["content"].replace(special, harmless)} for message in prompt]
    if not tokenizer.chat_template:
        return prompt_ids(tokenizer, as_text(prompt) + "\n")
    text = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False)
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def as_text(prompt: Prompt) -> str:
    """The prompt as one string, with an empty line between messages."""
    if isinstance(prompt, str):
        return prompt
    return "\n\n".join(message["content"] for message in prompt)


def count_tokens(tokenizer: "PreTrainedTokenizerBase | None", prompt: Prompt) -> int:
    """The number of tokens in the prompt. If `tokenizer` is None, an estimate that errs high."""
    if tokenizer:
        return len(prompt_ids(tokenizer, prompt))
    return len(as_text(prompt)) // CHARACTERS_A_TOKEN + _TEMPLATE_TOKENS
