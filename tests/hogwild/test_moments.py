import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from a3c.hogwild.moments import SharedMoments, moments_of, pooled


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6), st.sampled_from([0, 1e6]), st.integers(0, 1000))
def test_moments_merged_over_workers_equal_those_of_all_samples(sizes, offset, seed):
    random = np.random.default_rng(seed)
    batches = [offset + random.normal(size=(size, 3)) for size in sizes]
    shared = SharedMoments(3, np.zeros((4, 3)))
    for number, batch in enumerate(batches):
        own = shared.read(number % 3)
        own[:] = pooled(np.array([own, moments_of(batch)]))
        shared.write(number % 3, own)
    every = np.concatenate(batches)
    expected = [[len(every)] * 3, every.mean(0), every.var(0), np.abs(every).max(0)]
    np.testing.assert_allclose(shared.merged(), expected, rtol=1e-6, atol=1e-9)
