"""One layer's training step, forward and backward: 64 patients, 25 visits, as many inputs as half its units."""

import timeit
from collections.abc import Callable, Iterator

import numpy as np
import torch

from benchmarks.speed import Ratio
from benchmarks.speed.eager_service import EagerLayer
from models.tlstm.backends.fused import FusedOps
from models.tlstm.backends.ops import Layer

_PATIENTS, _VISITS = 64, 25
_LEVEL = 0.9


def ratios() -> Iterator[Ratio]:
    # As in a worker that has loaded a dataset: once glibc has seen a large block, it keeps freed memory for reuse.
    np.empty(30_000_000, np.uint8)
    for units, target in ((32, 4), (64, 2)):
        ours, eager, lstm = map(_milliseconds, _steps(units))
        work = f"Training step, {units} units"
        yield Ratio(
            work, f"{ours:.2f} ms", f"eager loop {eager:.2f} ms", eager / ours, str(target), eager >= target * ours
        )
        yield Ratio(work, f"{ours:.2f} ms", f"nn.LSTM {lstm:.2f} ms", lstm / ours, "level", lstm >= _LEVEL * ours)


def _steps(units: int) -> list[Callable[[], torch.Tensor]]:
    x, gaps = torch.randn(_PATIENTS, _VISITS, units // 2), torch.rand(_PATIENTS, _VISITS)
    eager, lstm = EagerLayer(units // 2, units), torch.nn.LSTM(units // 2, units, batch_first=True)
    matrix, bias, *own = (weight.detach().t().contiguous().requires_grad_() for weight in eager.parameters())
    ops, layer = FusedOps(), Layer(*own)
    discounts = np.ones((_PATIENTS * _VISITS, 2), np.float32)
    discounts[:, 0] = 1 / np.log(np.e + gaps.numpy().ravel())
    start = torch.zeros(_PATIENTS, 2 * units)
    starts = np.arange(_PATIENTS + 1) * _VISITS
    return [
        lambda: ops.recur(ops.affine(x.flatten(0, 1), matrix, bias), layer, start, discounts, starts)[0],
        lambda: eager(x, gaps),
        lambda: lstm(x)[0],
    ]


def _milliseconds(forward: Callable[[], torch.Tensor]) -> float:
    """With one of PyTorch's threads or two, whichever is faster."""
    times = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        times += timeit.repeat(lambda: torch.autograd.backward(forward().square().sum()), number=20, repeat=7)
    return min(times) / 20 * 1000
