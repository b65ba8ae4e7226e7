"""What a node agent says about its files, checks and use of resources."""

import time
from collections.abc import Collection

from steppe_model.base import SECOND
from steppe_model.node_calls import CheckResult, FileInfo, HostUsage, NodeMeta, TaskUsage
from steppe_server.http.shapes import Json
from steppe_server.http.values import time_text


def file_json(file: FileInfo) -> Json:
    return {
        "Name": file.name,
        "IsDir": file.is_dir,
        "Size": file.size,
        "FileMode": file.mode,
        "ModTime": time_text(file.modify_time),
        "ContentType": "",
    }


def check_json(check: CheckResult) -> Json:
    shape = {
        "ID": check.id,
        "Check": check.name,
        "Service": check.service,
        "Task": check.task,
        "Mode": "readiness" if check.readiness else "healthiness",
        "Status": check.status,
        "Output": check.output,
        "Timestamp": check.time // SECOND,
    }
    return shape | {"StatusCode": check.status_code} if check.status_code else shape


def meta_json(meta: NodeMeta) -> Json:
    dynamic: dict[str, str | None] = {**meta.dynamic, **dict.fromkeys(meta.unset)}
    return {"Meta": meta.effective, "Static": meta.static, "Dynamic": dynamic}


def allocation_usage_json(tasks: dict[str, TaskUsage]) -> Json:
    now = time.time_ns()
    return {
        "ResourceUsage": _usage_json(tasks.values()),
        "Tasks": {
            name: {"ResourceUsage": _usage_json([usage]), "Timestamp": now, "Pids": None}
            for name, usage in tasks.items()
        },
        "Timestamp": now,
    }


def _usage_json(tasks: Collection[TaskUsage]) -> Json:
    memory = sum(task.memory_bytes for task in tasks)
    return {
        "CpuStats": {
            "Percent": sum(task.cpu_percent for task in tasks),
            "TotalTicks": sum(task.cpu_mhz for task in tasks),
            "Measured": ["Percent"],
        },
        "MemoryStats": {"RSS": memory, "Usage": memory, "Measured": ["RSS", "Usage"]},
        "DeviceStats": [],
    }


def host_usage_json(usage: HostUsage) -> Json:
    disk = {
        "Device": "",
        "Mountpoint": "",
        "Size": usage.disk_total,
        "Used": usage.disk_used,
        "Available": usage.disk_total - usage.disk_used,
        "UsedPercent": 100 * usage.disk_used / max(usage.disk_total, 1),
    }
    return {
        "CPU": [
            {"CPU": f"cpu{core}", "TotalPercent": percent, "Idle": 100 - percent}
            for core, percent in enumerate(usage.cpu_percents)
        ],
        "CPUTicksConsumed": usage.cpu_mhz,
        "Memory": {
            "Total": usage.memory_total,
            "Used": usage.memory_used,
            "Available": usage.memory_available,
            "Free": usage.memory_total - usage.memory_used,
        },
        "AllocDirStats": disk,
        "DiskStats": [disk],
        "DeviceStats": None,
        "Uptime": usage.uptime_s,
        "Timestamp": time.time_ns(),
    }
