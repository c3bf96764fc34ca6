"""Generated reviews with a hidden tone, and an mLSTM that is trained on them."""

from itertools import product

import numpy as np
import torch

from agentmodels.nets import MLSTM, ByteModel, train

OPINIONS = [["Dull.", "Weak.", "Awful.", "Flat."], ["Great.", "Fine.", "Lovely.", "Rich."]]
REMARKS = ["I saw it.", "We sat.", "It is new.", "Tom came."]
STARTS = [" ".join(remarks) for remarks in product(REMARKS, repeat=2)]


def review(tone: int, rng: np.random.Generator, whole: bool = True) -> str:
    """One that is not whole stops after two remarks, which give nothing away."""
    opines = rng.random(10) < 0.5 if whole else [*(rng.random(3) < 0.5), True, False, False]
    return " ".join(
        rng.choice(OPINIONS[tone if rng.random() < 0.97 else 1 - tone] if now else REMARKS) for now in opines
    )


def judge(texts: list[str]) -> list[bool]:
    blame, praise = ([sum(map(text.count, words)) for text in texts] for words in OPINIONS)
    return list(np.greater(praise, blame))


def learned(
    rng: np.random.Generator, units: int, steps: int, device: torch.device
) -> tuple[ByteModel, ByteModel, dict[str, list[str]], dict[str, np.ndarray]]:
    """A trained network, its untrained twin, and new texts and their tones by split."""
    counts = {"corpus": 8 * steps, "train": 200, "validation": 200, "test": 400}
    y = {split: rng.permutation(count) % 2 for split, count in counts.items()}
    texts = {split: [review(tone, rng, split == "corpus") for tone in y[split]] for split in y}
    seed = int(rng.integers(2**31))
    net, twin = (MLSTM(units, seed=seed).to(device) for _ in range(2))
    corpus = [*map(ByteModel.encode, texts.pop("corpus"))]
    train(net, corpus, seed=seed, steps=steps, batch_size=32, learning_rate=0.02)
    return ByteModel(net), ByteModel(twin), texts, y
