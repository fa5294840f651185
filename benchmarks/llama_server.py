"""The `cpu` prompting recipe in this process and through a real `llama-server`, and whether their tokens agree."""

import argparse
import json
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
import requests
from transformers import AutoModelForCausalLM, AutoTokenizer

from made_training import few_shot
from made_training.options.startup import as_program
from made_training.prompting.answer_store import AnswerStore
from made_training.prompting.asking import Request
from made_training.prompting.prompt_job import plan_job

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path: Path) -> None:
    """In float32, as the model runs in this process. llama.cpp's packages ship no converter."""
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"),
        AutoTokenizer.from_pretrained(MODEL),
    )
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = {False: gguf.TokenType.NORMAL, True: gguf.TokenType.CONTROL}
    writer.add_token_types([kinds[number in tokenizer.added_tokens_decoder] for number in range(len(tokens))])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's two halves against each other, and llama.cpp neighbouring pairs.
            weights = (
                weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(weights.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)) or name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def is_ready(url: str) -> bool:
    try:
        return requests.get(f"{url}/health", timeout=1).ok
    except requests.RequestException:
        return False


def compare(flags: list[str], folders: list[Path]) -> None:
    """Token by token, for as long as the two write the same."""
    job, differences, same = plan_job([*flags, "--dry_run"]), [], 0
    with (
        closing(AnswerStore(folders[0] / few_shot.ANSWERS)) as local,
        closing(AnswerStore(folders[1] / few_shot.ANSWERS)) as served,
    ):
        for question in job.questions.items:
            ours, theirs = (store.get(Request.of(question, job.options).greedy)[0] for store in (local, served))
            same += ours.text.strip() == theirs.text.strip()
            for one, other in zip(ours.tokens, theirs.tokens, strict=False):
                if one.text != other.text or one.logprob is None or other.logprob is None:
                    break
                differences.append(abs(one.logprob - other.logprob))
    print(f"{same} of {len(job.questions.items)} answers are the same. Over {len(differences):,} tokens,", end=" ")
    print(f"log-probabilities differ by {np.mean(differences):.1e} on average, and by {max(differences):.1e} at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the model file and both runs go here")
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--reports", default="50")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--float32-cache", action="store_true", help="the server's attention is float16 by default")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    flags = ["--config=cpu", "--dataset", options.dataset, "--max_eval_samples", options.reports]
    folders, model_file = [options.work / "in-process", options.work / "served"], options.work / "model.gguf"
    write_gguf(model_file)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        options.llama_server,
        "-m",
        model_file,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-np",
        "1",
        "-c",
        "4096",
    ]
    command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"] * options.float32_cache
    with (options.work / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not is_ready(url := f"http://127.0.0.1:{port}") and server.poll() is None:
                time.sleep(0.2)
            few_shot.main([*flags, f"--output_dir={folders[1]}", f"--base_url={url}/v1", "--concurrency=1"])
        finally:
            server.terminate()
    few_shot.main([*flags, f"--output_dir={folders[0]}"])
    compare(flags, folders)


if __name__ == "__main__":
    with as_program():
        main()
