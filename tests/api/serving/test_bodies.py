"""A body reaches whoever works on it whole, however it arrives."""

import asyncio
import pickle
import random
import threading

import numpy as np
import pytest
from fastapi import Request
from starlette.requests import ClientDisconnect

from app.api.serving.bodies import LIGHT_BYTES, LargeBody, read_body


def received(sent, headers, ending=None):
    pieces = [sent[first : first + 100_000] for first in range(0, len(sent), 100_000)]
    messages = [{"type": "http.request", "body": piece, "more_body": True} for piece in pieces]
    messages.append(ending or {"type": "http.request"})

    async def receive():
        return messages.pop(0)

    return asyncio.run(read_body(Request({"type": "http", "headers": headers}, receive)))


@pytest.mark.parametrize("size", [0, LIGHT_BYTES, LIGHT_BYTES + 1, 3 * LIGHT_BYTES])
@pytest.mark.parametrize("is_announced", [True, False])
def test_a_child_gets_the_bytes_that_were_sent(size, is_announced):
    sent = random.Random(0).randbytes(size)
    body = received(sent, [(b"content-length", b"%d" % size)] * is_announced)
    assert (len(body), isinstance(body, LargeBody)) == (size, size > LIGHT_BYTES)
    in_child = pickle.loads(pickle.dumps(body, pickle.HIGHEST_PROTOCOL))
    assert (type(in_child), in_child) == (bytes, sent)


@pytest.mark.parametrize("size", [10, 3 * LIGHT_BYTES])
def test_a_body_that_is_cut_short_is_not_worked_on(size):
    with pytest.raises(ClientDisconnect):
        received(bytes(size), [], {"type": "http.disconnect"})


def test_a_large_body_is_not_copied_on_the_event_loop(monkeypatch):
    copy, copied_beside = np.copyto, []

    def noted_copy(place, piece):
        if threading.current_thread() is not threading.main_thread():
            copied_beside.append(len(piece))
        copy(place, piece)

    monkeypatch.setattr(np, "copyto", noted_copy)
    received(bytes(3 * LIGHT_BYTES), [])
    assert sum(copied_beside) == 3 * LIGHT_BYTES
