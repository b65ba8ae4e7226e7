import pytest

from steppe_model.base import HOUR, SECOND
from steppe_model.spec.job import EphemeralDisk, Scaling
from steppe_model.validation import problems, warnings
from tests.support.autoscaling import elastic_job
from tests.support.records import make_group, make_job

POLICY = {"check": [{"cpu": [{"query": "avg_cpu"}]}]}


def of_type(kind):
    return make_job(type=kind, group=make_group(scaling=Scaling(1, 1, target_cpu=50)))


@pytest.mark.parametrize(
    ("job", "setting", "words"),
    [
        (elastic_job(target_cpu=-1), "target_cpu", "at least 1"),
        (elastic_job(target_cpu=1001), "target_cpu", "at most 1,000"),
        (elastic_job(target_memory=101), "target_memory", "at most 100"),
        (elastic_job(min=0), "min", "nothing is left to measure"),
        (elastic_job(max=2_000_000), "max", "at most 1,000,000"),
        (elastic_job(cooldown=SECOND), "cooldown", "from 5s to 1h"),
        (elastic_job(cooldown=2 * HOUR), "cooldown", "from 5s to 1h"),
        (elastic_job(target_cpu=0, cooldown=HOUR), "cooldown", "needs target_cpu"),
        (elastic_job(policy=POLICY), "target_cpu", "keep one"),
        (elastic_job(group={"gang": True}), "target_cpu", "a gang cannot"),
        (of_type("batch"), "target_cpu", "for service jobs"),
        (of_type("system"), "target_cpu", "for service jobs"),
    ],
)
def test_a_target_that_cannot_be_followed_is_refused_at_its_place(job, setting, words):
    (problem,) = problems(job)
    assert problem.path == ("groups", 0, "scaling", setting)
    assert words in problem.message


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (elastic_job(target_cpu=0, policy=POLICY), "unless you run the Nomad Autoscaler"),
        (elastic_job(group={"ephemeral_disk": EphemeralDisk(sticky=True)}), "loses the data"),
    ],
)
def test_what_may_surprise_is_warned_of(job, words):
    assert problems(job) == []
    (warning,) = warnings(job)
    assert words in warning


def test_a_plain_target_passes_with_no_warning():
    job = elastic_job(target_cpu=300, target_memory=80)
    assert (problems(job), warnings(job)) == ([], [])
