// Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.
//
// Layout: rows lie in panels of PANEL = LANES * VECTORS, as [panel][feature][row in the panel].
// The last panel, and every array with a value a row, is padded with copies of the last row.
// Stored distances are [panel][peer row][row in the panel].
//
// Work-items: one keeps a panel's rows in the lanes of VECTORS vectors, and meets the other rows
// PEERS at a time (PEERS divides PANEL). PARTS work-items share out a panel's peers, because a GPU
// wants more work-items than there are panels. Adjacent work-items take adjacent panels.
//
// Arithmetic: fixed point, scaled by the host so that nothing overflows. It computes |a - b| as
// 2 max(a, b) - a - b, which saves a third of the instructions and on integers cannot cancel.
//
// Ties go to the lowest row number, so a padding row never wins. No neighbour gives -1.

#define PANEL (LANES * VECTORS)
#define PASTE(name, lanes) name##lanes
#define WITH_LANES(name, lanes) PASTE(name, lanes)
#define load WITH_LANES(vload, LANES)
#define store WITH_LANES(vstore, LANES)
#define to_ints WITH_LANES(convert_int, LANES)
#define to_floats WITH_LANES(convert_float, LANES)

// Unrolled, so that the arrays they index stay in registers.
#define EACH_VECTOR _Pragma("unroll") for (int vector = 0; vector < VECTORS; vector++)
#define EACH_PEER _Pragma("unroll") for (int peer = 0; peer < PEERS; peer++)
#define INLINE static inline __attribute__((always_inline))

typedef WITH_LANES(int, LANES) ints;

// One work-item's job: the panel that begins at row `first`, against the peers `start` to `stop`.
typedef struct { size_t first; int part, start, stop; } Share;

INLINE Share own_share(int rows)
{
    const int panels = (rows + PANEL - 1) / PANEL, part = get_global_id(0) / panels;
    const int length = (panels + PARTS - 1) / PARTS * PANEL;
    const Share share = {
        get_global_id(0) % panels * PANEL, part, part * length, min(rows, (part + 1) * length)};
    return share;
}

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

    EACH_VECTOR {
        ints total = 0;
        for (int feature = 0; feature < features; feature++) {
            __global const float *column = values + first * width + chosen[feature] * PANEL;
            const ints value = to_ints(load(vector, column) * weights[feature]);
            store(value, vector, weighted + first * features + feature * PANEL);
            total += value;
        }
        store(total, vector, totals + first);
    }
}

// From the panel that begins at row `first` to the PEERS rows that begin at `start`.
INLINE void measure(
    __global const int *weighted, __global const int *totals, int features,
    size_t first, size_t start, ints distance[PEERS][VECTORS])
{
    __global const int *own = weighted + first * features;
    __global const int *peers = weighted + (start - start % PANEL) * features + start % PANEL;

    EACH_PEER EACH_VECTOR
        distance[peer][vector] = 0;
    for (int feature = 0; feature < features; feature++, own += PANEL, peers += PANEL)
        EACH_PEER EACH_VECTOR
            distance[peer][vector] += max(load(vector, own), (ints)peers[peer]);
    EACH_PEER EACH_VECTOR
        distance[peer][vector] =
            2 * distance[peer][vector] - totals[start + peer] - load(vector, totals + first);
}

__kernel void store_distances(
    __global const int *weighted, __global const int *totals, int rows, int features,
    int padded_rows, __global float *stored)
{
    const Share share = own_share(rows);
    const size_t first = share.first;
    stored += first * padded_rows;

    for (int start = share.start; start < share.stop; start += PEERS) {
        ints distance[PEERS][VECTORS];
        measure(weighted, totals, features, first, start, distance);
        EACH_PEER EACH_VECTOR
            store(to_floats(distance[peer][vector]), vector, stored + (start + peer) * PANEL);
    }
}

// Adds `stored` times `stored_weight` to each distance, and does not read it if that is 0.
// Rows with the same `twins` number are not neighbours, nor are rows under `gap` `positions` apart.
// `found` and `found_distances` are [part][hit, miss][row].
__kernel void nearest_hit_and_miss(
    __global const int *weighted, __global const int *totals, int rows, int features,
    int padded_rows, __global const float *stored, float stored_weight,
    __global const int *classes, __global const int *twins, __global const int *positions,
    uint gap, __global int *found, __global int *found_distances)
{
    const Share share = own_share(rows);
    const size_t first = share.first;
    if (share.part >= PARTS)
        return;

    ints hit[VECTORS], miss[VECTORS], hit_distance[VECTORS], miss_distance[VECTORS];
    EACH_VECTOR {
        hit[vector] = miss[vector] = -1;
        hit_distance[vector] = miss_distance[vector] = INT_MAX;
    }

    for (int start = share.start; start < share.stop; start += PEERS) {
        ints distances[PEERS][VECTORS];
        measure(weighted, totals, features, first, start, distances);
        if (stored_weight > 0) {
            __global const float *tile = stored + first * padded_rows + start * PANEL;
            EACH_PEER EACH_VECTOR
                distances[peer][vector] +=
                    to_ints(load(vector, tile + peer * PANEL) * stored_weight);
        }

        EACH_PEER EACH_VECTOR {
            const int row = start + peer;
            const ints distance = distances[peer][vector];
            const ints allowed = (load(vector, twins + first) != twins[row])
                               & (abs(load(vector, positions + first) - positions[row]) >= gap);
            const ints same_class = load(vector, classes + first) == classes[row];
            const ints nearer_hit = allowed & same_class & (distance < hit_distance[vector]);
            const ints nearer_miss = allowed & ~same_class & (distance < miss_distance[vector]);
            hit[vector] = nearer_hit ? row : hit[vector];
            miss[vector] = nearer_miss ? row : miss[vector];
            hit_distance[vector] = nearer_hit ? distance : hit_distance[vector];
            miss_distance[vector] = nearer_miss ? distance : miss_distance[vector];
        }
    }

    const size_t hits = 2 * share.part * padded_rows + first, misses = hits + padded_rows;
    EACH_VECTOR {
        store(hit[vector], vector, found + hits);
        store(miss[vector], vector, found + misses);
        store(hit_distance[vector], vector, found_distances + hits);
        store(miss_distance[vector], vector, found_distances + misses);
    }
}
