"""The CPU kernels as differentiable PyTorch operations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.numerics.arrays import Floats, Ints
from models.numerics.matmul import matmul
from models.tlstm.backends import kernels
from models.tlstm.backends.ops import Layer, Ops, Sparse
from models.tlstm.backends.plain import PlainOps


def _numpy(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return torch.from_numpy(Ops().product(matrix, _numpy(dense)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(Ops().product(ctx.matrix.transposed(), _numpy(gradient)))


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors[:2])
        return torch.from_numpy(Ops().affine(*map(_numpy, tensors)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, matrix = ctx.saved_tensors
        d_rows = torch.from_numpy(matmul(_numpy(gradient), _numpy(matrix.T))) if ctx.needs_input_grad[0] else None
        return d_rows, torch.from_numpy(matmul(_numpy(rows).T, _numpy(gradient))), gradient.sum(0)


class _AffineAt(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Ints, slots: Ints, *tensors: Tensor) -> Tensor:
        states, matrix, bias = map(_numpy, tensors)
        ctx.kept = rows, slots, states, matrix
        return torch.from_numpy(kernels.affine_at(states, matrix, bias, rows, slots))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, slots, states, matrix = ctx.kept
        entries = Sparse(rows, slots, _numpy(gradient), (len(states), len(matrix)))
        d_bias = np.bincount(slots, entries.values, len(matrix)).astype(matrix.dtype)
        gradients = Ops().product(entries, matrix), Ops().product(entries.transposed(), states), d_bias
        return None, None, *map(torch.from_numpy, gradients)


class _Inverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        inverses = torch.from_numpy(kernels.inverses(_numpy(matrices)))
        ctx.save_for_backward(inverses)
        return inverses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        inverses: Tensor = ctx.saved_tensors[0]
        return inverses @ ((gradient + gradient.mT) / -2) @ inverses


class _Recur(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, discounts: Floats, starts: Ints, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        drive, recurrent, split, split_bias, start = map(_numpy, tensors)
        order = kernels.longest_first(starts)
        trace = kernels.forward(drive, recurrent, split, split_bias, start, discounts, starts, order, True)
        ctx.kept = trace, recurrent, split, start, discounts, starts, order
        ctx.set_materialize_grads(False)  # most networks make no use of the memory
        return torch.from_numpy(trace.hidden), torch.from_numpy(trace.memory)

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor | None, d_memory: Tensor | None) -> tuple[Tensor | None, ...]:
        trace, *inputs = ctx.kept
        at_hidden = np.zeros_like(trace.hidden) if d_hidden is None else _numpy(d_hidden)
        at_memory = at_hidden[:0] if d_memory is None else _numpy(d_memory)
        return None, None, *map(torch.from_numpy, kernels.backward(trace, at_hidden, at_memory, *inputs))


class FusedOps(PlainOps):
    def inverse(self, matrices: Tensor) -> Any:
        return _Inverse.apply(matrices)  # type: ignore[no-untyped-call]

    def product(self, matrix: Sparse, dense: Tensor) -> Any:
        return _Product.apply(matrix, dense)  # type: ignore[no-untyped-call]

    def affine(self, rows: Tensor, matrix: Tensor, bias: Tensor) -> Any:
        return _Affine.apply(rows.to(matrix.dtype), matrix, bias)  # type: ignore[no-untyped-call]

    def affine_at(self, states: Tensor, matrix: Tensor, bias: Tensor, rows: Ints, slots: Ints) -> Any:
        return _AffineAt.apply(rows, slots, states, matrix, bias)  # type: ignore[no-untyped-call]

    def recur(self, drive: Tensor, layer: Layer, start: Tensor, discounts: Floats, starts: Ints) -> Any:
        return _Recur.apply(discounts, starts, drive, *layer, start)  # type: ignore[no-untyped-call]
