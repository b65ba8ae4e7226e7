"""Quotas and a namespace's share, through the stock CLI."""


def test_a_write_by_the_stock_cli_keeps_the_weight_and_the_guarantee(op):
    shares = {"Weight": 5, "Guarantee": {"CPU": 100, "MemoryMB": 0, "GPUs": 2}}
    assert op.http("PUT", "/v1/namespace", {"Name": op.id, **shares}).status == 200
    op.undo.callback(op.cli, "namespace", "delete", op.id)
    op.cli("namespace", "apply", "-description", "By flag", op.id)
    op.cli("namespace", "apply", op.write(f'name = "{op.id}"\ndescription = "By file"', ".hcl"))
    found = op.get(f"/v1/namespace/{op.id}")
    assert found.items() >= (shares | {"Description": "By file"}).items()
