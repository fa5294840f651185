"""A run records which model a server answered with, mixes no two, and keeps the reasons of a server's refusals."""

import shutil

import pytest

from made_dataset import InputError
from made_runs import Run
from made_training import few_shot, load_model
from tests.helpers import DATA, contents
from tests.openai_stand_in import choice, serve_openai

CHANGED = "answers as m-june when m is asked for.*from m-may"


def test_a_run_stops_when_the_model_changes_and_goes_on_when_it_is_back(ask):
    with serve_openai(model=lambda number: "m-may" if number <= 5 else "m-june") as server:
        with pytest.raises(InputError, match=CHANGED):
            ask(server, concurrency=1)
        assert len(server.requests) == 6
        server.model = lambda _: "m-may"
        run = ask(server)
    assert len(server.requests) == 6 + 7
    assert run.metadata.served_model == "m-may"


def test_neither_a_shared_store_nor_a_finished_run_takes_another_models_answers(ask, tmp_path):
    shared = {"shots": 0, "answers_file": tmp_path / "shared.sqlite"}
    with serve_openai(model=lambda _: "m-may") as server:
        run = ask(server, **shared)
        server.model = lambda _: "m-june"
        with pytest.raises(InputError, match=CHANGED):
            ask(server, **shared, output_dir=tmp_path / "other", num_samples=2)
        with pytest.raises(InputError, match=CHANGED):
            load_model(run.folder, base_url=f"{server.url}/v1", allow_remote=True).predict(["the tip broke"])

        junes = {"shots": 0, "answers_file": tmp_path / "june.sqlite"}
        ask(server, **junes, output_dir=tmp_path / "june")
        with pytest.raises(InputError, match=r"answered by m-may.*holds answers of m-june"):
            ask(server, **junes)
    assert Run(tmp_path / "june").metadata.served_model == "m-june"
    assert Run(run.folder).metadata.served_model == "m-may"


def test_answers_that_name_no_model_are_kept_with_a_warning(ask, caplog):
    with serve_openai() as server:
        assert ask(server, max_eval_samples=4).metadata.served_model is None
        server.model = lambda _: "m-june"
        assert ask(server, overwrite=True).metadata.served_model == "m-june"
    assert len(server.requests) == 12
    assert "4 answer(s) do not say which model gave them" in caplog.text


def test_a_stored_file_of_answers_remembers_its_model(tmp_path):
    answers = shutil.copy(DATA / "stored" / "answers" / "served-model.sqlite", tmp_path)
    with serve_openai(model=lambda _: "m-june") as server:
        flags = ["--model=m", f"--base_url={server.url}/v1", "--max_validation_samples=0", "--shots=0"]
        flags += [f"--dataset={DATA / 'stored' / 'v1' / 'made'}", f"--answers_file={answers}"]
        few_shot.main([*flags, f"--output_dir={tmp_path / 'run'}"])
        assert server.requests == []
        with pytest.raises(InputError, match=CHANGED):
            few_shot.main([*flags, f"--output_dir={tmp_path / 'other'}", "--num_samples=2"])
    assert Run(tmp_path / "run").metadata.served_model == "m-may"


FILTERED = {"hate": {"filtered": False}, "violence": {"filtered": True}}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((200, {"choices": [choice(None, refusal="Not with sk-very-secret, sorry.")]}), "Not with *** sorry."),
        ((200, {"choices": [choice("", "content_filter") | {"content_filter_results": FILTERED}]}), "(violence)"),
        ((400, {"error": {"code": "content_filter", "innererror": {"content_filter_result": FILTERED}}}), "violence"),
        ((403, {"error": {"metadata": {"reasons": ["self-harm"], "flagged_input": "..."}}}), "flagged: self-harm"),
        ((403, {"error": {"message": "Project p may not use m."}}), "Project p may not use m."),
        ((404, {"error": {"message": "m was retired."}}), "m was retired."),
        ((400, {"object": "error", "message": "No route for pass-word."}), "No route for ***"),
        (429, "a wait of 9,000 s (HTTP 429: Daily limit reached. ***"),
    ],
)
def test_a_refusal_keeps_the_servers_reason_and_no_secret(ask, monkeypatch, tmp_path, fault, reason):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    habits = {"fault": lambda *_: fault, "fault_headers": {"Retry-After": "9000"}, "message": "Daily limit reached."}
    with serve_openai(**habits) as server, pytest.raises((InputError, SystemExit)) as ending:
        address = server.url.replace("//", "//me:pass-word@") if "route" in reason else server.url
        ask(base_url=f"{address}/v1", max_eval_samples=1)
    assert reason in str(ending.value)
    for secret in ("very-secret", "pass-word"):
        assert secret not in repr((ending.value, contents(tmp_path)))
