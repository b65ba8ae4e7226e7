"""`steppe rebalance`: its flags, what it prints and how it exits."""

import json
import re

import pytest

from tests.cli.helpers import QuickCluster, offline, one_sentence, read_json, run_job

SMALL = "resources {\n cpu = 10\n memory = 10\n}"


@pytest.fixture(scope="module")
def bunched(tmp_path_factory):
    """Each job has all its copies on node a, and b is empty."""
    with QuickCluster(tmp_path_factory.mktemp("rebalance")) as cluster:
        cluster.start_servers(1, grace="30s")
        cluster.start_node("a")
        for name, count, healthy_after in ("web", 2, "50ms"), ("slow", 4, "1m"):
            migrate = f'migrate {{\n min_healthy_time = "{healthy_after}"\n}}'
            run_job(cluster, name, group=f"count = {count}\n {migrate}", task=SMALL)
        run_job(cluster, "etl", kind="batch", task=SMALL)
        cluster.start_node("b")
        yield cluster


def test_it_shows_the_moves_and_makes_them_only_when_told_to(bunched):
    shown = bunched.cli("rebalance", "-dry-run").stdout
    assert re.search(r"web\.g\[1\] +a +b +parts it from other copies", shown)
    assert re.search(r"Left in place\n.*\netl\.g +batch work would start again", shown)
    assert "Make 1 move? Add -yes" in bunched.cli("rebalance", "web", rc=1).stderr
    (planned,) = read_json(bunched, "rebalance", "-dry-run", "web")["Moves"]
    assert len(bunched.allocs("web")) == 2

    ended = json.loads(bunched.cli("rebalance", "-yes", "-json", "web").stdout)
    assert (ended["Status"], ended["Moves"][0]["ToNodeID"]) == ("complete", planned["ToNodeID"])
    listed = bunched.cli("rebalance", "-list").stdout
    assert re.search(rf"{ended['ID']} +balance +web +complete +1 of 1", listed)
    assert "No move would improve" in bunched.cli("rebalance", "web").stdout


def test_a_detached_one_can_be_stopped_and_then_exits_2(bunched):
    started = read_json(bunched, "rebalance", "-yes", "-detach", "slow")["ID"]
    bunched.wait("slow", "running", 5)
    assert f"rebalance {started} is moving" in bunched.cli("rebalance", "-yes", "slow").stdout
    bunched.cli("rebalance", "-stop", started, "-detach")
    bunched.cli("job", "stop", "-detach", "slow")
    shown = bunched.cli("rebalance", "-monitor", started, rc=2).stdout
    assert "from a to b: canceled" in shown
    assert f"Rebalance {started} is stopped: 0 of 2 moves made." in shown


@pytest.mark.parametrize("words", ["absent", "-monitor absent", "-stop absent"])
def test_what_does_not_exist_is_named(bunched, words):
    assert "absent" in one_sentence(bunched.cli("rebalance", *words.split(), rc=1))


@pytest.mark.parametrize(
    "words", ["-dry-run -yes", "-list web", "-list -stop 1", "-monitor 1 -compact", "-json"]
)
def test_flags_that_do_not_go_together_are_refused(words):
    assert words.split()[0] in one_sentence(offline("rebalance", *words.split(), rc=1))
