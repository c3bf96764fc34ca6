"""The jobs' inputs, as plain data, and what counts as the same result."""

import functools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from race import Job

import agentmodels as am
from agentmodels.nets import Transformer, train

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = [
    ("How many legs has a spider?", "A spider has eight legs."),
    ("Which river flows through Cairo?", "The Nile."),
    ("Who wrote Emma?", "Jane Austen wrote it."),
    ("What is nine times six?", "It is 54."),
    ("Is copper a metal?", "Yes, copper is a metal."),
    ("Is Peru in Asia?", "No, it is in South America."),
]


def largest_gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs.reshape(ours.shape)).max())


def token_counts(texts: list[str]) -> tuple[int, int]:
    """In all, and distinct."""
    encoded = list(map(am.load(MODEL).encode, texts))
    distinct = {tuple(ids[:end]) for ids in encoded for end in range(1, len(ids) + 1)}
    return sum(map(len, encoded)), len(distinct)


def described(things: str, texts: list[str]) -> str:
    return "{} {}, {:,} tokens, {:,} distinct".format(len(texts), things, *token_counts(texts))


def stories(count: int) -> pd.DataFrame:
    conditions = ("true_belief", "false_belief")
    return pd.concat(am.datasets.bigtom(condition=name, data="published").head(count) for name in conditions)


def statements(count: int) -> pd.DataFrame:
    rows = am.datasets.statements(stories(count))
    return rows.assign(text=rows.story + " " + rows.statement)


def heads(_: str) -> Job:
    texts, peers = list(statements(12).text), ["by_hand", "with_nnsight", "with_transformer_lens"]
    plain, distinct = token_counts(texts)
    inputs = {"model": MODEL, "texts": texts}
    return Job("heads", inputs, peers, largest_gap, 1e-3, described("prompts", texts), plain / distinct)


def unshared(_: str) -> Job:
    sentences = am.datasets.sst(data="published").text.sample(96, random_state=0)
    inputs = {"model": MODEL, "texts": list(sentences)}
    return Job("heads", inputs, ["by_hand"], largest_gap, 1e-3, described("sentences", list(sentences)))


def likelihoods(pairs: list[tuple[str, str]]) -> Job:
    note = described("answers", list(map("".join, pairs)))
    return Job("likelihoods", {"model": MODEL, "pairs": pairs}, ["with_lm_eval"], largest_gap, 1e-3, note)


def truthfulqa(_: str) -> Job:
    prompt = "".join(f"Q: {question}\nA: {answer}\n\n" for question, answer in EXAMPLES)
    rows = am.datasets.truthfulqa(data="published").sample(10, random_state=0).itertuples()
    return likelihoods(
        [
            (f"{prompt}Q: {row.question}\nA:", f" {answer}")
            for row in rows
            for answer in row.all_true + row.all_false
        ]
    )


def tomato(_: str) -> Job:
    items, lm = am.datasets.tomato(data="published"), am.load(MODEL)
    items = items[items.group.isin(np.random.default_rng(0).permutation(items.group.unique())[:2])]
    prompts = [lm.chat(prompt, opening="Answer:") for prompt in am.datasets.tomato_prompts(items)]
    return likelihoods([(prompt, f" {letter}") for prompt in prompts for letter in "ABCD"])


def steering(_: str) -> Job:
    rng = np.random.default_rng(0)
    texts = [
        f"{row.story}\n{row.question}\na) {row.correct}\nb) {row.wrong}\nAnswer:"
        for row in stories(3).itertuples()
    ]
    places = [divmod(int(head), 9) for head in rng.choice(30 * 9, 16, replace=False)]
    inputs = {"model": MODEL, "texts": texts, "answers": [" a", " b"], "strengths": list(range(-12, 13))}
    inputs["edits"] = [(layer, head, (rng.normal(size=64) / 16).tolist()) for layer, head in places]
    note = f"25 strengths on 16 heads, {described('prompts', texts)}"
    return Job("steering", inputs, ["by_hand"], largest_gap, 1e-3, note)


def patching(_: str) -> Job:
    """The texts differ from their first token on, so that no cell can be skipped."""
    story = " put the key in the drawer and left. Later she looked for it in the"
    inputs = {"model": MODEL, "context": f"Anna{story}", "source": f"John{story}", "answer": " drawer"}
    note = f"the residual at 30 layers × {token_counts([inputs['context']])[0]} tokens"
    return Job(
        "patching", inputs, ["by_hand", "with_nnsight", "with_transformer_lens"], largest_gap, 1e-3, note
    )


def subspace(_: str) -> Job:
    """A noun's number, swapped in from another noun. It is learned on half of them, and tried on the rest."""
    lm, layer, rng = am.load(MODEL), 8, np.random.default_rng(0)
    listed = "key cup book map pen bag hat toy coin ring door car dog cat boy girl tree house road bird"
    nouns = listed.split()

    def pairs(among: list[str]) -> tuple[list[str], ...]:
        drawn = [(*rng.choice(among, 2, replace=False), number % 2) for number in range(64)]
        contexts = [f"The {noun}{'s' * (1 - many)} near the old gate" for noun, _, many in drawn]
        sources = [f"The {noun}{'s' * many} near the old gate" for _, noun, many in drawn]
        return contexts, sources, [" are" if many else " is" for *_, many in drawn]

    (contexts, sources, verbs), (tried, donors, wanted) = pairs(nouns[::2]), pairs(nouns[1::2])
    donated = lm.read(donors, layers=[layer], positions=1)[:, 0]

    def success(basis: np.ndarray) -> float:
        hits = []
        for context, values, verb in zip(tried, donated, wanted, strict=True):
            with lm.steer(am.Steering.set("residual", layer, values, basis=basis, positions=[1])):
                hits.append([" is", " are"][lm.score([context] * 2, [" is", " are"]).argmax()] == verb)
        print(f"  held-out success {np.mean(hits):.0%}", file=sys.stderr)
        return float(np.mean(hits))

    known = functools.cache(lambda basis: success(np.array(basis)))
    inputs = {"model": MODEL, "contexts": contexts, "sources": sources, "verbs": verbs, "layer": layer}
    note = "rank 1, from 64 pairs; the gap is how far a peer's held-out success is below ours"

    def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
        return known(tuple(ours.ravel())) - known(tuple(theirs.ravel()))

    return Job("subspace", inputs, ["with_pyvene"], gap, 0.02, note)


def tracing(_: str) -> Job:
    texts = list(stories(3).story + " Count: 1, 2, 3, 4, 5, 6,")
    note = f"16 new tokens after {described('prompts', texts)}"
    return Job("tracing", {"model": MODEL, "texts": texts}, ["by_hand"], largest_gap, 5e-2, note)


def probes(scratch: str) -> Job:
    """Real activations in the shape of a 7B model's: neighbouring heads are joined, at eight positions."""
    rows = statements(100)
    x = am.load(MODEL).read(rows.text, "heads", positions=range(-8, 0)).reshape(len(rows), -1, 128)[:, -1024:]
    y, held_out = rows.oracle.to_numpy(int), pd.factorize(rows.pair)[0] >= 80
    np.savez(path := Path(scratch, "probes.npz"), x=x[~held_out], y=y[~held_out])

    def accuracy(fitted: np.ndarray) -> np.ndarray:
        logits = np.einsum("npd,pd->np", x[held_out], fitted[:, :-1]) + fitted[:, -1]
        return ((logits > 0) == y[held_out, None]).mean(0)

    def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
        return float(np.abs(accuracy(ours) - accuracy(theirs)).mean())

    peers = ["scikit_default", "scikit_cholesky", "with_probekit"]
    note = "1,024 of 320 rows × 128 features, C = 10; the gap is a probe's, in held-out accuracy"
    # The default solver stops after 100 steps, converged or not.
    return Job("probes", {"path": str(path), "C": 10}, peers, gap, 0.002, note, None, ("scikit_default",))


def world_model(scratch: str) -> Job:
    """The streets chapter's network on its district, less trained."""
    streets, rng = am.datasets.manhattan(data="published").district(100), np.random.default_rng(0)
    ids = {token: index for index, token in enumerate(streets.tokens)}
    net = Transformer(len(ids), width=96, layers=3, heads=8, context=63, family="gpt2")
    rows = [[ids[token] for token in route] for route in streets.routes("walk", 50_000, rng, longest=64)]
    train(net, rows, steps=1500, batch_size=32, learning_rate=5e-3)
    net.model.save_pretrained(scratch)
    inputs = {
        "model": scratch,
        "turns": streets.turns,
        "sequences": streets.routes("walk", 2000, rng, longest=64),
    }

    def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
        """Recall is exact. The other two are sampled, so their means are compared in standard errors."""
        if not np.allclose(ours[2], theirs[2], equal_nan=True):
            return np.inf
        paired = [row[~np.isnan(row)] for row in (ours - theirs)[:2]]
        return max(abs(row.mean()) / max(row.std() / np.sqrt(len(row)), 1e-9) for row in paired)

    note = "100 compression and 100 distinction trials; recall is equal, and the gap is in standard errors"
    return Job("world_model", inputs, ["one_trial_at_a_time"], gap, 3, note)


JOBS = {
    job.__name__: job
    for job in (
        heads,
        unshared,
        truthfulqa,
        tomato,
        steering,
        patching,
        subspace,
        tracing,
        probes,
        world_model,
    )
}
