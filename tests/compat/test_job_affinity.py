"""Nomad's CLI passes on operators that it does not know."""


def test_a_job_waits_for_the_one_that_it_must_run_with(op):
    other = f"{op.id}-cache"
    rule = f'constraint {{\n operator = "with_job"\n value = "{other}"\n}}'
    submitted = op.cli("job", "run", "-detach", op.jobfile(job=rule))
    assert f'has no job "{other}"' in submitted.stdout + submitted.stderr
    op.evaluated()
    assert f'Constraint "with_job {other}"' in op.cli("job", "status", op.id).stdout

    op.submit(name=other)
    (alloc,) = op.wait("running")
    assert [each["NodeID"] for each in op.allocs(name=other)] == [alloc["NodeID"]]
