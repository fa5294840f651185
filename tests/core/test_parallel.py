import pytest

from made_core.parallel import share_out


def test_shared_work_comes_back_in_order_up_to_its_first_error():
    results = share_out(divmod, [*((number, 3) for number in range(20)), (1, 0), (2, 1)], 2)
    assert [next(results) for _ in range(20)] == [(number // 3, number % 3) for number in range(20)]
    with pytest.raises(ZeroDivisionError):
        next(results)
