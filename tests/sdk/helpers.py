import steppe


def job(name, script, kind="batch", parameterized=None, **group):
    task = steppe.Task(
        name="t",
        driver="raw_exec",
        config={"command": "sh", "args": ["-c", script]},
        resources=steppe.Resources(cpu=10, memory_mb=16),
    )
    groups = (steppe.Group(name="g", tasks=(task,), **group),)
    return steppe.Job(id=name, type=kind, groups=groups, parameterized=parameterized)
