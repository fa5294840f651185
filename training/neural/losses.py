"""A classifier's losses. Each takes logits and 0/1 targets, reports by labels, and returns a loss for each pair."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from made_core.errors import InputError
from made_core.user_code import UserCode
from made_runs.task import Task

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def binary_cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none")


def focal(logits: torch.Tensor, targets: torch.Tensor, gamma: float = 2.0) -> torch.Tensor:
    """Cross-entropy times the probability of the wrong answer to the power `gamma` (Lin et al., 2017)."""
    margins = torch.where(targets > 0.5, logits, -logits)
    # As an exponential, since a power below 1 has an infinite slope where that probability rounds to 0.
    return -torch.exp(gamma * logsigmoid(-margins)) * logsigmoid(margins)


def asymmetric(
    logits: torch.Tensor,
    targets: torch.Tensor,
    gamma_positive: float = 0.0,
    gamma_negative: float = 4.0,
    margin: float = 0.05,
) -> torch.Tensor:
    """A focal loss that discounts absent labels more, and ignores those below `margin` (Ridnik et al., 2021)."""
    tiny = torch.finfo(logits.dtype).tiny
    shifted = (logits.sigmoid() - margin).clamp(min=tiny)
    complement = ((-logits).sigmoid() + margin).clamp(tiny, 1)
    absent = -(shifted**gamma_negative) * complement.log()
    return torch.where(targets > 0.5, focal(logits, targets, gamma_positive), absent)


def distribution_balanced(
    logits: torch.Tensor,
    targets: torch.Tensor,
    label_counts: torch.Tensor,
    n_train: int,
    *,
    alpha: float = 0.1,
    beta: float = 10.0,
    mu: float = 0.9,
    kappa: float = 0.05,
    negative_scale: float = 2.0,
    gamma: float = 2.0,
) -> torch.Tensor:
    """A focal loss that favours a report's rarest labels, and tolerates absent ones (Wu et al., 2020).

    Args:
        label_counts: The training reports with each label, out of `n_train`.
        alpha, beta, mu: A pair's weight is `alpha + sigmoid(beta * (share - mu))`. The share is the label's inverse
            count over the sum of the inverse counts of the report's labels.
        kappa: Each logit is lowered by this part of the log odds against its label.
        negative_scale: An absent label's logit is multiplied by this, and its loss divided by it.
        gamma: As in `focal`.
    """
    counts = torch.as_tensor(label_counts).to(logits).clamp(1, max(n_train - 1, 1))
    inverse = 1 / counts
    # A report without labels counts as having one that every report has.
    shares = inverse / (targets * inverse).sum(dim=1, keepdim=True).clamp(min=1 / n_train)
    weights = alpha + torch.sigmoid(beta * (shares - mu))
    shifted = logits - kappa * torch.log((n_train - counts).clamp(min=1) / counts)
    scales = torch.where(targets > 0.5, 1.0, negative_scale)
    return weights * focal(shifted * scales, targets, gamma) / scales


def named_loss(name: str, task: Task) -> Loss:
    """Returns one of the losses that `--loss` knows by name."""
    counts = torch.tensor(task.label_counts)
    losses: dict[str, Loss] = {
        "bce": binary_cross_entropy,
        "focal": focal,
        "asymmetric": asymmetric,
        "distribution-balanced": partial(distribution_balanced, label_counts=counts, n_train=task.n_train),
    }
    return losses[name]


def check_user_loss(code: UserCode, n_labels: int) -> None:
    """Loads the user's function, and tries it on a small batch, so that a mistake shows before a model loads."""
    function = code.load()
    contract = "A loss is function(logits, targets), and returns a tensor of the same shape: reports by labels."
    logits = torch.linspace(-2, 2, 3 * n_labels).reshape(3, n_labels).requires_grad_()
    targets = torch.eye(3, n_labels)
    try:
        losses = function(logits, targets)
    except Exception as error:
        raise InputError(f"{code.describe(error)}. {contract}") from None
    if not torch.is_tensor(losses):
        raise InputError(f"{code} returned a {type(losses).__name__}. {contract}")
    if losses.shape != logits.shape:
        raise InputError(
            f"{code} returned the shape {tuple(losses.shape)} for logits of {tuple(logits.shape)}. {contract} "
            "Leave out any mean or sum."
        )
    if not losses.requires_grad:
        raise InputError(f"{code} returned losses without a gradient. Compute them from the logits, in PyTorch.")
