"""GEPA rewriting a system prompt, with its default settings and a budget of model calls."""

import contextlib
import json
import os
import time

import gepa
import openai
from gepa.adapters.default_adapter.default_adapter import EvaluationResult

from selfrelease.cache import Cache, key_of


class CountedModel:
    """Replies are kept by their place in the seeded run, so a rerun replays up to where it ended."""

    def __init__(self, cache):
        self.cache, self.calls, self.seconds = cache, 0, 0
        self.client = openai.OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "no-key"))

    def reply(self, messages, **parameters):
        self.calls += 1
        key = key_of(self.calls, messages, parameters)
        if not self.cache.get(key):
            started = time.monotonic()
            completion = self.client.chat.completions.create(
                model=os.environ["SELFRELEASE_MODEL"], messages=messages, **parameters
            )
            text = completion.choices[0].message.content or ""
            self.cache.put(key, json.dumps([text, time.monotonic() - started]).encode())
        text, seconds = json.loads(self.cache.get(key))
        self.seconds += seconds
        return text

    def answer(self, messages):
        return self.reply(messages, temperature=0)

    def reflect(self, prompt):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self.reply(messages, max_tokens=1000)


def exact(data, response):
    if response.strip() == data["answer"]:
        return EvaluationResult(1.0, "The answer is right.")
    return EvaluationResult(0.0, f"The answer must be exactly {data['answer']!r}, with nothing added.")


def optimise(prompt, cases, calls, folder):
    """GEPA looks at its budget between iterations, so it may go over."""
    examples = [
        {"input": case["input"], "answer": case["expected"], "additional_context": {}} for case in cases
    ]
    with contextlib.closing(Cache(folder)) as cache:
        model = CountedModel(cache)
        result = gepa.optimize(
            seed_candidate={"system_prompt": prompt},
            trainset=examples,
            task_lm=model.answer,
            reflection_lm=model.reflect,
            evaluator=exact,
            stop_callbacks=lambda state: model.calls >= calls,
        )
    figures = {"calls": model.calls, "minutes": round(model.seconds / 60), "stop": "budget"}
    return result.best_candidate["system_prompt"], figures
