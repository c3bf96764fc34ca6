"""The metrics on Hugging Face's `generate`, with a trial's samples in one batch. The world's code is ours."""

import numpy as np
import torch
import transformers
from batching import Ways

import agentmodels as am

EPSILON, TRIALS = 0.01, 100


def world_model(model: str, turns: dict, sequences: list) -> Ways:
    streets, net = am.Streets(turns), transformers.AutoModelForCausalLM.from_pretrained(model)
    tokens = streets.tokens
    ids, end = {token: index for index, token in enumerate(tokens)}, tokens.index("end")

    def room(pair: tuple) -> int:
        return net.config.n_positions + 1 - max(map(len, pair))

    def sampled(pair: tuple, count: int) -> list[list[int]]:
        prefix = torch.tensor([[ids[token] for token in pair[0]]])
        rows = net.generate(
            prefix, attention_mask=torch.ones_like(prefix), do_sample=True, top_k=0, epsilon_cutoff=EPSILON,
            num_return_sequences=count, max_new_tokens=room(pair), eos_token_id=end, pad_token_id=end,
        )[:, prefix.shape[1] :].tolist()  # fmt: skip
        return [row[: row.index(end) + 1] if end in row else row for row in rows]

    def accepted(prefix: tuple, rows: list[list[int]]) -> list[int]:
        """How many tokens of each continuation."""
        start, width = [ids[token] for token in prefix], max(map(len, rows))
        whole = torch.tensor([start + row + [end] * (width - len(row)) for row in rows])
        odds = net(whole[:, :-1], use_cache=False, logits_to_keep=width).logits.softmax(-1)
        passed = odds.gather(2, whole[:, len(start) :, None])[..., 0] > EPSILON
        return list(map(min, passed.cumprod(1).sum(1).tolist(), map(len, rows)))

    def cuts(pair: tuple, count: int) -> list[tuple[str, ...]]:
        rows = sampled(pair, count)
        lengths = zip(rows, accepted(pair[1], rows), strict=True)
        return [tuple(tokens[index] for index in row[: n + 1]) for row, n in lengths if n < len(row)]

    def precision(pair: tuple) -> float:
        legal = [[am.state_after(streets, side + cut) is not None for side in pair] for cut in cuts(pair, 5)]
        return np.mean([first and not second for first, second in legal]) if legal else np.nan

    def recall(pair: tuple) -> float:
        states = [am.state_after(streets, side) for side in pair]
        boundary = am.boundary(streets, *states, max_length=min(5, room(pair)))
        if not (rows := [[ids[token] for token in way] for way in boundary]):
            return np.nan
        first, second = (np.equal(accepted(side, rows), list(map(len, rows))) for side in pair)
        return np.mean(first & ~second)

    @torch.no_grad()
    def run() -> list[list[float]]:
        torch.manual_seed(0)
        same, apart = (
            am.automata.prefix_pairs(streets, TRIALS, same_state=meet, sequences=sequences)
            for meet in (True, False)
        )
        return [[not cuts(pair, 30) for pair in same], list(map(precision, apart)), list(map(recall, apart))]

    return {"generate": run}
