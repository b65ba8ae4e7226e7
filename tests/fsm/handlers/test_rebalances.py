"""What the state machine checks again when the leader advances a rebalance."""

import pytest

from steppe_fsm import commands
from steppe_fsm.handlers import rebalances
from steppe_model.errors import ConflictError, NotFoundError, OverloadedError
from tests.scheduler.rebalance.building import bunched, run_on, service, set_eligible
from tests.support.rebalancing import advance, finish, outcomes, plan, start


def beginnings(world, rebalance_id):
    """The leader's word that every move may begin, whatever the limits."""
    by_index = {each.index: each for each in world.live()}
    updates = [
        commands.MoveUpdate(position, "moving", "", by_index[move.index].id, world.job().revision)
        for position, move in enumerate(world.state.rebalances[rebalance_id].moves)
    ]
    return commands.AdvanceRebalance(rebalance_id, tuple(updates))


def marked(world):
    return [(each.index, each.move_to) for each in world.live() if each.migrate]


def test_no_more_than_max_parallel_are_marked_however_often_the_leader_asks():
    world = bunched()
    command = beginnings(world, start(world, plan(world).moves))
    for _ in range(2):
        world.apply(command)
        assert marked(world) == [(2, "b")]
    assert [each.triggered_by for each in world.ready_evals()] == ["rebalance"]


@pytest.mark.parametrize(
    "change",
    [
        lambda world, _: set_eligible(world, "b", False),
        lambda world, _: world.apply(commands.PurgeNode("b")),
        lambda world, _: world.stop_job(),
        lambda world, _: world.stop_job(purge=True),
        lambda world, _: world.submit(service(count=4)),
        lambda world, _: world.report(world.live()[0], "failed"),
        lambda world, _: world.stop_alloc(world.live()[2]),
        lambda world, rebalance_id: world.apply(commands.StopRebalance(rebalance_id)),
    ],
)
def test_a_decision_that_came_too_late_marks_nothing(change):
    world = bunched()
    started = start(world, plan(world).moves[:1])
    command = beginnings(world, started)
    change(world, started)
    world.apply(command)
    assert marked(world) == []


def test_a_stop_lets_the_move_under_way_finish():
    world = bunched()
    started = start(world, plan(world).moves)
    advance(world)
    world.apply(commands.StopRebalance(started))
    assert world.state.rebalances[started].status == "running"
    world.run_nodes()
    finish(world)
    assert outcomes(world, started) == [("done", ""), ("canceled", "")]
    assert world.state.rebalances[started].status == "stopped"
    with pytest.raises(ConflictError, match="has ended already"):
        world.apply(commands.StopRebalance(started))
    with pytest.raises(NotFoundError):
        world.apply(commands.StopRebalance("0"))


def test_a_job_is_in_one_rebalance_at_a_time_and_their_number_has_a_limit(monkeypatch):
    monkeypatch.setattr(rebalances, "MAX_RUNNING", 1)
    world = bunched()
    run_on(world, service("api"), "a")
    moves = plan(world, "web").moves
    started = start(world, moves)
    with pytest.raises(ConflictError, match=f'"web" is in rebalance {started} already'):
        start(world, moves)
    with pytest.raises(OverloadedError):
        start(world, plan(world, "api").moves)


def test_only_the_latest_ended_ones_are_kept():
    world = bunched()
    moves, ids = plan(world).moves, []
    for _ in range(rebalances.KEPT_ENDED + 3):
        ids.append(start(world, moves))
        world.apply(commands.StopRebalance(ids[-1]))
    assert list(world.state.rebalances) == ids[3:]
