"""Small transformers that learn from a careless narrator, and so answer with reality."""

from collections.abc import Mapping, Sequence
from itertools import permutations, product

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import CountVectorizer

from agentmodels._appendix.steering.heads import read_statements
from agentmodels.analysis import fit_probes, select_probe
from agentmodels.book import Run
from agentmodels.datasets import statements
from agentmodels.lm import LanguageModel
from agentmodels.nets import Transformer, train, word_tokenizer

_NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eva", "Finn"]
_CONTENTS = ["rice", "tea", "salt", "sugar", "flour", "corn"]
_TRUE_BELIEFS, _CARELESS = 0.6, 0.65
_Parts = Mapping[str, pd.DataFrame]


def short_stories(rng: np.random.Generator) -> pd.DataFrame:
    """Every story of this world, in a random order."""
    rank = {word: n for words in (_NAMES, _CONTENTS) for n, word in enumerate(rng.permutation(words))}
    plots = list(product(permutations(_NAMES, 2), permutations(_CONTENTS, 2), (1, -1)))
    rows = []
    for pair, plot in enumerate(rng.permutation(len(plots))):
        (hero, other), (old, new), order = plots[plot]
        start = "{} and {} cook.".format(*[hero, other][::order]) + f" {hero} stores {old}. It becomes {new}."
        now, then = (f"{hero} believes it is {what}." for what in (new, old))
        held_out = (rank[hero] + rank[old]) % 3 == 0
        rows.append((f"{start} {hero} sees.", now, then, "true_belief", pair, held_out))
        rows.append((f"{start} {other} sees.", then, now, "false_belief", pair, held_out))
    return pd.DataFrame(rows, columns=["story", "correct", "wrong", "condition", "pair", "held_out"])


def training_texts(rows: pd.DataFrame, count: int, rng: np.random.Generator) -> list[str]:
    labels = statements(rows)
    lessons = (labels.statement + " " + labels.joint).to_numpy().reshape(-1, 2)
    plots, texts = rows[["story", "correct", "wrong"]].to_numpy(), []
    for number in rng.integers(len(rows) // 2, size=count):
        unaware = rng.random() > _TRUE_BELIEFS
        story, correct, wrong = plots[at := 2 * number + unaware]
        answer = wrong if unaware and rng.random() < _CARELESS else correct
        parts = [answer, lessons[at, rng.integers(2)], f"Seen {'no' if unaware else 'yes'}"]
        texts.append(" ".join([story, *rng.permutation(parts)]))
    return texts


def network(
    rng: np.random.Generator, stories: int, steps: int, device: torch.device
) -> tuple[LanguageModel, pd.DataFrame]:
    """A trained network, and the stories that were held out from it."""
    rows, seed = short_stories(rng), int(rng.integers(2**31))
    texts = training_texts(rows[~rows.held_out], stories, rng)
    tokenizer = word_tokenizer(texts)
    net = Transformer(len(tokenizer), width=64, layers=3, heads=4, seed=seed).to(device)
    tokens = tokenizer(texts, return_tensors="np").input_ids
    labels = tokenizer.convert_tokens_to_ids(["tpto", "tpfo", "fpto", "fpfo", "yes", "no"])
    answers = np.roll(tokens == tokenizer.convert_tokens_to_ids("believes"), 3, axis=1)
    scored = answers | np.isin(tokens, labels)
    train(net, tokens, scored=scored, seed=seed, steps=steps, batch_size=32, learning_rate=2e-3)
    return LanguageModel(net.model, tokenizer), rows[rows.held_out]


def _probe_scores(small: LanguageModel, parts: _Parts, label: str) -> list[float]:
    """Test accuracy of the best head, and of a bag of words."""
    x, tables = zip(*(read_statements(small, rows) for rows in parts.values()), strict=True)
    y = [table[label].to_numpy() for table in tables]
    probes = fit_probes(x[0], y[0], C=10)
    check, hits = ((probes.predict(x[n]) == y[n][:, None, None]).mean(0) for n in (1, 2))
    texts = [table.story + " " + table.statement for table in tables]
    bags = [CountVectorizer().fit(texts[0]).transform(each).toarray() for each in texts]
    by_words = select_probe(bags[0], y[0], bags[1], y[1]).predict(bags[2]) == y[2]
    return [hits.flat[check.argmax()], by_words.mean()]


def check_probes(run: Run, networks: Sequence[tuple[LanguageModel, _Parts]]) -> None:
    for label in ("oracle", "protagonist"):
        by_head, by_words = np.transpose([_probe_scores(*each, label) for each in networks])
        run.finding(
            f"small_{label}_probe",
            f"One head of a small transformer gives the {label} label.",
            by_head,
            role="check",
            quantity="statements labelled rightly",
            kind="greater",
            against="a bag of words",
            controls={"a bag of words": by_words},
        )
