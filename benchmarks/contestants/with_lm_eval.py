from functools import partial

from batching import Ways
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM


def likelihoods(model: str, pairs: list[tuple[str, str]]) -> Ways:
    """Its `logits_cache` is on, so answers of one token share a pass."""
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]

    def run(peer: HFLM) -> list[float]:
        return [score for score, _ in peer.loglikelihood(requests, disable_tqdm=True)]

    return {
        f"batches of {size}": partial(run, HFLM(model, device="cpu", dtype="float32", batch_size=size))
        for size in (1, 8)
    }
