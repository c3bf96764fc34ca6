"""Many L2-penalised logistic regressions, solved together by Newton's method in float64."""

import math
from collections.abc import Callable
from functools import partial

import torch
from scipy.linalg import helmert

from agentmodels._errors import AgentModelsError

_MAX_STEPS = 200
_LARGEST_EXACT_SYSTEM = 2500
# The Hessian only sets the direction, and the float64 gradient decides where the steps end. So it may be in
# float32 up to this condition number, and is kept until some logit has moved this far.
_FLOAT32_CONDITION, _STALE_LOGITS = 1e6, 0.1


def class_basis(classes: int) -> torch.Tensor:
    """[class, class - 1]: maps free weights to class logits that sum to zero.

    Softmax ignores a shift of all logits, which would make the Hessian singular. The scale gives
    scikit-learn's penalty: on one vector for two classes, and on one vector a class for more.
    """
    if classes == 2:
        return torch.tensor([[-0.5], [0.5]], dtype=torch.float64)
    return torch.from_numpy(helmert(classes).T.copy())


def solve(x: torch.Tensor, onehot: torch.Tensor, strength: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Weights [probe, feature, class] and biases [probe, class] for x [probe, row, feature]."""
    mean = x.mean(1, keepdim=True)
    x = x - mean
    features, expand = x, None
    if x.shape[2] > x.shape[1]:
        # The weights lie in the span of the rows, so solve in an orthonormal basis of that span.
        values, vectors = torch.linalg.eigh(x @ x.mT)
        kept = values > values[:, -1:] * 1e-13
        features = vectors * torch.where(kept, values.sqrt(), 0)[:, None]
        expand = vectors * torch.where(kept, values.rsqrt(), 0)[:, None]
    theta = _minimise(torch.nn.functional.pad(features, (0, 1), value=1.0), onehot, strength)
    weight = theta[:, :-1] if expand is None else x.mT @ (expand @ theta[:, :-1])
    return weight, theta[:, -1] - (mean @ weight)[:, 0]


def _minimise(x: torch.Tensor, onehot: torch.Tensor, strength: float) -> torch.Tensor:
    basis = class_basis(onehot.shape[1]).to(x.device)
    penalty = x.new_full((x.shape[2], 1), 1 / strength)
    penalty[-1] = 0  # the bias is not penalised

    def loss(logits: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        return -(logits.log_softmax(-1) * onehot).sum((1, 2)) + 0.5 * (penalty * theta**2).sum((1, 2))

    solved = x.new_zeros(len(x), x.shape[2], basis.shape[1])
    active, theta = torch.arange(len(x), device=x.device), solved.clone()
    logits, factor, drift = x @ theta @ basis.T, None, 0.0
    rough = x.float() if x.square().sum((1, 2)).max() * strength < _FLOAT32_CONDITION else x
    for _ in range(_MAX_STEPS):
        probs, before = logits.softmax(-1), loss(logits, theta)
        gradient = x.mT @ ((probs - onehot) @ basis) + penalty * theta
        if theta[0].numel() > _LARGEST_EXACT_SYSTEM:
            step = _conjugate_gradient(partial(_hessian_times, x, probs, basis, penalty), gradient)
        else:
            if factor is None or drift > _STALE_LOGITS:
                factor, drift = _factor(rough, x, probs, basis, penalty), 0.0
            step = _solved_with(factor, gradient)
        decrement, change = (gradient * step).sum((1, 2)), x @ step @ basis.T
        done = decrement <= 1e-11 * before + 1e-14
        size = x.new_ones(len(x), 1, 1)
        for _ in range(50):
            gain = before - loss(logits - size * change, theta - size * step)
            too_far = ~done & (gain < 1e-4 * size.flatten() * decrement)
            if not too_far.any():
                break
            size[too_far] /= 2
        theta, logits = theta - size * step, logits - size * change
        drift += float((size * change).abs().max()) * 2
        solved[active] = theta
        if done.all():
            return solved @ basis.T
        # Copying the rest costs more than carrying a few that are done.
        if done.sum() * 2 >= len(done):
            x, rough, theta, logits, active = (part[~done] for part in (x, rough, theta, logits, active))
            factor = None if factor is None else factor[~done]
    raise AgentModelsError("A probe did not converge. Scale the features, or use a smaller C.")


def _factor(
    rough: torch.Tensor, x: torch.Tensor, probs: torch.Tensor, basis: torch.Tensor, penalty: torch.Tensor
) -> torch.Tensor:
    """The Hessian's Cholesky factor, from `rough` if its precision allows."""
    count, width, free = len(x), x.shape[2], basis.shape[1]
    # Each row's covariance of the basis under its probabilities, centred first so that it cannot go negative.
    centred = basis - (probs @ basis)[:, :, None]

    def block(i: int, j: int) -> torch.Tensor:
        curvature = (probs * centred[..., i] * centred[..., j]).sum(-1, keepdim=True)
        return rough.mT @ (curvature.to(rough.dtype) * rough)

    if free == 1:
        hessian = block(0, 0)
    else:
        hessian = rough.new_empty(count, free, width, free, width)
        for i in range(free):
            for j in range(i + 1):
                hessian[:, i, :, j] = hessian[:, j, :, i] = block(i, j)
        hessian = hessian.view(count, free * width, free * width)
    hessian.diagonal(dim1=1, dim2=2).mul_(1 + 1e-12).add_(penalty.flatten().repeat(free) + 1e-14)
    factor: torch.Tensor
    factor, failed = torch.linalg.cholesky_ex(hessian, check_errors=rough.dtype == x.dtype)
    return _factor(x, x, probs, basis, penalty) if failed.any() else factor


def _solved_with(factor: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    count, width, free = gradient.shape
    step: torch.Tensor = gradient.mT.reshape(count, -1, 1).to(factor.dtype)
    step = torch.linalg.solve_triangular(factor, step, upper=False)
    step = torch.linalg.solve_triangular(factor.mT, step, upper=True)
    return step.to(gradient.dtype).reshape(count, free, width).mT


def _hessian_times(
    x: torch.Tensor, probs: torch.Tensor, basis: torch.Tensor, penalty: torch.Tensor, vector: torch.Tensor
) -> torch.Tensor:
    change = probs * (x @ vector @ basis.T)
    return x.mT @ ((change - probs * change.sum(-1, keepdim=True)) @ basis) + penalty * vector


def _conjugate_gradient(times: Callable[[torch.Tensor], torch.Tensor], target: torch.Tensor) -> torch.Tensor:
    def dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a * b).sum((1, 2), keepdim=True)

    solution, residual, direction = torch.zeros_like(target), target, target
    norm = dot(target, target)
    enough, tiny = 1e-4 * norm, math.ulp(0.0)
    for _ in range(1000):
        product = times(direction)
        size = norm / dot(direction, product).clamp(min=tiny)
        solution, residual = solution + size * direction, residual - size * product
        previous, norm = norm, dot(residual, residual)
        if (norm <= enough).all():
            break
        direction = residual + norm / previous.clamp(min=tiny) * direction
    return solution
