from operator import length_hint

import pytest

from made_core.parallel import run_here_too, streamed_in_threads


def test_shared_work_comes_back_in_order_up_to_its_first_error():
    results = run_here_too(divmod, [*((number, 3) for number in range(20)), (1, 0), (2, 1)], 2)
    assert [next(results) for _ in range(20)] == [(number // 3, number % 3) for number in range(20)]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_streamed_work_keeps_its_order_and_takes_few_items_ahead():
    items = iter(range(20))
    results = streamed_in_threads(lambda number: number**2, items)
    assert next(results) == 0
    assert length_hint(items) >= 17
    assert list(results) == [number**2 for number in range(1, 20)]
