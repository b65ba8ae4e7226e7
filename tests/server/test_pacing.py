import asyncio
from collections import Counter

from steppe_server.pacing import Turnstile


async def test_a_turnstile_lets_a_crowd_through_in_order_and_a_few_to_a_turn():
    turnstile, passed, turn = Turnstile(4), [], 0

    async def enter(number):
        await turnstile.enter()
        passed.append((number, turn))

    crowd = [asyncio.create_task(enter(number)) for number in range(30)]
    await asyncio.sleep(0)
    crowd.pop(10).cancel()
    while not all(each.done() for each in crowd):
        turn += 1
        await asyncio.sleep(0)
    assert [number for number, _ in passed] == [n for n in range(30) if n != 10]
    assert list(Counter(turn for _, turn in passed).values()) == [4] * 7 + [1]
