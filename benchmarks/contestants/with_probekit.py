from functools import partial

import numpy as np
import torch
from batching import Ways
from probekit.fitters.batch.logistic import fit_logistic_batch


def probes(path: str, C: float) -> Ways:
    x, y = map(torch.from_numpy, np.load(path).values())
    x = x.transpose(0, 1).contiguous()

    def run(tolerance: float, chunk: int) -> torch.Tensor:
        # It divides the penalty by the number of rows, as it does the loss, so its C is scikit-learn's.
        fit = partial(fit_logistic_batch, c_param=C, tol=tolerance, normalize=False, solver="newton-cholesky")
        return torch.cat([torch.column_stack(fit(part, y).to_tensor()) for part in x.split(chunk)])

    return {
        f"tol {tolerance:g}, {chunk} at a time": partial(run, tolerance, chunk)
        for tolerance in (1, 1e-1, 1e-2)
        for chunk in (16, 64, 1024)
    }
