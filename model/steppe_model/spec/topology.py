"""The constraint operators that count a job's own allocations, and how each is written.

The scheduler finds an operator's rule in `topology/rules/`, in the module of the same name.
"""

from typing import NamedTuple

# A gang's members share a value. It has no rule there, since the value is chosen before any member.
SAME_PROPERTY = "same_property"


class Syntax(NamedTuple):
    by_attribute: bool = False  # it takes an attribute and a count; otherwise "true" or "false"
    on_tasks: bool = False  # a task may have it, beside a job or a group
    not_for_system_jobs: str = ""  # what they cannot do, if they may not have it
    follows_datacenters: bool = False  # its jobs are evaluated when a datacenter comes or goes


# A node that breaks several is counted under the first.
TOPOLOGY_OPERATORS = {
    "distinct_hosts": Syntax(on_tasks=True),
    "balance_datacenters": Syntax(
        not_for_system_jobs="balance datacenters", follows_datacenters=True
    ),
    "distinct_property": Syntax(by_attribute=True),
}
