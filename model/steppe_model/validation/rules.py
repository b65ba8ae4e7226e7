"""Constraints, affinities and spreads."""

import re
from collections.abc import Sequence
from typing import Literal

import re2

from steppe_model.errors import quoted
from steppe_model.spec.job import Job, Spread
from steppe_model.spec.job_affinity import JOB_OPERATORS, WITH_JOB, JobRule, all_rules
from steppe_model.spec.task import Affinity, Constraint
from steppe_model.spec.topology import SAME_PROPERTY, TOPOLOGY_OPERATORS
from steppe_model.validation.limits import MAX_ID_BYTES, MAX_JOB_RULES, MAX_PATTERN_BYTES, MAX_RULES
from steppe_model.validation.names import check_name
from steppe_model.validation.place import Place
from steppe_model.validation.references import NODE_FIELDS, unknown_target

Level = Literal["job", "group", "task", "device"]

_COMPARISONS = ("=", "==", "is", "!=", "not", "<", "<=", ">", ">=")
_MATCHES = ("regexp", "version", "semver", "set_contains", "set_contains_all", "set_contains_any")
_PRESENCE = ("is_set", "is_not_set")
_ON_ONE_NODE = (*_COMPARISONS, *_MATCHES, *_PRESENCE)


_DEVICE_FIELDS = ("device.ids", "device.type", "device.vendor", "device.model")
_WHOLE_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_VERSION_TAIL = r"(-[0-9A-Za-z.~-]+)?(\+[0-9A-Za-z.~-]+)?\s*"
_VERSION_CLAUSES = {
    "version": re.compile(
        r"\s*((=|!=|>=?|<=?|~>)\s*)?v?[0-9]{1,18}(\.[0-9]{1,18})*"
        r"([A-Za-z~][0-9A-Za-z.~]*)?" + _VERSION_TAIL
    ),
    "semver": re.compile(r"\s*((=|!=|>=?|<=?)\s*)?v?[0-9]{1,18}(\.[0-9]{1,18})*" + _VERSION_TAIL),
}
_QUIET = re2.Options()
_QUIET.log_errors = False


def check_rules(
    job: Job,
    constraints: Sequence[Constraint],
    affinities: Sequence[Affinity],
    at: Place,
    level: Level,
) -> None:
    if at.at_most("constraints", constraints, MAX_RULES):
        for constraint, place in at.each("constraints", constraints):
            operators = *_ON_ONE_NODE, *TOPOLOGY_OPERATORS, SAME_PROPERTY, *JOB_OPERATORS
            place.one_of("operator", constraint.operator, operators)
            if constraint.operator == SAME_PROPERTY:
                _check_same_property(constraint, place, level)
            elif constraint.operator in JOB_OPERATORS:
                _check_other_job(job, constraint, place, level)
            elif constraint.operator in TOPOLOGY_OPERATORS:
                _check_across_allocations(job, constraint, place, level)
            elif constraint.operator in _ON_ONE_NODE:
                _check_comparison(constraint, place, level)
    if at.at_most("affinities", affinities, MAX_RULES):
        for affinity, place in at.each("affinities", affinities):
            _check_affinity(job, affinity, place, level)
    if level == "job" and (used := sum(1 for _ in all_rules(job))) > MAX_JOB_RULES:
        at.wrong(f"a job may name other jobs in at most {MAX_JOB_RULES} rules, not {used:,}")


def _check_affinity(job: Job, affinity: Affinity, at: Place, level: Level) -> None:
    if job.runs_on_every_node and level != "device":
        at.wrong(f"a {job.type} job runs on every node, so it takes no affinity block")
    operators = *_ON_ONE_NODE, SAME_PROPERTY, *JOB_OPERATORS
    at.one_of("operator", affinity.operator, operators, "operator for an affinity")
    if affinity.operator == SAME_PROPERTY:
        _check_same_property(affinity, at, level)
        if affinity.weight < 0:
            (at / "weight").wrong(f"{SAME_PROPERTY} takes no negative weight; use a spread block")
    elif affinity.operator in JOB_OPERATORS:
        _check_other_job(job, affinity, at, level)
    elif affinity.operator in _ON_ONE_NODE:
        _check_comparison(affinity, at, level)
    at.between("weight", affinity.weight, -100, 100)
    at.required("weight", affinity.weight, "an affinity's weight may not be 0")


def _check_same_property(rule: Constraint | Affinity, at: Place, level: Level) -> None:
    if level in ("task", "device"):
        (at / "operator").wrong(f"{SAME_PROPERTY} belongs on a job or a group, not on a {level}")
    _check_property(rule.attribute, at / "attribute", SAME_PROPERTY)
    if rule.value:
        (at / "value").wrong(f"{SAME_PROPERTY} takes no value; the scheduler chooses one")


def _check_other_job(job: Job, written: Constraint | Affinity, at: Place, level: Level) -> None:
    operator, rule, at_value = written.operator, JobRule.of(written), at / "value"
    if level in ("task", "device"):
        (at / "operator").wrong(f"{operator} belongs on a job or a group, not on a {level}")
    if written.attribute:
        _check_property(written.attribute, at / "attribute", operator)
    if not rule.job or written.value.endswith(" ") or "${" in written.value:
        at_value.wrong(f'{operator} needs a value: a job such as "db", or its group: "db primary"')
        return
    check_name(rule.job, at_value, "a job's id", MAX_ID_BYTES)
    if rule.group:
        check_name(rule.group, at_value, "a group's name")
    if rule.job != job.id:
        return
    if not job.launches_children:
        at_value.wrong(
            f"{operator} names another job; for this job's own allocations,"
            " use distinct_hosts, distinct_property or spread"
        )
    elif operator == WITH_JOB and isinstance(written, Constraint):
        at_value.wrong("the first launch would have no other to run with; use an affinity block")


def _check_across_allocations(job: Job, rule: Constraint, at: Place, level: Level) -> None:
    operator, value = rule.operator, rule.value
    syntax = TOPOLOGY_OPERATORS[operator]
    if level == "device" or (level == "task" and not syntax.on_tasks):
        (at / "operator").wrong(f"{operator} belongs on a job or a group, not on a {level}")
    if syntax.not_for_system_jobs and value != "false" and job.runs_on_every_node:
        at.wrong(f"a {job.type} job runs on every node, so it cannot {syntax.not_for_system_jobs}")
    if syntax.by_attribute:
        _check_property(rule.attribute, at / "attribute", operator)
        if value and not re.fullmatch(r"[1-9][0-9]{0,8}", value):
            (at / "value").wrong(f"{operator} takes a count of 1 or more, not {quoted(value)}")
        return
    if value:
        at.one_of("value", value, ("true", "false"), f"value for {operator}")
    if rule.attribute:
        (at / "attribute").wrong(f"{operator} takes no attribute")


def _check_comparison(rule: Constraint | Affinity, at: Place, level: Level) -> None:
    operator, value = rule.operator, rule.value
    at.required("attribute", rule.attribute, f"the operator {operator} needs an attribute")
    _check_target(rule.attribute, at / "attribute", level)
    if rule.attribute and "${" not in rule.attribute and "${" not in value:
        (at / "attribute").wrong(_plain_text(rule.attribute))
    if operator in _PRESENCE:
        if value:
            (at / "value").wrong(f"{operator} takes no value")
    elif operator in _MATCHES and not value:
        (at / "value").wrong(f"{operator} needs a value")
    elif value.startswith("${") or operator in _COMPARISONS:
        _check_target(value, at / "value", level)
    elif operator == "regexp":
        _check_pattern(value, at / "value")
    elif operator in _VERSION_CLAUSES:
        clause = _VERSION_CLAUSES[operator]
        if len(value) > MAX_PATTERN_BYTES or not all(map(clause.fullmatch, value.split(","))):
            (at / "value").wrong(
                f'{quoted(value)} is not a {operator} requirement such as ">= 1.2.0, < 2.0.0"'
            )


def _check_pattern(pattern: str, at: Place) -> None:
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        at.wrong(f"a regular expression may be at most {MAX_PATTERN_BYTES:,} bytes long")
        return
    try:
        re2.compile(pattern, _QUIET)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        at.wrong(f"{quoted(pattern)} is not a regular expression: {reason}")


def _check_target(text: str, at: Place, level: Level) -> None:
    if "${" not in text:
        return
    fields = _DEVICE_FIELDS if level == "device" else NODE_FIELDS
    families = ("device.attr.",) if level == "device" else ("attr.", "meta.")
    reference = _WHOLE_REFERENCE.fullmatch(text)
    if not reference:
        at.wrong(f"{quoted(text)} must be one whole ${{...}} reference, or plain text")
    elif reference[1] not in fields and (
        not reference[1].startswith(families) or reference[1] in families
    ):
        last = reference[1].partition(".")[2] or "NAME"
        guesses = () if reference[1].startswith("node.") else (f + last for f in families)
        at.wrong(unknown_target(text, (*fields, *guesses)))


def _plain_text(attribute: str) -> str:
    example = attribute if attribute.startswith(("attr.", "meta.", "node.")) else "attr.kernel.name"
    return (
        f"the attribute {quoted(attribute)} is plain text, the same for every node; "
        f"name a property, as in {quoted('${' + example + '}')}"
    )


def _check_property(attribute: str, at: Place, owner: str) -> None:
    if not attribute:
        at.wrong(f"{owner} needs an attribute")
    elif "${" not in attribute:
        at.wrong(_plain_text(attribute))
    _check_target(attribute, at, "job")


def check_spreads(job: Job, spreads: Sequence[Spread], at: Place) -> None:
    if not at.at_most("spreads", spreads, MAX_RULES):
        return
    for spread, place in at.each("spreads", spreads):
        if job.runs_on_every_node:
            place.wrong(f"a {job.type} job runs on every node, so it takes no spread block")
        _check_property(spread.attribute, place / "attribute", "a spread")
        place.between("weight", spread.weight, 1, 100)
        place.distinct("targets", (target.value for target in spread.targets), "target")
        for target, at_target in place.each("targets", spread.targets):
            at_target.between("percent", target.percent, 0, 100)
        total = sum(min(target.percent, 100) for target in spread.targets)
        if total > 100:
            place.wrong(f"the targets add up to {total}%, which is more than 100%")
