// Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.
//
// Layout: rows lie in panels, as [panel][feature][row in the panel]. The last panel, and every
// array with a value a row, is padded with copies of the last row. Stored distances are
// [panel][peer][row in the panel].
//
// Work-items: one holds a panel's rows in the lanes of VECTORS vectors, and meets its peers ROWS at
// a time (ROWS divides PANEL). Results go to one of `slots` lists, which the host merges.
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
#define EACH_SIDE UNROLL for (int side = 0; side < 2; side++)

#define load_own(array) load_lanes((array) + first + vector * LANES)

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
#define EACH_TILE(share) \
    for (int start = MIRROR ? first : share.start; start < share.stop; start += ROWS)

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
    EACH_PANEL(share) EACH_TILE(share) {
        ints distances[ROWS][VECTORS];
        manhattan_tile(weighted, totals, features, first, start, distances);
        EACH_PEER EACH_VECTOR
            store_lanes(to_floats(distances[peer][vector]), stored_lanes);
    }
}

// Offers a peer the nearest row of the panel that begins at `first`.
INLINE void offer_to_peer(const ints distances[VECTORS], int first, __global long *key)
{
    ints nearest = INT_MAX, row = INT_MAX;
    EACH_VECTOR
        nearest = SMALLER(nearest, distances[vector]);
    const int least = least_int_lane(nearest);
    EACH_VECTOR {
        const ints own_rows = load_lanes(LANE_NUMBERS) + (first + vector * LANES);
        row = SMALLER(row, distances[vector] == least ? own_rows : INT_MAX);
    }
    const long offered = (long)least << 32 | least_int_lane(row);
    *key = SMALLER(*key, offered);
}

// Adds `stored` times `stored_weight` to each distance, and does not read it if that is 0.
// Rows with the same `twins` number are not neighbours, nor are rows under `gap` `positions` apart.
// It lowers `keys`, which are [slot][hit, miss][row]. A distance of INT_MAX means no neighbour.
__kernel void nearest_hit_and_miss(
    __global const int *weighted, __global const int *totals, int rows, int features,
    int padded_rows, int slots, __global const float *stored, float stored_weight,
    __global const int *classes, __global const int *twins, __global const int *positions,
    int gap, __global long *restrict keys)
{
    const Share share = own_share(rows, slots);
    keys += (size_t)share.slot * 2 * padded_rows;

    EACH_PANEL(share) {
        ints least[2][VECTORS], found[2][VECTORS];
        EACH_SIDE EACH_VECTOR
            least[side][vector] = found[side][vector] = INT_MAX;

        EACH_TILE(share) {
            ints distances[ROWS][VECTORS];
            manhattan_tile(weighted, totals, features, first, start, distances);
            if (stored_weight > 0)
                EACH_PEER EACH_VECTOR
                    distances[peer][vector] += to_ints(load_lanes(stored_lanes) * stored_weight);

            EACH_PEER EACH_SIDE {
                const int row = start + peer;
                ints offered[VECTORS];
                EACH_VECTOR {
                    const ints same_class = load_own(classes) == classes[row];
                    const ints apart = load_own(positions) - positions[row];
                    const ints allowed = (side ? ~same_class : same_class)
                                       & (load_own(twins) != twins[row])
                                       & (LARGER(apart, -apart) >= gap);
                    offered[vector] = allowed ? distances[peer][vector] : INT_MAX;
                    const ints nearer = offered[vector] < least[side][vector];
                    found[side][vector] = nearer ? row : found[side][vector];
                    least[side][vector] = SMALLER(least[side][vector], offered[vector]);
                }
                if (MIRROR)
                    offer_to_peer(offered, first, keys + side * padded_rows + row);
            }
        }

        EACH_SIDE EACH_VECTOR {
            __global long *own = keys + side * padded_rows + first + vector * LANES;
            const SIZED(long, LANES) key =
                to_longs(least[side][vector]) << 32 | to_longs(found[side][vector]);
            store_lanes(SMALLER(load_lanes(own), key), own);
        }
    }
}
