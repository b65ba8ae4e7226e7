"""What a gang's members need in order to start, and to reach each other."""

from steppe_model.errors import quoted
from steppe_model.spec.drivers import DRIVERS
from steppe_model.spec.job import Group
from steppe_model.validation.place import Place


def check_gang_start(group: Group, at: Place) -> None:
    if not group.gang:
        if group.gang_start_timeout != Group().gang_start_timeout:
            (at / "gang_start_timeout").wrong("gang_start_timeout needs gang = true")
        return
    at.duration("gang_start_timeout", group.gang_start_timeout, low=1)
    if group.network and group.network.mode == "bridge":
        return  # it publishes all of the group's ports, the master port too
    for task, place in at.each("tasks", group.tasks):
        driver = DRIVERS.get(task.driver)
        if driver and not task.lifecycle and not driver.uses_host_network(task.config):
            (place / "config").wrong(
                f"the other members of the gang could not reach task {quoted(task.name)} in a "
                'network of its own; set network_mode = "host"'
            )
