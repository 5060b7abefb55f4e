"""Names that a model must recognise and may not list, since a single patient may be all that has one."""

import hashlib
from collections.abc import Iterable

from app.ingest.schema.memo import Memo


def digest_name(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]


class NameDigests:
    def __init__(self, digests: Iterable[str]) -> None:
        self._digests, self._digest_of = frozenset(digests), Memo(digest_name)

    def __contains__(self, key: str) -> bool:
        return bool(self._digests) and self._digest_of[key] in self._digests
