// Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.
//
// Layout: rows lie in panels, as [panel][feature][row in the panel]. The last panel, and every
// array with a value a row, is padded with copies of the last row. Stored distances are
// [panel][peer][row in the panel].
//
// Work-items: one holds a panel's rows in the lanes of VECTORS vectors, and meets its peers in
// groups of LANES, measured ROWS at a time. The host merges the `slots` lists of results.
//   MIRROR, for CPUs: one work-item a slot, taking every `slots`-th panel. A pair is measured once,
//   by the earlier panel, and offered to both its rows.
//   Otherwise, for GPUs: one work-item a panel and slot, and the slots share out the peers.
//
// Arithmetic: fixed point, scaled by the host so that nothing overflows. It computes |a - b| as
// 2 max(a, b) - a - b, which saves a third of the instructions and on integers cannot cancel.
//
// A result is a key, distance << 32 | row. So ties go to the lowest row, and padding never wins.

// Unrolled, so that the arrays they index stay in registers.
#define EACH_VECTOR UNROLL for (int vector = 0; vector < VECTORS; vector++)
#define EACH_PEER UNROLL for (int peer = 0; peer < ROWS; peer++)
#define EACH_LANE UNROLL for (int lane = 0; lane < LANES; lane++)

#define load_own(array) load_lanes((array) + first + vector * LANES)
#define uints SIZED(uint, LANES)
#define as_uints SIZED(as_uint, LANES)
#define as_ints SIZED(as_int, LANES)

// Rows `first`, `first + step`... begin a work-item's panels, which meet peers `start` to `stop`.
typedef struct { int slot, first, step, start, stop; } Share;

INLINE Share own_share(int rows, int slots)
{
    const int item = get_global_id(0), panels = (rows + PANEL - 1) / PANEL;
#if MIRROR
    const Share share = {item, item * PANEL, slots * PANEL, 0, rows};
#else
    const int slot = item / panels, length = (panels + slots - 1) / slots * PANEL;
    const int stop = SMALLER(rows, (slot + 1) * length);
    const Share share = {slot, item % panels * PANEL, rows, slot * length, stop};
#endif
    return share;
}

#define EACH_PANEL(share) \
    for (size_t first = share.first; first < rows && share.slot < slots; first += share.step)
#define EACH_GROUP(share) \
    for (int group = MIRROR ? first : share.start; group < share.stop; group += LANES)
#define EACH_TILE for (int start = group; start < group + LANES; start += ROWS)

// Packs the `chosen` ones of `width` features, times their weights, and sums each row's.
// One work-item a panel.
__kernel void weigh_rows(
    __global const float *values, int width, __global const int *chosen,
    __global const float *weights,
    __global int *weighted, __global int *totals, int rows, int features)
{
    const size_t first = get_global_id(0) * PANEL;
    if (first >= rows)
        return;

    for (int lane = 0; lane < PANEL; lane += LANES) {
        ints total = 0;
        for (int feature = 0; feature < features; feature++) {
            __global const float *column = values + first * width + chosen[feature] * PANEL;
            const ints value = to_ints(load_lanes(column + lane) * weights[feature]);
            store_lanes(value, weighted + first * features + feature * PANEL + lane);
            total += value;
        }
        store_lanes(total, totals + first + lane);
    }
}

// From the panel that begins at row `first` to the ROWS peers that begin at `start`.
INLINE void manhattan_tile(
    __global const int *weighted, __global const int *totals, int features,
    size_t first, size_t start, ints distances[ROWS][VECTORS])
{
    __global const int *own = weighted + first * features;
    __global const int *peers = weighted + (start - start % PANEL) * features + start % PANEL;

    EACH_PEER EACH_VECTOR
        distances[peer][vector] = 0;
    for (int feature = 0; feature < features; feature++, own += PANEL, peers += PANEL)
        EACH_PEER EACH_VECTOR
            distances[peer][vector] += LARGER(load_lanes(own + vector * LANES), (ints)peers[peer]);
    EACH_PEER EACH_VECTOR
        distances[peer][vector] =
            2 * distances[peer][vector] - totals[start + peer] - load_own(totals);
}

#define stored_lanes (stored + first * padded_rows + (start + peer) * PANEL + vector * LANES)

__kernel void store_distances(
    __global const int *weighted, __global const int *totals, int rows, int features,
    int padded_rows, int slots, __global float *stored)
{
    const Share share = own_share(rows, slots);
    EACH_PANEL(share) EACH_GROUP(share) EACH_TILE {
        ints distances[ROWS][VECTORS];
        manhattan_tile(weighted, totals, features, first, start, distances);
        EACH_PEER EACH_VECTOR
            store_lanes(to_floats(distances[peer][vector]), stored_lanes);
    }
}

// Each lane's least marks so far, and the rows that had them. A mark is a distance, with the sign
// bit set if the classes differ. So the least unsigned mark is a hit, and the least signed a miss.
typedef struct { uints hit; ints miss, hit_row, miss_row; } Nearest;

#define OTHER_CLASS INT_MIN
#define BARRED INT_MAX

INLINE Nearest none_yet(void)
{
    const Nearest none = {(uints)BARRED, (ints)0, (ints)0, (ints)0};
    return none;
}

// Rows must come in rising order.
INLINE void meet(Nearest *nearest, ints marks, int row)
{
    nearest->hit_row = as_uints(marks) < nearest->hit ? row : nearest->hit_row;
    nearest->hit = SMALLER(as_uints(marks), nearest->hit);
    nearest->miss_row = marks < nearest->miss ? row : nearest->miss_row;
    nearest->miss = SMALLER(marks, nearest->miss);
}

INLINE void lower_keys(__global long *keys, ints distances, ints rows)
{
    const SIZED(long, LANES) offered = to_longs(distances) << 32 | to_longs(rows);
    store_lanes(SMALLER(load_lanes(keys), offered), keys);
}

INLINE void report(const Nearest *nearest, __global long *keys, int padded_rows)
{
    const ints miss = nearest->miss < 0 ? nearest->miss - OTHER_CLASS : BARRED;
    lower_keys(keys, as_ints(nearest->hit), nearest->hit_row);
    lower_keys(keys + padded_rows, miss, nearest->miss_row);
}

#if MIRROR
// Every compiler for CPUs has this shuffle, and makes one or two instructions of it.
#define LIST8(f, bit) f(0, bit), f(1, bit), f(2, bit), f(3, bit), \
    f(4, bit), f(5, bit), f(6, bit), f(7, bit)
#define LIST16(f, bit) LIST8(f, bit), f(8, bit), f(9, bit), f(10, bit), f(11, bit), \
    f(12, bit), f(13, bit), f(14, bit), f(15, bit)
#define LOW(lane, bit) ((lane) & (bit) ? (lane) - (bit) + LANES : (lane))
#define HIGH(lane, bit) (LOW(lane, bit) + (bit))
#define SWAP_BIT(square, bit)                                                               \
    EACH_LANE if (!(lane & (bit))) {                                                        \
        const ints a = square[lane], b = square[lane | (bit)];                              \
        square[lane] = __builtin_shufflevector(a, b, SIZED(LIST, LANES)(LOW, bit));         \
        square[lane | (bit)] = __builtin_shufflevector(a, b, SIZED(LIST, LANES)(HIGH, bit)); \
    }

// Swaps each bit of a lane's number with that bit of its vector's number.
INLINE void transpose(ints square[LANES])
{
    SWAP_BIT(square, 1)
    SWAP_BIT(square, 2)
    SWAP_BIT(square, 4)
#if LANES == 16
    SWAP_BIT(square, 8)
#endif
}
#else
#define transpose(square)
#endif

// Adds `stored` times `stored_weight` to each distance, and does not read it if that is 0.
// Rows with the same `twins` number are not neighbours, nor are rows under `gap` `positions` apart.
// It lowers `keys`, which are [slot][hit, miss][row]. A distance of BARRED means no neighbour.
__kernel void nearest_hit_and_miss(
    __global const int *weighted, __global const int *totals, int rows, int features,
    int padded_rows, int slots, __global const float *stored, float stored_weight,
    __global const int *classes, __global const int *twins, __global const int *positions,
    int gap, __global long *restrict keys)
{
    const Share share = own_share(rows, slots);
    const uint overlapping = gap ? 2 * (uint)gap - 1 : 0;
    keys += (size_t)share.slot * 2 * padded_rows;

    EACH_PANEL(share) {
        Nearest own[VECTORS];
        EACH_VECTOR
            own[vector] = none_yet();

        EACH_GROUP(share) {
            ints marks[VECTORS][LANES];
            EACH_TILE {
                ints distances[ROWS][VECTORS];
                manhattan_tile(weighted, totals, features, first, start, distances);
                if (stored_weight > 0)
                    EACH_PEER EACH_VECTOR
                        distances[peer][vector] +=
                            to_ints(load_lanes(stored_lanes) * stored_weight);
                EACH_PEER EACH_VECTOR {
                    const int row = start + peer;
                    const uints past = as_uints(load_own(positions)) - (positions[row] + 1u - gap);
                    const ints barred = (load_own(twins) == twins[row]) | (past < overlapping);
                    ints mark = distances[peer][vector];
                    mark = load_own(classes) == classes[row] ? mark : mark | OTHER_CLASS;
                    marks[vector][row - group] = barred ? BARRED : mark;
                }
            }

            Nearest peers = none_yet();
            for (int vector = 0; vector < VECTORS; vector++) {
                ints square[LANES];
                EACH_LANE
                    meet(&own[vector], square[lane] = marks[vector][lane], group + lane);
                if (MIRROR) {
                    transpose(square);
                    EACH_LANE
                        meet(&peers, square[lane], first + vector * LANES + lane);
                }
            }
            if (MIRROR)
                report(&peers, keys + group, padded_rows);
        }

        EACH_VECTOR
            report(&own[vector], keys + first + vector * LANES, padded_rows);
    }
}
