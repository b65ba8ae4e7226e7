"""What a caller may learn from an explanation."""

import pytest

from steppe_model.api import jobs
from steppe_model.api.explanations import EXPLAIN, ExplainRequest
from steppe_model.errors import DeniedError, NotFoundError
from steppe_model.explanation import Refusal
from steppe_model.task import Constraint
from tests.server.test_access import secured  # noqa: F401
from tests.support.records import make_job

READ_JOBS = 'namespace "default" { policy = "read" }'


async def test_only_readers_of_nodes_learn_their_values(secured):  # noqa: F811
    job = make_job(constraints=(Constraint("${attr.kernel.name}", "=", "plan9"),))
    await secured.root.call(jobs.REGISTER, jobs.SubmitJobRequest(job))
    (node_id,) = secured.server.state.nodes
    operator = await secured.holder(READ_JOBS + '\nnode { policy = "read" }')
    developer = await secured.holder(READ_JOBS)

    (full,) = (await operator.call(EXPLAIN, ExplainRequest("web"))).groups
    assert "is linux" in full.refusals[0].detail
    (bare,) = (await developer.call(EXPLAIN, ExplainRequest("web"))).groups
    assert bare.refusals == (Refusal("constraint ${attr.kernel.name} = plan9", 1),)
    assert "linux" not in repr(bare)
    with pytest.raises(DeniedError):
        await developer.call(EXPLAIN, ExplainRequest("web", node_id=node_id))
    for missing in (ExplainRequest("nothing"), ExplainRequest("web", node_id="nowhere")):
        with pytest.raises(NotFoundError):
            await operator.call(EXPLAIN, missing)
