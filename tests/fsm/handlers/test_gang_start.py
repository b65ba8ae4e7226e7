"""When the servers let a gang start, and when they give up waiting."""

from steppe_model.base import MINUTE, SECOND
from steppe_model.spec.job import DisconnectPolicy, ReschedulePolicy
from steppe_model.spec.task import RestartPolicy
from steppe_model.state.outcome import NOT_READY
from tests.support.records import make_group, make_job
from tests.support.reports import cluster, tell

NEVER = ReschedulePolicy(attempts=0, interval=MINUTE, delay_function="constant", unlimited=False)


def place(world, count=3, **fields):
    fields.setdefault("restart", RestartPolicy(attempts=1, delay=SECOND))
    group = make_group(count=count, gang=True, reschedule=NEVER, **fields)
    world.run(make_job(type="batch", group=group))
    return world.live()


def ready(world, member, is_ready=True):
    return tell(world, member, "pending", ("Received",), gang_ready=is_ready)


def started(world):
    return [each.gang_started for each in world.live()]


def test_all_start_in_the_entry_that_brings_the_last_report():
    world = cluster()
    first, second, last = place(world)
    ready(world, first)
    ready(world, second)
    assert started(world) == [False] * 3
    index = ready(world, last).modify_index
    assert started(world) == [True] * 3
    assert [each.desire_index for each in world.live()] == [index] * 3
    world.advance(3600)
    assert len(world.live()) == len(world.allocs()) == 3
    world.check()


def test_a_member_that_is_ready_no_longer_holds_the_others():
    world = cluster()
    first, second = place(world, 2)
    ready(world, first)
    ready(world, first, False)
    ready(world, second)
    assert started(world) == [False] * 2
    ready(world, first)
    assert started(world) == [True] * 2


def test_a_gang_that_has_lost_a_ready_member_does_not_start():
    world = cluster()
    first, second = place(world, 2)
    ready(world, first)
    tell(world, first, "failed", gang_ready=True, settle=False)
    ready(world, second)
    assert not any(each.gang_started for each in world.allocs())


def test_a_late_member_is_named_and_the_policy_places_the_gang_again():
    world = cluster()
    first, late = place(world, 2, gang_start_timeout=5 * MINUTE)
    ready(world, first)
    tell(world, late, "pending", ("Received",), client_description="Fetching")
    world.advance(299)
    assert [each.id for each in world.live()] == [first.id, late.id]
    world.advance(3)
    first, late, *again = world.allocs()
    assert (first.desired_status, late.client_status) == ("stop", "failed")
    assert late.desire_index > late.create_index
    assert late.client_description == (
        f'{NOT_READY} of 5m0s: web.app[1] on node "{late.node_id}" was not ready.'
        " Its last status: Fetching"
    )
    assert [each.live for each in again] == [True, True]

    late = tell(world, late, "complete", ("Received", "Killed"))
    assert (late.client_status, late.task_states["main"].state) == ("failed", "dead")
    world.advance(3600)
    world.run_nodes()
    assert (len(world.allocs()), world.job().result) == (4, "failed")
    assert not world.state.indexes.usage
    world.check()


def test_a_ready_member_that_is_out_of_reach_holds_the_room_only_until_the_limit():
    world = cluster(cpu=150)
    policy = DisconnectPolicy(lost_after=600 * MINUTE, replace=False)
    first, second = place(world, 2, disconnect=policy)
    ready(world, first)
    world.silence(first.node_id)
    ready(world, second)
    assert started(world) == [False] * 2
    world.advance(1801)
    assert world.state.allocs[first.id].client_status == "lost"
    assert world.state.nodes[first.node_id].status == "down"
    assert not world.live()


def test_an_earlier_attempt_that_never_stops_holds_the_room_only_until_the_limit():
    world = cluster()
    stuck, failing = (ready(world, each) for each in place(world, 2))
    tell(world, stuck, "running", gang_ready=True)
    tell(world, failing, "failed", gang_ready=True)
    world.advance(2)
    again = [ready(world, each) for each in world.live()]
    assert started(world) == [False] * 2
    world.advance(1800)
    assert not any(world.state.allocs[each.id].live for each in again)
    (failed,) = (it for it in world.allocs()[2:] if it.client_status == "failed")
    assert f"{stuck.id[:8]}, web.app[0] on node" in failed.client_description
