"""Which callers get a model's answers with its rare parts left out."""

import asyncio
from collections import OrderedDict

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from app.analysis.disclosure import Disclosure
from app.api.dependencies import services
from app.api.serving.caches import Served
from app.errors import ForbiddenError, NotFoundError
from app.store import datasets, models
from app.store.rows import DatasetRow

_MOST_REMEMBERED = 16
# By model, floor and the dataset's folder, which moves when a patient is erased.
_remembered: OrderedDict[tuple[str, int, str | None], asyncio.Future[Disclosure]] = OrderedDict()


async def disclosure_for(request: Request, served: Served) -> Disclosure | None:
    """None if the model holds nothing that this caller may not know."""
    floor = services(request).settings.count_floor
    if served.pipeline.schema.count_floor >= floor or request.state.caller.may("train"):
        return None
    dataset = await run_in_threadpool(_training_dataset, served)
    key = served.id, floor, dataset.folder
    if key not in _remembered:
        work = services(request).offloader.run("datasets", _disclose, served, dataset.id, floor)
        _remembered[key] = asyncio.ensure_future(work)
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    try:
        return await asyncio.shield(_remembered[key])
    except Exception:
        _remembered.pop(key, None)
        raise


def _training_dataset(served: Served) -> DatasetRow:
    try:
        return served.db.get(DatasetRow, models.get(served.db, served.id).dataset_id or "")
    except NotFoundError:
        raise ForbiddenError(
            "This model was trained without today's count floor, and its dataset is not here to show what is rare. "
            "Train it again, or use a key of the scope train"
        ) from None


def _disclose(served: Served, dataset_id: str, floor: int) -> Disclosure:
    return Disclosure.of(served.pipeline, datasets.load(served.db, dataset_id).cohort, floor)
