"""Stops a training, on all ranks at once, at the first step whose loss or gradient is not finite."""

from typing import Any

import torch


class DivergenceError(ArithmeticError):
    """Its message says what was not finite, and at which step."""


class DivergenceCheck:
    """Mixed into a Transformers trainer. The check comes before the step's checkpoint, so none holds such weights."""

    accelerator: Any
    state: Any
    is_deepspeed_enabled: bool
    _step_loss: Any = 0.0

    def training_step(self, *arguments: Any, **options: Any) -> Any:
        loss = super().training_step(*arguments, **options)  # type: ignore[misc]
        # Not checked here: a rank that stopped alone would leave the others waiting for its gradients.
        self._step_loss = self._step_loss + loss
        return loss

    def _get_grad_norm(self, model: Any, grad_norm: Any = None) -> Any:
        """The trainer calls this once a step, after the last backward pass."""
        grad_norm = super()._get_grad_norm(model, grad_norm)  # type: ignore[misc]
        loss = self._step_loss
        self._step_loss = 0.0
        norm = grad_norm.full_tensor() if hasattr(grad_norm, "full_tensor") else grad_norm
        if self.is_deepspeed_enabled and self.accelerator.optimizer_step_was_skipped:
            norm = torch.nan  # DeepSpeed has found the same, and reports the norm of an earlier step
        values = torch.stack([loss.float(), torch.as_tensor(norm, dtype=torch.float32, device=loss.device)])
        bad_losses, bad_gradients = self.accelerator.reduce((~values.isfinite()).float(), "sum").tolist()
        step = self.state.global_step + 1
        if bad_losses:
            raise DivergenceError(f"The loss of step {step} is not finite")
        # In fp16, gradients overflow by design: the loss scaler skips the step and lowers its scale.
        if bad_gradients and self.accelerator.mixed_precision != "fp16":
            raise DivergenceError(f"The gradient of step {step} is not finite")
        return grad_norm
