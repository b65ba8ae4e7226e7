"""Renders a task's templates before it starts, and keeps them current until it has ended."""

import asyncio
import contextlib

import structlog

from steppe_client.hooks.interface import TaskHook
from steppe_client.hooks.secrets import is_secret
from steppe_client.hooks.templates.template_set import TemplateSet
from steppe_client.waiting import cancel
from steppe_model.errors import InvalidError, SteppeError

NAME = "templates"

log = structlog.get_logger()


class TemplatesHook(TaskHook):
    failure = "Template"
    _templates: TemplateSet | None = None
    _watching: "asyncio.Task[None] | None" = None

    async def prestart(self) -> None:
        spec = self.task.spec
        if not spec.templates:
            return
        again = spec.restart is not None and spec.restart.render_templates
        try:
            if again or not self.task.progress(NAME):
                await self.stop()
                self.env = {}
                self._templates = TemplateSet(self.task.context(), self.task)
                await self._templates.render()
                self.task.note_progress(NAME, 1)
                self.task.note_held_templates("")
            elif self._templates:
                await self._templates.write_held()
            self._attach()
        except (SteppeError, OSError) as error:  # it has already waited for what a retry could mend
            raise InvalidError(str(error)) from None

    def secrets_lost(self) -> None:
        context = self.task.context()
        if any(is_secret(context, each.destination) for each in context.task.templates):
            self.task.note_progress(NAME, 0)

    def recover(self) -> None:
        if self.task.spec.templates:
            with contextlib.suppress(SteppeError):  # the task may have spoilt its env file since
                self._attach()

    async def stop(self) -> None:
        watching, self._watching = self._watching, None
        await cancel(watching)

    def _attach(self) -> None:
        self._templates = self._templates or TemplateSet(self.task.context(), self.task)
        if self._watching is None:
            self._watching = asyncio.create_task(self._watch(self._templates))
        self.env = self._templates.env()

    async def _watch(self, templates: TemplateSet) -> None:
        try:
            await templates.watch()
        except SteppeError as error:
            self.task.context().control.fail(f"Template failed: {error}")
        except Exception as error:
            context = self.task.context()
            log.exception("a template broke", alloc=context.alloc.id)
            context.control.fail(f"Template failed: {error!r}")
