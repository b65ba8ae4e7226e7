"""An operator who changes the variable of services, sometimes to a value that breaks them."""

from tests.faults.nodes.templates import TEMPLATED

BAD_SHARE = 0.3


class VariableOperator:
    def __init__(self, workload):
        self.site, self.rng = workload.site, workload.rng
        self.actions = {self.change_variable: 6, workload.drain: 6}

    async def change_variable(self, may_be_bad=True):
        variable = self.site.variable
        variable.value += 1
        if may_be_bad and self.rng.random() < BAD_SHARE:
            variable.bad_values.add(variable.value)
        for agent in filter(None, (host.agent for host in self.site.in_use)):
            agent.process.call(agent.notice_variable, after=self.rng.random())

    def outdated(self, state):
        """Which task has yet to restart with the present value."""
        for host in self.site.in_use:
            for run in host.runs():
                has = host.rendered.get((run.alloc.id, run.task.name))
                if TEMPLATED in run.job.meta and has != self.site.variable.value:
                    return f"{run} never takes the new value"
        return None
