from functools import partial

import numpy as np
import transformers
from batching import Ways

import agentmodels as am


def heads(model: str, texts: list[str]) -> Ways:
    lm = am.load(model, cache=False)
    return {"read": lambda: lm.read(texts, "heads")}


def likelihoods(model: str, pairs: list[tuple[str, str]]) -> Ways:
    lm = am.load(model, cache=False)
    return {"score": lambda: lm.score(*zip(*pairs, strict=True))}


def steering(model: str, texts: list[str], answers: list[str], strengths: list[int], edits: list) -> Ways:
    lm = am.load(model, cache=False)

    def run() -> np.ndarray:
        push = sum(am.Steering.add("heads", layer, vector, head=head) for layer, head, vector in edits)
        sweep = lm.sweep([text for text in texts for _ in answers], answers * len(texts))
        return sweep.score([strength * push for strength in strengths])

    return {"sweep": run}


def probes(path: str, C: float) -> Ways:
    x, y = np.load(path).values()

    def run() -> np.ndarray:
        fitted = am.fit_probes(x, y, C=C)
        return np.hstack([fitted.weight[:, 0], fitted.bias])

    return {"fit_probes": run}


def world_model(model: str, turns: dict, sequences: list) -> Ways:
    streets, settings = am.Streets(turns), {"sequences": sequences, "max_length": 64}
    subject = am.SequenceModel(transformers.AutoModelForCausalLM.from_pretrained(model), streets.tokens)

    def run() -> list[np.ndarray]:
        scores = am.compression(streets, subject, **settings), *am.distinction(streets, subject, **settings)
        return [score.outcomes for score in scores]

    return {"automata": run}


def patching(model: str, context: str, source: str, answer: str) -> Ways:
    lm = am.load(model, cache=False)
    return {"patch": lambda: lm.patch([context], [source], [answer])}


def subspace(model: str, contexts: list[str], sources: list[str], verbs: list[str], layer: int) -> Ways:
    lm = am.load(model, cache=False)
    learn = partial(lm.learn_subspace, contexts, sources, verbs, layer, positions=[1])
    return {"by default": learn} | {
        f"{steps} steps at {rate}": partial(learn, steps=steps, learning_rate=rate)
        for steps in (8, 16, 32)
        for rate in (0.1, 0.4)
    }


def tracing(model: str, texts: list[str]) -> Ways:
    lm = am.load(model, cache=False)
    return {"trace": lambda: lm.trace(texts, layers=[10], max_new_tokens=16).activations}
