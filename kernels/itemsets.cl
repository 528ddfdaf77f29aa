// How many rows hold every item of an itemset.
//
// bitsets     (blocks, items, VECTORS) ulong8: one bit a row, padded with zeros. A block of all
//             the items is contiguous, so that it stays in cache while many itemsets read it.
// prefixes    (prefix_count, length) items. Prefix p is extended in turn by each of
//             extensions[begin[p] .. end[p]), and those counts start at counts[offsets[p]].
// counts      zero on entry.
//
// LANES neighbouring work-items share a run of RUN prefixes, and take its extensions in turn.
// Each count has one writer, so there are no atomics. A prefix's block is held in registers.

// Adds three bit planes into one of the same weight, and one of twice that weight.
#define CARRY_SAVE(twos, ones, a, b)                 \
    {                                                \
        const ulong8 first = (a), second = (b);      \
        twos = bitselect(ones, second, ones ^ first); \
        ones ^= first ^ second;                      \
    }

inline int common_bits(const ulong8 *prefix, __global const ulong8 *item)
{
#if PLAIN
    ulong8 bits = 0;
#pragma unroll
    for (int v = 0; v < VECTORS; v++)
        bits += popcount(prefix[v] & item[v]);
#else
    ulong8 ones = 0, twos = 0, fours = 0, eights = 0;
#pragma unroll
    for (int v = 0; v < VECTORS; v += 8) {
        ulong8 a, b, c, d, e;
        CARRY_SAVE(a, ones, prefix[v] & item[v], prefix[v + 1] & item[v + 1]);
        CARRY_SAVE(b, ones, prefix[v + 2] & item[v + 2], prefix[v + 3] & item[v + 3]);
        CARRY_SAVE(c, twos, a, b);
        CARRY_SAVE(a, ones, prefix[v + 4] & item[v + 4], prefix[v + 5] & item[v + 5]);
        CARRY_SAVE(b, ones, prefix[v + 6] & item[v + 6], prefix[v + 7] & item[v + 7]);
        CARRY_SAVE(d, twos, a, b);
        CARRY_SAVE(e, fours, c, d);
        eights += popcount(e);
    }
    ulong8 bits = popcount(ones) + 2 * popcount(twos) + 4 * popcount(fours) + 8 * eights;
#endif
    const ulong4 four = bits.lo + bits.hi;
    const ulong2 two = four.lo + four.hi;
    return two.x + two.y;
}

__kernel void count_itemsets(
    __global const ulong8 *restrict bitsets, const int blocks, const int items,
    __global const int *restrict prefixes, const int prefix_count, const int length,
    __global const int *restrict extensions, __global const int *restrict begin,
    __global const int *restrict end, __global const int *restrict offsets,
    __global int *restrict counts)
{
    const int lane = get_global_id(0) % LANES;
    const int first = get_global_id(0) / LANES * RUN;
    const int last = min(first + RUN, prefix_count);

    for (int block = 0; block < blocks; block++, bitsets += (size_t)items * VECTORS) {
        for (int p = first; p < last; p++) {
            ulong8 prefix[VECTORS];
#pragma unroll
            for (int v = 0; v < VECTORS; v++)
                prefix[v] = ULONG_MAX;
            for (int i = 0; i < length; i++) {
                __global const ulong8 *item = bitsets + prefixes[p * length + i] * VECTORS;
#pragma unroll
                for (int v = 0; v < VECTORS; v++)
                    prefix[v] &= item[v];
            }
            const int shift = offsets[p] - begin[p];
            for (int e = begin[p] + lane; e < end[p]; e += LANES)
                counts[e + shift] += common_bits(prefix, bitsets + extensions[e] * VECTORS);
        }
    }
}
