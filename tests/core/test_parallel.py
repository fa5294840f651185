import pytest

from made_core.parallel import run_here_too


def test_shared_work_comes_back_in_order_up_to_its_first_error():
    results = run_here_too(divmod, [*((number, 3) for number in range(20)), (1, 0), (2, 1)], 2)
    assert [next(results) for _ in range(20)] == [(number // 3, number % 3) for number in range(20)]
    with pytest.raises(ZeroDivisionError):
        next(results)
