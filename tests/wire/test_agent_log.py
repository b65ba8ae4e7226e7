"""What a reader of the agent's log gets, and what it never does."""

import asyncio
import io
import logging
from contextlib import AsyncExitStack, aclosing, redirect_stderr

import pytest
import structlog

from steppe_cli.agent.logs import configure_logs
from steppe_model.errors import InvalidError, OverloadedError
from steppe_nomad_json.agent_log import line_text
from steppe_wire import agent_log, bridge


@pytest.fixture
def stderr():
    return io.StringIO()


@pytest.fixture
def log(stderr):
    before = structlog.get_config()
    with redirect_stderr(stderr):
        configure_logs(logging.WARNING, as_json=False)
    yield structlog.get_logger()
    structlog.configure(**before)


@pytest.fixture
async def reader():
    async with aclosing(agent_log.follow("debug", {})) as batches:
        await anext(batches)
        yield batches


async def test_a_reader_has_its_own_level(log, reader, stderr):
    async with aclosing(agent_log.follow("error", {"node": "a"})) as errors:
        assert (await anext(errors))[0].fields == {"node": "a"}
        log.debug("small")
        log.warning("large")
        await asyncio.to_thread(log.error, "grave")
        assert [each.message for each in await anext(errors)] == ["grave"]
    assert [each.level for each in await anext(reader)] == ["debug", "warn", "error"]
    own = stderr.getvalue()
    assert "large" in own and "small" not in own


async def test_an_exceptions_text_and_audit_lines_stay_with_the_agent(log, reader, stderr):
    try:
        raise KeyError("hunter2")
    except KeyError as error:
        log.exception("broke")
        log.error("broke", exc_info=error)
    log.info(agent_log.AUDIT, path="private")
    assert [each.fields for each in await anext(reader)] == [{"exception": "KeyError"}] * 2
    own = stderr.getvalue()
    assert "hunter2" in own and "private" in own


async def test_a_slow_reader_loses_the_oldest_lines_and_is_told(log, reader):
    total = agent_log.MAX_WAITING_LINES + 7
    for number in range(total):
        log.debug(str(number))
    lines = []
    while len(lines) <= agent_log.MAX_WAITING_LINES:
        lines += await anext(reader)
    assert (lines[0].level, lines[0].fields) == ("warn", {"lines": "7"})
    assert [int(each.message) for each in lines[1:]] == list(range(7, total))


async def test_users_text_stays_one_bounded_line(log, reader):
    log.debug("two\nlines", job="a\n[ERROR] \x1b[2J\x9b\udc80", long="x" * 5000)
    (line,) = await anext(reader)
    assert bridge.decode(bridge.encode(line), type(line)) == line
    assert line_text(line).isprintable()
    assert len(line.fields["long"]) == agent_log.MAX_VALUE_CHARACTERS


async def test_readers_are_limited_and_give_their_places_back():
    for _ in range(2):
        async with AsyncExitStack() as stack:
            for _ in range(agent_log.MAX_READERS):
                await anext(await stack.enter_async_context(aclosing(agent_log.follow("info", {}))))
            with pytest.raises(OverloadedError):
                await anext(agent_log.follow("info", {}))
    with pytest.raises(InvalidError, match='"loud" is not a log level'):
        await anext(agent_log.follow("loud", {}))
