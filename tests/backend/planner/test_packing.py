import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgen._backend.planner.packing import Lifetime, Overlap, Packer, extent, most_live_bytes
from cgen._backend.planner.sweeping import Sweeper, packer_for

SIZES = st.integers(1, 40).map(lambda words: 4 * words)


def _packed(blocks, overlaps=None, lower_bound=None):
    bound = most_live_bytes(blocks) if lower_bound is None else lower_bound
    return Packer(blocks, 4, overlaps).pack(bound)


@pytest.mark.parametrize("pack", [_packed, lambda blocks: Sweeper(blocks).pack()])
@given(st.lists(st.tuples(SIZES, st.integers(0, 12), st.integers(0, 5)), max_size=14))
def test_blocks_that_are_live_together_share_no_byte(pack, rows):
    blocks = [Lifetime("", size, first, first + length) for size, first, length in rows]
    at = pack(blocks)
    assert at.keys() == set(blocks) and all(offset % 4 == 0 <= offset for offset in at.values())
    for a, b in itertools.combinations(blocks, 2):
        if a.first <= b.last and b.first <= a.last:
            assert at[a] + a.size <= at[b] or at[b] + b.size <= at[a]


@given(st.lists(SIZES, min_size=1, max_size=30))
def test_a_chain_reaches_the_lower_bound(sizes):
    blocks = [Lifetime("", size, time, time + 1) for time, size in enumerate(sizes)]
    assert extent(_packed(blocks)) == most_live_bytes(blocks)


def test_overlapping_layers_alternate_their_direction():
    blocks = [Lifetime("", 100, time, time + 1) for time in range(9)]
    overlaps = dict.fromkeys(itertools.pairwise(blocks), Overlap(-8, 8))
    assert extent(_packed(blocks, overlaps, lower_bound=108)) == 108


def test_a_crowd_is_swept_and_its_room_is_used_again():
    small = [Lifetime("", 4, time, 10_000) for time in range(10_000)]
    large = Lifetime("", 40_000, 10_001, 10_002)
    packer = packer_for([*small, large], 4)
    assert isinstance(packer, Sweeper) and extent(packer.pack()) == 40_000
    assert packer.first_fit([*small, large], 400).keys() == set(small[:100])


def test_a_long_chain_is_still_searched():
    chain = [Lifetime("", 4, time, time + 3) for time in range(50_000)]
    assert isinstance(packer_for(chain, 4), Packer)
