"""AdamW with a clipped gradient and a running average of the weights.

All weights lie end to end in one tensor, since on tensors this small an operation costs the same whatever its size.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw  # its class would load PyTorch's compiler, which takes longer than a small fit

from models.numerics.arrays import Floats

_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "fused": True, "amsgrad": False, "maximize": False}
_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 10
_EMA_DECAY = 0.95


class Optimizer:
    def __init__(self, initial: dict[str, Floats], device: str) -> None:
        def joined(parts: list[Floats]) -> Tensor:
            return torch.tensor(np.concatenate([part.ravel() for part in parts]), dtype=torch.float32, device=device)

        def by_name(whole: Tensor) -> dict[str, Tensor]:
            parts = zip(initial.items(), whole.split([values.size for values in initial.values()]), strict=True)  # type: ignore[no-untyped-call]
            return {name: part.view(values.shape).detach() for (name, values), part in parts}

        self._weights = joined(list(initial.values()))
        self._averaged = self._weights.clone()
        self._decays = _WEIGHT_DECAY * joined(
            [np.full(values.shape, not name.endswith(("bias", "precision")), float) for name, values in initial.items()]
        )
        self._means, self._squares = torch.zeros_like(self._weights), torch.zeros_like(self._weights)
        self._steps = self._weights.new_zeros(())
        self.weights = {name: values.requires_grad_() for name, values in by_name(self._weights).items()}
        self.averaged = by_name(self._averaged)

    def step(self, loss: Tensor, rate: float) -> None:
        """Raises `FloatingPointError` if the gradient is not finite."""
        parts = torch.autograd.grad(loss, list(self.weights.values()), materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        norm = gradient.norm().item()
        if not np.isfinite(norm):
            raise FloatingPointError
        gradient *= min(_MAX_GRADIENT_NORM / (norm + 1e-6), 1)
        self._weights.addcmul_(self._weights, self._decays, value=-rate)
        state = [self._means], [self._squares], [], [self._steps]  # type: ignore[var-annotated]
        adamw([self._weights], [gradient], *state, lr=rate, weight_decay=0, **_ADAMW)
        self._averaged.lerp_(self._weights, max(1 - _EMA_DECAY, 3 / (self._steps.item() + 2)))
