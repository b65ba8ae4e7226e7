"""The table against the records, the manual and Nomad."""

import msgspec

from steppe_jobspec import load_document
from steppe_jobspec.hcl.functions import FUNCTIONS
from steppe_jobspec.schema.jobs import JOB
from steppe_jobspec.schema.table import Ignored, Kind, Refused
from tests.jobspec.helpers import canonical, needs_nomad, nomad_output
from tests.support.needs import ROOT

NOT_IN_NOMAD = {"max_run_duration", "migrate_timeout", "gang_start_timeout"}
NOT_IN_NOMAD |= {"each", "max_running", "max_failures", "depends_on", "gang"}
NOT_IN_NOMAD |= {"start_first", "stop_first"}
NOT_IN_NOMAD |= {"rebalance", "rebalance_delay"}
NOT_IN_NOMAD |= {"target_cpu", "target_memory", "cooldown"}
NOT_IN_NOMAD |= {"outputs", "upload"}
NOT_IN_NOMAD |= {"device.fraction", "device.memory"}
SAMPLES = {
    Kind.TEXT: '= "cpu"',
    Kind.INTEGER: "= 3",
    Kind.FLAG: "= true",
    Kind.DURATION: '= "3s"',
    Kind.TEXTS: '= ["a"]',
    Kind.INTEGERS: "= [1]",
    Kind.MAP: "{ a = 1 }",
    Kind.HEADERS: "{ a = [1] }",
    Kind.OPAQUE: '{\na = { b = { c = 1 } }\nd "e" { f = [1.5] }\ng = null\nh = merge({ i = 1 })\n}',
}


def blocks_with_records(block=JOB):
    if block.record is not None:
        yield block
        for setting in block.settings:
            if setting.block is not None:
                yield from blocks_with_records(setting.block)


def test_every_field_of_every_record_can_be_set():
    placed_by_hand = {"Group.network", "Network.ports", "Task.dispatch_payload_file"}
    unmatched = {
        f"{block.record.__name__}.{name}"
        for block in blocks_with_records()
        for name in {field.name for field in msgspec.structs.fields(block.record)}
        ^ set(block.by_field)
    }
    assert unmatched == placed_by_hand


def test_the_manual_names_each_function_and_all_that_is_not_honoured():
    names = {
        setting.name
        for block in blocks_with_records()
        for setting in block.by_name.values()
        if isinstance(setting.target, Refused | Ignored)
    }
    manual = (ROOT / "docs/job-files.md").read_text()
    assert [name for name in (*names, *FUNCTIONS) if f"`{name}`" not in manual] == []


def with_every_setting(name, block):
    lines = []
    for setting in block.by_name.values():
        if setting.name == "secret" or (name, setting.name) == ("sidecar_task", "resources"):
            continue  # Nomad mixes up inherited secrets, and leaves a sidecar's ports unsorted
        if setting.block is not None:
            lines.append(with_every_setting(setting.name, setting.block))
        elif (name, setting.name) == ("cni", "args"):
            lines.append("args = { a = 1 }")
        elif setting.preset == "horizontal":
            lines.append('type = "horizontal"')
        elif setting.key and not {setting.name, f"{name}.{setting.name}"} & NOT_IN_NOMAD:
            lines.append(f"{setting.name} {SAMPLES[setting.kind]}")
    label = '"cpu"' if block.label else ""
    return f"{name} {label} {{\n" + "\n".join(lines) + "\n}"


@needs_nomad
def test_a_job_with_every_setting_reads_as_in_nomad(tmp_path):
    file = tmp_path / "all.hcl"
    file.write_text(with_every_setting("job", JOB))
    assert canonical(load_document(file).data) == canonical(nomad_output(file))
