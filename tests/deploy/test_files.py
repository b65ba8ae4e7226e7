from steppe_cli.agent.file import AgentFile
from steppe_jobspec.agent_file import read_agent_files
from tests.support.needs import ROOT

DEPLOY = ROOT / "deploy"


def test_the_agent_files_are_read_and_secured():
    server, node = (
        read_agent_files([DEPLOY / f"agent/{role}.hcl"], into=AgentFile)
        for role in ("server", "node")
    )
    assert server.server.enabled and node.client.enabled
    assert all(file.tls.http and file.tls.rpc and file.acl.enabled for file in (server, node))
