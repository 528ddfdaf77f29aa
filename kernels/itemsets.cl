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

static inline int sum_of(const ulong8 values)
{
    const ulong4 four = values.lo + values.hi;
    const ulong2 two = four.lo + four.hi;
    return two.x + two.y;
}

#if CARRY_SAVE

// Harley and Seal's method, for CPUs, where counting a vector's bits takes about ten instructions:
// a block of VECTORS = 16 is first added up bit by bit, into planes that weigh 1, 2, 4, 8 and 16.

// Adds a and b into a plane, and returns the carries, which weigh twice as much.
static inline ulong8 carry(ulong8 *plane, const ulong8 a, const ulong8 b)
{
    const ulong8 differ = a ^ b;
    const ulong8 carries = (a & ~differ) | (*plane & differ);
    *plane ^= differ;
    return carries;
}

// PoCL's own popcount takes a vector apart.
static inline ulong8 bits_by_byte(ulong8 bits)
{
    bits -= (bits >> 1) & 0x5555555555555555UL;
    bits = (bits & 0x3333333333333333UL) + ((bits >> 2) & 0x3333333333333333UL);
    return (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FUL;
}

static inline int common_bits(const ulong8 *prefix, __global const ulong8 *item)
{
    ulong8 ones = 0, twos = 0, fours = 0, eights = 0, carries[8];
#pragma unroll
    for (int v = 0; v < 8; v++)
        carries[v] = carry(&ones, prefix[2 * v] & item[2 * v], prefix[2 * v + 1] & item[2 * v + 1]);
#pragma unroll
    for (int v = 0; v < 4; v++)
        carries[v] = carry(&twos, carries[2 * v], carries[2 * v + 1]);
#pragma unroll
    for (int v = 0; v < 2; v++)
        carries[v] = carry(&fours, carries[2 * v], carries[2 * v + 1]);
    const ulong8 sixteens = carry(&eights, carries[0], carries[1]);

    // A byte reaches 128 at most.
    const ulong8 bytes = bits_by_byte(ones) + (bits_by_byte(twos) << 1) + (bits_by_byte(fours) << 2)
        + (bits_by_byte(eights) << 3) + (bits_by_byte(sixteens) << 4);
    ulong8 shorts = (bytes & 0x00FF00FF00FF00FFUL) + ((bytes >> 8) & 0x00FF00FF00FF00FFUL);
    shorts += shorts >> 32;
    return sum_of(shorts + (shorts >> 16)) & 0xFFFF;
}

#else

static inline int common_bits(const ulong8 *prefix, __global const ulong8 *item)
{
    ulong8 bits = 0;
#pragma unroll
    for (int v = 0; v < VECTORS; v++)
        bits += popcount(prefix[v] & item[v]);
    return sum_of(bits);
}

#endif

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
