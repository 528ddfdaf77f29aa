import numpy as np
import pytest

from barlens.compute.itemsets import ItemsetCounter, Itemsets, count_bits, pack_rows


def random_itemsets(rng, items, prefixes, length):
    extensions = rng.integers(0, items, 70, dtype=np.int32)
    begin, end = np.sort(rng.integers(0, 71, (2, prefixes), dtype=np.int32), axis=0)
    return Itemsets(
        rng.integers(0, items, (prefixes, length), dtype=np.int32), extensions, begin, end
    )


def count_plainly(flags, itemsets):
    return [
        flags[[*prefix, item]].all(axis=0).sum()
        for prefix, begin, end in zip(itemsets.prefixes, itemsets.begin, itemsets.end, strict=True)
        for item in itemsets.extensions[begin:end]
    ]


@pytest.mark.parametrize("rows", [0, 1, 63, 65, 1025, 8192, 20_011])
@pytest.mark.parametrize(("prefixes", "length"), [(1, 0), (7, 1), (37, 3)])
def test_counts_equal_a_plain_count(every_compute, rows, prefixes, length):
    rng = np.random.default_rng(rows + prefixes)
    flags = rng.random((13, rows)) < np.linspace(0, 1, 13)[:, None]
    itemsets = random_itemsets(rng, 13, prefixes, length)
    counts = ItemsetCounter(pack_rows(flags), every_compute).count(itemsets)
    assert counts.tolist() == count_plainly(flags, itemsets)


def test_full_bitsets_overflow_no_partial_sum(every_compute):
    counter = ItemsetCounter(pack_rows(np.ones((2, 300_001), bool)), every_compute)
    for length in 0, 2:
        itemsets = random_itemsets(np.random.default_rng(0), 2, 3, length)
        assert set(counter.count(itemsets)) == {300_001}


def test_chosen_itemsets_can_be_counted_again(compute):
    rng = np.random.default_rng(1)
    counter = ItemsetCounter(pack_rows(rng.random((9, 500)) < 0.6), compute)
    itemsets = random_itemsets(rng, 9, 20, 2)
    for chosen in np.flatnonzero(rng.random(len(itemsets)) < 0.05), np.empty(0, np.int64):
        again = Itemsets.from_pairs(itemsets.prefixes, *itemsets.expand(chosen))
        assert counter.count(again).tolist() == counter.count(itemsets)[chosen].tolist()


def test_packing_pads_with_zeros():
    assert count_bits(pack_rows(np.ones((2, 70), bool))).tolist() == [70, 70]
