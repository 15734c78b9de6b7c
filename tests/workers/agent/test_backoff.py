import pytest

from workers.agent.backoff import delay


@pytest.mark.parametrize(
    ("waits", "floor", "least", "most"),
    [
        (0, 0, 0.4, 0.6),
        (0, 1, 1, 1.5),
        (5, 1, 12.8, 19.2),
        (5000, 1, 30, 45),
        (0, 900, 900, 930),
        (0, 1e9, 3600, 3630),
    ],
)
def test_retry_after_is_a_floor_and_waits_are_spread_out(waits, floor, least, most):
    delays = {delay(waits, floor) for _ in range(100)}
    assert least <= min(delays) < max(delays) <= most
