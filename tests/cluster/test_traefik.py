"""Behind real Traefik, with default settings, no change to a service drops a request."""

import pytest

from bench.dropped.changes import CHANGES, running_shop
from tests.support.needs import needs_program


@needs_program("traefik")
@pytest.mark.timeout(900)  # each change goes at its default pace, and builds on the one before
def test_no_change_drops_a_request(tmp_path):
    with running_shop(tmp_path) as shop:
        counts = {change.__name__: shop.measure(change) for change in CHANGES}
    assert {name: count for name, count in counts.items() if count.failed or not count.sent} == {}
