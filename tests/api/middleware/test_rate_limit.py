from app.api.middleware import rate_limit


def test_each_caller_has_a_count_of_their_own_for_a_second(monkeypatch):
    limit, admitted = rate_limit.RateLimit(2), []
    for now, actor in [(5, "a"), (5.1, "a"), (5.2, "a"), (5.3, "b"), (5.9, "a"), (6, "a")]:
        monkeypatch.setattr(rate_limit, "monotonic", lambda now=now: now)
        admitted.append(limit.admits(actor))
    assert admitted == [True, True, False, True, False, True]
