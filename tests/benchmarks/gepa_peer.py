"""GEPA rewriting a system prompt, with a budget of model calls."""

import contextlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import gepa
import openai
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult

from selfrelease.core.cache import Cache
from selfrelease.core.keys import key_of

CALLS_AT_ONCE = 8
ANSWER_TOKENS = 24
"""Several times the longest label, so a cut changes no score."""
MINIBATCH = 10
"""With the default of 3, a small model's long reflections take up hours."""


class CountedModel:
    """Replies are kept by their place in the seeded run, so a rerun replays up to where it ended."""

    def __init__(self, cache):
        self.cache, self.calls, self.tokens = cache, 0, []
        self.client = openai.OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "no-key"), timeout=3600)

    def answer_all(self, conversations):
        """The first goes alone, so that the server has read the shared prompt before the rest come."""
        places = range(self.calls + 1, self.calls + 1 + len(conversations))
        self.calls += len(conversations)

        def answer(place, messages):
            return self._reply(place, messages, temperature=0, max_tokens=ANSWER_TOKENS)

        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            return [answer(places[0], conversations[0]), *pool.map(answer, places[1:], conversations[1:])]

    def reflect(self, prompt):
        self.calls += 1
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self._reply(self.calls, messages, max_tokens=1000)

    def _reply(self, place, messages, **parameters):
        key = key_of(place, messages, parameters)
        if not self.cache.get(key):
            completion = self.client.chat.completions.create(
                model=os.environ["SELFRELEASE_MODEL"], messages=messages, **parameters
            )
            text = completion.choices[0].message.content or ""
            self.cache.put(key, json.dumps([text, completion.usage.total_tokens]).encode())
        text, tokens = json.loads(self.cache.get(key))
        self.tokens.append(tokens)
        return text


class ConcurrentAdapter(DefaultAdapter):
    """GEPA's own adapter calls a function one case at a time, and LiteLLM several at once."""

    def __init__(self, model):
        super().__init__(model=lambda messages: next(self._answers), evaluator=exact)
        self._counted = model

    def evaluate(self, batch, candidate, capture_traces=False):
        system = {"role": "system", "content": candidate["system_prompt"]}
        conversations = [[system, {"role": "user", "content": each["input"]}] for each in batch]
        self._answers = iter(self._counted.answer_all(conversations))
        return super().evaluate(batch, candidate, capture_traces)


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
        model, started = CountedModel(cache), time.monotonic()
        result = gepa.optimize(
            seed_candidate={"system_prompt": prompt},
            trainset=examples,
            adapter=ConcurrentAdapter(model),
            reflection_lm=model.reflect,
            reflection_minibatch_size=MINIBATCH,
            stop_callbacks=lambda state: model.calls >= calls,
        )
    minutes = round((time.monotonic() - started) / 60)  # of this process: replayed calls take none
    figures = {"calls": model.calls, "tokens": sum(model.tokens), "minutes": minutes, "stop": "budget"}
    return result.best_candidate["system_prompt"], figures
