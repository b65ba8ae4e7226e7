"""Tags and -preserve-resources, with the stock CLI."""

from tests.compat.tables import expect


def test_tags_and_preserved_resources(op):
    op.submit("one", count=0, memory=50)
    table = """
        job tag apply -name 'known good' -description ours {job} -> 0 version 0 tagged
        job run -detach -preserve-resources {second} -> 0
        job inspect {job} -> 0 (?s)"two".*"MemoryMB": 50,
        job tag apply -name 'known good' {job} -> 1 409.*version 0
        job tag apply -name later -version 9 {job} -> 1 404
        job history {job} -> 0 (?s)Version += 0.*Tag Name += known good.Tag Description += ours
        job history -p -diff-tag 'known good' {job} -> 0 "one" => "two"
        job history -p -diff-tag absent {job} -> 1 404
        job revert -detach {job} 'known good' -> 0
        job inspect {job} -> 0 (?s)"one".*"Version": 2,.*"VersionTag": null
        job tag unset -name 'known good' {job} -> 0 removed
        job tag unset -name 'known good' {job} -> 1 404"""
    expect(op, table, second=op.jobfile("two", count=0, memory=70))
