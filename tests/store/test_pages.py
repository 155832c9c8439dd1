import asyncio

import pytest

from tests.store.calls import make


@pytest.mark.on_both_databases
@pytest.mark.parametrize("large", [{"metadata": {"a": "x" * 4000}}, {"instructions": "x" * 4000}])
async def test_a_page_of_responses_is_bounded_in_bytes(store, caller, monkeypatch, large):
    ids = sorted(call.id for call in await asyncio.gather(*(make(store, caller, **large) for _ in range(5))))

    async def page(size, after=None, before=None):
        monkeypatch.setattr("app.store.turns.responses.PAGE_BYTES", size)
        shown, has_more = await store.responses_page(caller.project, after, before, 100)
        return [ids.index(response.id) for response in shown], has_more

    assert await page(10_000) == ([4, 3], True)
    assert await page(10_000, after=ids[2]) == ([1, 0], False)
    assert await page(10_000, before=ids[0]) == ([2, 1], True)
    assert await page(10_000, after=ids[4], before=ids[2]) == ([3], False)
    assert await page(1) == ([4], True)
