"""A namespace takes back its guarantee on real agents, and the borrower saves its work first."""

from tests.cli.helpers import QuickCluster, job_text, read_json
from tests.support.waiting import until

WHOLE_NODE = "resources {\n cpu = 1000\n memory = 50\n}"
# The checkpoint takes longer than the default kill_timeout of 5 s would allow.
BORROWER = """
if [ -e checkpoint ]; then echo "resumed from $(cat checkpoint)" >> events; exit 0; fi
save() { echo saving >> events; sleep 6; echo 41 > checkpoint; echo saved >> events; exit 0; }
trap save USR1
echo borrowed >> events
while :; do sleep 0.1; done
"""
OWNER = "echo owner started >> events; until [ -e done ]; do sleep 0.1; done"


def test_a_borrower_saves_before_the_owner_starts_and_resumes_after_it(tmp_path):
    def events():
        path = tmp_path / "events"
        return path.read_text().splitlines() if path.exists() else []

    def run(name, script, job, task=""):
        text = job_text(name, f"cd {tmp_path}; {script}", "batch", job, task=WHOLE_NODE + task)
        (tmp_path / "job.hcl").write_text(text)
        plan = cluster.cli("job", "plan", "job.hcl", rc=1).stdout
        cluster.cli("job", "run", "-detach", "job.hcl")
        return plan

    with QuickCluster(tmp_path) as cluster:
        cluster.start_servers(1)
        cluster.start_node("one", client="cpu_total_compute = 1000")
        cluster.cli("namespace", "apply", "-guarantee", "cpu=1000", "vision")
        run(
            "borrower", BORROWER, "priority = 90", '\nkill_signal = "SIGUSR1"\nkill_timeout = "60s"'
        )
        until(events, "the borrower to start")
        (victim,) = cluster.allocs("borrower")

        assert victim.id[:8] in run("owner", OWNER, 'namespace = "vision"')
        until(lambda: "owner started" in events(), "the owner to start")
        assert events() == ["borrowed", "saving", "saved", "owner started"]
        evicted = read_json(cluster, "alloc", "status", victim.id)
        assert evicted["DesiredDescription"].endswith('namespace "vision" took back its guarantee')

        (tmp_path / "done").touch()
        until(
            lambda: read_json(cluster, "job", "inspect", "borrower").get("Result") == "succeeded",
            "the borrower to finish",
        )
        assert events()[4:] == ["resumed from 41"]
        assert [each.reschedules for each in cluster.allocs("borrower")] == [(), ()]
