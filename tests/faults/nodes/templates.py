"""The one variable that simulated templates read, and what each task was started with."""

from steppe_client.runner import events

TEMPLATED = "templated"  # in a job's meta


class Variable:
    def __init__(self):
        self.value = 0
        self.bad_values = set()  # a task that starts with one fails its checks


class Templates:
    """Stands for the hook of one task. The files outlive the agent, as `host.rendered`."""

    def __init__(self, handle):
        self._handle, self._host = handle, handle.alloc.host
        self._variable = self._host.site.variable

    @property
    def _is_used(self):
        return TEMPLATED in self._handle.alloc.state.record.job.job.meta

    @property
    def is_bad(self):
        return self._host.rendered.get(self._handle.key) in self._variable.bad_values

    def render(self):
        if self._is_used:
            self._host.rendered[self._handle.key] = self._variable.value
            self._handle.post(events.TemplatesHeld(*self._handle.key, ""))

    def notice(self):
        value = self._variable.value
        if self._is_used and self._host.rendered.get(self._handle.key, value) != value:
            self._handle.post(events.TemplatesHeld(*self._handle.key, str(value)))
