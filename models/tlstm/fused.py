"""The CPU kernels as differentiable PyTorch operations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.arrays import Floats, Ints
from models.tlstm import kernels
from models.tlstm.ops import Layer, Ops, Sparse
from models.tlstm.plain import PlainOps


def _numpy(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return torch.from_numpy(Ops().product(matrix, _numpy(dense)))

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(Ops().product(ctx.matrix.transposed(), _numpy(slope)))


class _Recur(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, discounts: Floats, starts: Ints, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        drive, recurrent, split, split_bias, start = map(_numpy, tensors)
        trace = kernels.forward(drive, recurrent, split, split_bias, start, discounts, starts)
        ctx.kept = trace, start, discounts, starts
        ctx.save_for_backward(*tensors[1:3])
        return torch.from_numpy(trace.hidden), torch.from_numpy(trace.memory)

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_memory: Tensor) -> tuple[Tensor | None, ...]:
        trace, start, discounts, starts = ctx.kept
        recurrent_t, split_t = (_numpy(matrix.T) for matrix in ctx.saved_tensors)
        hidden_before = _before(trace.hidden, start[:, : len(split_t)], starts)
        memory_before = _before(trace.memory, start[:, len(split_t) :], starts)
        slopes = kernels.backward(
            trace, memory_before, _numpy(d_hidden), _numpy(d_memory), recurrent_t, split_t, discounts, starts
        )
        d_gates, d_short, d_start = map(torch.from_numpy, slopes)
        d_recurrent = torch.from_numpy(hidden_before).T @ d_gates
        d_split = torch.from_numpy(memory_before).T @ d_short
        return None, None, d_gates, d_recurrent, d_split, d_short.sum(0), d_start


def _before(states: Floats, start: Floats, starts: Ints) -> Floats:
    """The state that each step began from."""
    before = np.roll(states, 1, axis=0)
    running = starts[:-1] < starts[1:]
    before[starts[:-1][running]] = start[running]
    return before


class FusedOps(PlainOps):
    def product(self, matrix: Sparse, dense: Tensor) -> Any:
        return _Product.apply(matrix, dense)  # type: ignore[no-untyped-call]

    def recur(self, drive: Tensor, layer: Layer, start: Tensor, discounts: Floats, starts: Ints) -> Any:
        return _Recur.apply(discounts, starts, drive, *layer, start)  # type: ignore[no-untyped-call]
