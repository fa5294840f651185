"""A loopback OpenAI-compatible server with the habits that real ones are reported to have."""

import json
import math
import random
import re
import threading
import time

from tests.servers import Handler, serving


def logprobs_of(text, logprob=-0.25, rival=-2.0, pattern=r"\s*[AE]|\d\d|\s*\S|\s+"):
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": token, "logprob": logprob}, {"token": "x", "logprob": rival}],
        }
        for token in re.findall(pattern, text)
    ]


def choice(text, finish="stop", **message):
    return {
        "message": {"content": text, **message},
        "finish_reason": finish,
        "logprobs": {"content": logprobs_of(text or "")},
    }


def copy_the_nearest_example(body):
    """A model that answers with the codes of its last example."""
    codes = re.findall(r"Its codes:\n((?:[AE]\d+\n)+)", body["messages"][-1]["content"]) or ["A24"]
    return choice(codes[-1].strip())


def think_and_copy(body):
    """A model that reasons, copies its last example, leaves codes out of its samples, and judges a proposed code."""
    question = body["messages"][-1]["content"]
    rng = random.Random(None if body.get("temperature") else question)
    reasoning = "The report is like the example." + " Wait, is it?" * rng.randrange(3)
    if "True or False" in question:
        chance = rng.uniform(0.55, 0.95)
        answer = "True"
        top = [{"token": "True", "logprob": math.log(chance)}, {"token": "False", "logprob": math.log(1 - chance)}]
        tokens = [top[0] | {"top_logprobs": top}]
    else:
        codes = copy_the_nearest_example(body)["message"]["content"].split()
        answer = "\n".join(code for code in codes if not body.get("temperature") or rng.random() < 0.8)
        tokens = logprobs_of(answer, -rng.uniform(0.15, 0.5))
    thought = logprobs_of(f"<think>{reasoning}</think>", -1, pattern=r"</?think>|\s*[^\s<]+")
    return choice(answer, reasoning_content=reasoning) | {"logprobs": {"content": thought + tokens}}


class OpenAiHandler(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, body = self.server, json.loads(self.body())
        key = self.headers["Authorization"].removeprefix("Bearer ")
        with server.lock:
            server.requests.append(body)
            fault = server.fault(len(server.requests), body)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.slow if fault == "time-out" else server.delay)
        with server.lock:
            server.in_flight -= 1
        if server.key not in (None, key):
            return self.reply({"error": {"message": f"Incorrect API key provided: {key}"}}, 401)
        if refused := next((name for name in server.refuses if name in body), None):
            advice = " Use 'max_completion_tokens' instead." * (refused == "max_tokens")
            return self.reply(
                {"error": {"message": f"Unsupported parameter: '{refused}'.{advice}", "param": refused}}, 400
            )
        if isinstance(fault, int):
            return self.reply({"error": {"message": f"{server.message} ({key})"}}, fault, server.fault_headers)
        if isinstance(fault, tuple):  # a status and a body
            return self.reply(fault[1], fault[0])
        if fault:
            return self.reply(b"<html>Bad gateway")
        choices = [server.answer(body) for _ in range(1 if server.ignores_n else body.get("n", 1))]
        server.answered.append(json.dumps(body))
        response = {"choices": [one if body.get("logprobs") else one | {"logprobs": None} for one in choices]}
        if server.model:
            response["model"] = server.model(len(server.answered))
        if server.usage:
            response["usage"] = server.usage(body)
        return self.reply(response)


def serve_openai(**habits):
    usual = {
        "answer": copy_the_nearest_example,
        "fault": lambda *_: None,
        "refuses": (),
        "ignores_n": False,
        "key": None,
        "usage": None,
        "model": None,  # takes the number of the answer
    }
    usual |= {"delay": 0, "slow": 1, "fault_headers": {}, "message": "No."}
    counters = {"requests": [], "answered": [], "in_flight": 0, "most_in_flight": 0, "lock": threading.Lock()}
    return serving(OpenAiHandler, **usual | habits | counters)
