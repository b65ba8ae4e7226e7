"""The tables of `steppe top`."""

from steppe_cli.output.terminal import echo, heading, table
from steppe_cli.output.units import short_id, size
from steppe_model.api.usage import TopNode, TopResponse, TopTask

_USE = "CPU|Reserved|CPU %|Memory|Reserved|Memory %"


def show_top(top: TopResponse, verbose: bool) -> None:
    echo(_title("Tasks", len(top.tasks), top.task_count), bold=True)
    rows = (
        (
            short_id(each.alloc_id, verbose),
            each.namespace,
            f"{each.job_id}.{each.group}[{each.index}]",
            each.task,
            each.node_name,
            *_use(each),
        )
        for each in top.tasks
    )
    table(f"ID|Namespace|Allocation|Task|Node|{_USE}", rows, "No task was measured.")
    heading(_title("Nodes", len(top.nodes), top.node_count))
    why_none = "Your token may not read nodes." if top.nodes_hidden else "No node was measured."
    table(f"ID|Name|{_USE}", (_node_row(each, verbose) for each in top.nodes), why_none)
    if top.unmeasured:
        heading(_title("Not measured", len(top.unmeasured), top.unmeasured_count))
        missing = (
            (short_id(each.id, verbose), each.name, each.tasks, each.reason)
            for each in top.unmeasured
        )
        table("ID|Node|Tasks left out|Reason", missing)


def _title(name: str, shown: int, count: int) -> str:
    return name if shown == count else f"{name} ({shown} of {count})"


def _node_row(node: TopNode, verbose: bool) -> tuple[str, ...]:
    cpu, memory = f" of {node.total_cpu_mhz} MHz", f" of {size(node.total_memory_bytes)}"
    return short_id(node.id, verbose), node.name, *_use(node, cpu, memory)


def _use(row: TopTask | TopNode, of_cpu: str = "", of_memory: str = "") -> tuple[str, ...]:
    return (
        f"{row.cpu_mhz:.0f} MHz",
        f"{row.reserved_cpu_mhz} MHz",
        f"{row.cpu_percent:.0f}%{of_cpu}",
        size(row.memory_bytes),
        size(row.reserved_memory_bytes),
        f"{row.memory_percent:.0f}%{of_memory}",
    )
