"""What `top` lists. Nomad has no such route."""

from steppe_model.api.usage import TopNode, TopResponse, TopTask
from steppe_nomad_json import Json


def top_json(top: TopResponse) -> Json:
    return {
        "Tasks": [_task_json(task) for task in top.tasks],
        "TaskCount": top.task_count,
        "Nodes": None if top.nodes_hidden else [_node_json(node) for node in top.nodes],
        "NodeCount": top.node_count,
        "Unmeasured": [
            {"ID": each.id, "Name": each.name, "Reason": each.reason, "Tasks": each.tasks}
            for each in top.unmeasured
        ],
        "UnmeasuredCount": top.unmeasured_count,
    }


def _task_json(task: TopTask) -> Json:
    return {
        "Namespace": task.namespace,
        "JobID": task.job_id,
        "TaskGroup": task.group,
        "Index": task.index,
        "AllocID": task.alloc_id,
        "Task": task.task,
        "NodeID": task.node_id,
        "NodeName": task.node_name,
        **_use_json(task),
    }


def _node_json(node: TopNode) -> Json:
    return {
        "ID": node.id,
        "Name": node.name,
        **_use_json(node),
        "TotalCPUMHz": node.total_cpu_mhz,
        "TotalMemoryBytes": node.total_memory_bytes,
    }


def _use_json(row: TopTask | TopNode) -> Json:
    return {
        "CPUMHz": round(row.cpu_mhz, 1),
        "ReservedCPUMHz": row.reserved_cpu_mhz,
        "CPUPercent": round(row.cpu_percent, 1),
        "MemoryBytes": row.memory_bytes,
        "ReservedMemoryBytes": row.reserved_memory_bytes,
        "MemoryPercent": round(row.memory_percent, 1),
    }
