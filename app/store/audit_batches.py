"""The patients of a batch, packed at 40 bytes each into buckets, so that a search reads one part in 256."""

import hmac
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

# A patient without an id has a hash of zeros. -1 stands for no subtype, and for no flags.
_PATIENT = np.dtype([("hash", "u1", 32), ("position", "<u4"), ("subtype", "<i2"), ("flags", "<i2")])
_NO_HASH = bytes(32)


class Answer(NamedTuple):
    """Whom a request was about, and what it was told."""

    patient_id: str | None = None
    subtype: int | None = None
    flags: list[str] | None = None


@dataclass(frozen=True)
class Hasher:
    """The keyed hash of a project's patient ids."""

    key: str = field(repr=False)
    project: str

    def digest(self, patient_id: str) -> bytes:
        keyed = _keyed(self.key).copy()  # hmac.digest would let go of the GIL, and then wait for it
        keyed.update(f"{self.project} {patient_id.strip()}".encode(errors="surrogatepass"))
        return keyed.digest()


@cache
def _keyed(key: str) -> hmac.HMAC:
    return hmac.new(key.encode(), digestmod="sha256")


@dataclass(frozen=True)
class PackedBatch:
    size: int
    buckets: dict[int, bytes]  # by the first byte of their patients' hashes
    flag_lines: str | None  # one for each set of flags that the patients refer to


class Unpacked(NamedTuple):
    position: int
    patient_hash: str | None
    subtype: int | None
    flags: str | None


def pack(answers: Sequence[Answer], hasher: Hasher) -> PackedBatch:
    hashes = b"".join(hasher.digest(answer.patient_id) if answer.patient_id else _NO_HASH for answer in answers)
    lines: dict[str, int] = {}
    patients = np.empty(len(answers), _PATIENT)
    patients["hash"] = np.frombuffer(hashes, np.uint8).reshape(-1, 32)
    patients["position"] = np.arange(len(answers))
    patients["subtype"] = [-1 if answer.subtype is None else answer.subtype for answer in answers]
    patients["flags"] = [
        -1 if answer.flags is None else lines.setdefault(" ".join(answer.flags), len(lines)) for answer in answers
    ]
    numbers = patients["hash"][:, 0].copy()
    buckets = {int(number): patients[numbers == number].tobytes() for number in np.unique(numbers)}
    return PackedBatch(len(answers), buckets, "\n".join(lines) if lines else None)


def bucket_of(patient_hash: str) -> int:
    return bytes.fromhex(patient_hash)[0]


def unpack(
    buckets: Iterable[bytes], flag_lines: str | None, newest_first: bool, among: set[str] | None = None
) -> Iterable[Unpacked]:
    """In the order of the batch, or its reverse. With `among`, only the patients who have one of those hashes."""
    patients, lines = np.frombuffer(b"".join(buckets), _PATIENT), (flag_lines or "").split("\n")
    if among is not None:
        wanted = np.array([bytes.fromhex(one) for one in among], "S32")
        patients = patients[np.isin(patients["hash"].copy().view("S32")[:, 0], wanted)]
    order = np.argsort(patients["position"])
    for hashed, position, subtype, line in patients[order[::-1] if newest_first else order]:
        yield Unpacked(
            position=int(position),
            patient_hash=None if hashed.tobytes() == _NO_HASH else hashed.tobytes().hex(),
            subtype=None if subtype < 0 else int(subtype),
            flags=None if line < 0 else lines[line],
        )
