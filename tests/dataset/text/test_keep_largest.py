import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from made_dataset.text.features import keep_largest


@given(st.lists(st.lists(st.integers(0, 9), min_size=6, max_size=6), min_size=1), st.integers(1, 7))
def test_each_row_keeps_its_largest_entries(rows, count):
    kept = keep_largest(sparse.csr_array(np.array(rows)), count).toarray()
    assert [sorted(own)[-count:] for own in kept.tolist()] == [sorted(own)[-count:] for own in rows]
    assert ((kept == rows) | (kept == 0)).all()
    assert ((kept > 0).sum(axis=1) <= count).all()
