"""The operations in plain PyTorch: the readable definition, the GPU path and the tests' oracle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.numerics.arrays import Floats, Ints
from models.tlstm.backends.ops import Layer, Ops, Sparse


def cell(drive: Tensor, layer: Layer, h: Tensor, c: Tensor, discounts: Tensor) -> tuple[Tensor, Tensor]:
    """One step. `drive` is W x + b. T-LSTM's g(Δ) is the first discount and MF1's the second; otherwise they are 1."""
    short = torch.tanh(c @ layer.split + layer.split_bias)
    adjusted = c - short + discounts[:, :1] * short
    i, f, candidate, o = (drive + h @ layer.recurrent).chunk(4, dim=1)
    c = discounts[:, 1:] * torch.sigmoid(f) * adjusted + torch.sigmoid(i) * torch.tanh(candidate)
    return torch.sigmoid(o) * torch.tanh(c), c


def recur(drive: Tensor, layer: Layer, start: Tensor, discounts: Tensor, starts: Ints) -> tuple[Tensor, Tensor]:
    """Run the cell over sequences laid end to end, each from its row of `start`: (hidden state, memory).

    With the longest first, the patients still running are always the first few, so nothing is padded.
    """
    lengths = np.diff(starts)
    longest_first = np.argsort(-lengths, kind="stable")
    steps = [starts[longest_first[: (lengths > t).sum()]] + t for t in range(lengths.max(initial=1))]
    order = torch.as_tensor(np.concatenate(steps), device=drive.device)
    sizes = [len(running) for running in steps]
    h, c = start[torch.as_tensor(longest_first, device=drive.device)].chunk(2, dim=1)
    states = []
    for step_drive, step_discounts in zip(
        torch.split(drive[order], sizes), torch.split(discounts[order], sizes), strict=True
    ):
        h, c = cell(step_drive, layer, h[: len(step_drive)], c[: len(step_drive)], step_discounts)
        states.append(torch.cat([h, c], dim=1))
    hidden, memory = torch.cat(states)[order.argsort()].chunk(2, dim=1)
    return hidden, memory


class PlainOps(Ops):
    xp = torch

    def __init__(self, device: str = "cpu", rng: np.random.Generator | None = None) -> None:
        """Without `rng`, nothing is dropped out."""
        self.device, self.rng = device, rng

    def array(self, data: Any) -> Tensor:
        return torch.as_tensor(data, device=self.device)

    def double(self, values: Tensor) -> Tensor:
        return values.double()

    def dropout(self, values: Tensor, share: float) -> Tensor:
        if self.rng is None:
            return values
        return values * self.array(self.rng.random(values.shape, np.float32) >= share) / (1 - share)

    def sigmoid(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def halves(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.chunk(2, dim=-1)  # the gradient of each slice would be filled up with zeros

    def product(self, matrix: Sparse, dense: Tensor) -> Tensor:
        terms = self.array(matrix.values)[:, None] * dense[self.array(matrix.columns)]
        return dense.new_zeros(matrix.shape[0], dense.shape[1]).index_put((self.array(matrix.rows),), terms, True)

    def affine(self, rows: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, rows.to(matrix.dtype), matrix)

    def affine_at(self, states: Tensor, matrix: Tensor, bias: Tensor, rows: Ints, slots: Ints) -> Tensor:
        """Some entries of `states @ matrix.T + bias`."""
        chosen = self.array(slots)
        return (states[self.array(rows)] * matrix[chosen]).sum(1) + bias[chosen]

    def recur(
        self, drive: Tensor, layer: Layer, start: Tensor, discounts: Floats, starts: Ints
    ) -> tuple[Tensor, Tensor]:
        return recur(drive, layer, start, self.array(discounts), starts)
