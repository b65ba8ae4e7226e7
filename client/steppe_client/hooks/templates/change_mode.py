"""A template's `change_mode`: the restart, signal or script that follows a change."""

import asyncio
import random
from collections.abc import Sequence

from steppe_client.context import TaskContext
from steppe_client.runner.template_restarts import REASON
from steppe_model.base import SECOND
from steppe_model.errors import SteppeError
from steppe_model.spec.task import ChangeScript, Template


async def apply_change_mode(context: TaskContext, changed: Sequence[Template]) -> None:
    """A restart serves all of them; otherwise each signal is sent, and each script run, once."""
    active = [template for template in changed if template.change_mode != "noop"]
    if not active:
        return
    await wait_for_splay(active)
    if any(template.change_mode == "restart" for template in active):
        context.control.restart(REASON)
        return
    signals = (t.change_signal or "SIGHUP" for t in active if t.change_mode == "signal")
    for name in dict.fromkeys(signals):
        try:
            await context.control.signal(name, "Template re-rendered")
        except SteppeError as error:
            context.control.event("Template", f"{name} could not be sent: {error}")
    scripts = (t.change_script for t in active if t.change_mode == "script" and t.change_script)
    for script in dict.fromkeys(scripts):
        await _run(context, script)


async def wait_for_splay(changed: Sequence[Template]) -> None:
    await asyncio.sleep(random.uniform(0, max(template.splay for template in changed) / SECOND))


async def _run(context: TaskContext, script: ChangeScript) -> None:
    command = (script.command, *script.args)
    try:
        code, _ = await context.control.run_command(command, script.timeout / SECOND)
        failure = f"exit code {code}" if code else ""
    except SteppeError as error:
        failure = str(error)
    outcome = f"failed: {failure}" if failure else "ran"
    message = f'The change script "{script.command}" {outcome}'
    if failure and script.fail_on_error:
        context.control.fail(message)
    else:
        context.control.event("Template", message)
