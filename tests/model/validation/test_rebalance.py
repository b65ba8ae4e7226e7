"""Which groups may ask to be kept balanced."""

from steppe_model import validation
from steppe_model.base import SECOND
from steppe_model.spec.job import EphemeralDisk, MigratePolicy
from tests.support.records import make_group, make_job, make_task

KEPT = MigratePolicy(rebalance=True)


def problems(kind="service", **group):
    job = make_job(type=kind, group=make_group(**group))
    return " ".join(each.message for each in validation.problems(job))


def test_a_group_that_can_never_move_is_refused():
    assert not problems(migrate=KEPT)
    assert "sticky disk" in problems(migrate=KEPT, ephemeral_disk=EphemeralDisk(sticky=True))
    assert "max_parallel is 0" in problems(migrate=MigratePolicy(0, rebalance=True))
    for kind in ("batch", "system"):
        assert "migrate" in problems(kind, migrate=KEPT)


def test_the_delay_has_a_least_value_and_needs_the_switch():
    assert "at least 1s" in problems(migrate=MigratePolicy(rebalance=True, rebalance_delay=0))
    assert "needs rebalance = true" in problems(migrate=MigratePolicy(rebalance_delay=SECOND))


def test_an_unknown_driver_keeps_its_own_message():
    assert "absent" in problems(migrate=KEPT, task=make_task(driver="absent"))
