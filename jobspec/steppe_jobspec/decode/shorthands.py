"""Forms that only HCL has, rewritten as Nomad's JSON has them."""

from typing import Any

from steppe_jobspec.decode.document import Diagnostic, new_section
from steppe_jobspec.hcl.budget import Budget
from steppe_jobspec.hcl.values import to_text
from steppe_jobspec.schema.jobs import GROUP, JOB, PERIODIC
from steppe_jobspec.schema.resources import AFFINITY, BALANCE, CONSTRAINT, NETWORK
from steppe_jobspec.schema.table import Block
from steppe_jobspec.schema.tasks import TASK, TASK_SCALING
from steppe_jobspec.text.places import Section
from steppe_model.spec.shutdown import NO_SHUTDOWN_DELAY

_OPPOSITES = {"is_set": "is_not_set", "is_not_set": "is_set"}


def expand_shorthands(block: Block, section: Section, budget: Budget) -> list[Diagnostic]:
    """Rewrites a section that has just been read. Gives the contradictions that it found."""
    if block is CONSTRAINT or block is AFFINITY:
        return _expand_operator(block, section)
    if block is NETWORK:
        _set_static_ports_apart(section)
    elif block is PERIODIC and (section["Spec"] is not None or section["Specs"] is not None):
        section["SpecType"] = "cron"
    elif block is TASK_SCALING:
        if section["Type"] not in ("cpu", "mem"):
            raise ValueError('in a task it is named "cpu" or "mem"')
        section["Type"] = f"vertical_{section['Type']}"
    elif block is TASK:
        _take_default_identity(section)
        if "ShutdownDelay" in section.places and not section["ShutdownDelay"]:
            section["ShutdownDelay"] = NO_SHUTDOWN_DELAY  # in a task's JSON, 0 means unset
    elif block is GROUP:
        _add_balance(section)
        _pass_to_tasks(section, section["Tasks"] or [], budget)
    elif block is JOB:
        _finish_job(section, budget)
    return []


def _take(section: Section, name: str) -> Any:
    section.places.pop(name, None)
    return section.pop(name, None)


def _expand_operator(block: Block, rule: Section) -> list[Diagnostic]:
    deferred_errors = []
    rule["Operand"] = rule["Operand"] or "="
    for name, setting in block.by_name.items():
        if setting.key or name not in rule:
            continue
        place = rule.where(name)
        value = _take(rule, name)
        if value == "":
            continue
        if name in _OPPOSITES:
            implied = {"Operand": name if value else _OPPOSITES[name]}
        else:
            side = "LTarget" if name == "distinct_property" else "RTarget"
            implied = {"Operand": name, side: to_text(value)}
        for key, meant in implied.items():
            if key in rule.places and rule[key] != meant:
                other = block.by_key[key].name
                deferred_errors.append((place, f'"{name}" sets the {other}, which is already set'))
            rule.put(key, meant, place)
    return deferred_errors


def _set_static_ports_apart(network: Section) -> None:
    ports = network["DynamicPorts"] or []
    network["DynamicPorts"] = [port for port in ports if port["Value"] <= 0] or None
    if fixed := [port for port in ports if port["Value"] > 0]:
        network.put("ReservedPorts", fixed, fixed[0].place)


def _take_default_identity(task: Section) -> None:
    identities = task["Identities"] or []
    for position, identity in enumerate(identities):
        if identity["Name"] in ("", "default"):
            task.put("Identity", identities.pop(position), identity.place)
            return


def _add_balance(section: Section) -> None:
    place = section.where(BALANCE.name)
    if _take(section, BALANCE.name):
        rule = new_section(CONSTRAINT, place, f"constraint of {section.title}")
        rule.put("Operand", BALANCE.name, place)
        rule.put("RTarget", "true", place)
        section.put("Constraints", [*(section["Constraints"] or []), rule], place)


def _pass_to_tasks(section: Section, tasks: list[Section], budget: Budget) -> None:
    vault, secrets = _take(section, "vault"), _take(section, "secret")
    for task in tasks:
        if vault is not None and task["Vault"] is None:
            budget.charge(vault)
            task.put("Vault", vault, vault.place)
        if secrets:
            budget.charge(secrets)
            task.put("Secrets", [*(task["Secrets"] or []), *secrets], secrets[0].place)


def _finish_job(job: Section, budget: Budget) -> None:
    _add_balance(job)
    groups = []
    for task in _take(job, "task") or []:
        group = new_section(GROUP, task.place, task.title)
        group.put("Name", task["Name"], task.place)
        group.put("Tasks", [task], task.place)
        groups.append(group)
    if groups:
        job.put("TaskGroups", [*groups, *(job["TaskGroups"] or [])], job.place)
    tasks = [task for group in job["TaskGroups"] or [] for task in group["Tasks"] or []]
    _pass_to_tasks(job, tasks, budget)
