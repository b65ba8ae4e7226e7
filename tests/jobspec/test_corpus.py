"""Public job files and edge cases, against what Nomad made of each."""

import json

import pytest

from steppe_jobspec import document_from_json, job_to_json, load_document, to_job
from steppe_model.errors import InvalidError
from tests.jobspec.helpers import canonical, document, errors
from tests.support.needs import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def corpus():
    files = sorted((SHARED / "corpus/jobs").glob("*.nomad.hcl"))
    assert len(files) == 130
    answers = [file.with_name(file.name.replace(".nomad.hcl", ".json")) for file in files]
    return list(zip(files, answers, strict=True))


def outcome(read):
    try:
        return to_job(read).job
    except InvalidError:
        return None


def test_every_file_gives_the_json_that_nomad_prints(corpus):
    for file, answer in corpus:
        expected = canonical(json.loads(answer.read_text())["Job"])
        assert canonical(load_document(file).data) == expected, file.name
        assert canonical(load_document(answer).data) == expected, answer.name


def test_hcl_and_json_and_a_saved_windows_copy_are_one_job(corpus):
    valid = 0
    for file, answer in corpus:
        job = outcome(load_document(file))
        assert outcome(load_document(answer)) == job, file.name
        windows = "\ufeff" + file.read_text().replace("\n", "\r\n")
        assert outcome(document(windows)) == job, file.name
        if job is not None:
            valid += 1
            assert outcome(document_from_json(job_to_json(job))) == job, file.name
    assert valid == 80  # as docs/job-files.md says


def test_every_refusal_names_its_line(corpus):
    for file, _ in corpus:
        if outcome(load_document(file)) is None:
            for line in errors(to_job, load_document(file)):
                assert line.removeprefix(f"{file}:").partition(": ")[0].isdecimal(), line


def test_edge_cases_agree():
    cases = json.loads((SHARED / "corpus/hcl_edge_cases.json").read_text())
    assert len(cases) == 93
    for case in cases:
        if case["accepted"]:
            meta = document(case["hcl"]).data["Meta"] or {}
            expected = "a\n" if case["expr"] == "CRLF" else case["meta_k"]  # Nomad keeps the CR
            assert meta.get("k") == expected, case["expr"]
        else:
            assert errors(document, case["hcl"])[0].startswith("web.hcl:"), case["expr"]
