// Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance.
//
// Layout: rows lie in panels of PANEL = LANES * VECTORS, as [panel][feature][row in the panel].
// The last panel, and every array with a value a row, is padded with copies of the last row.
//
// Work-items: one a panel. It keeps its own rows in the lanes of VECTORS vectors, and meets all
// rows, PEERS at a time. PEERS divides PANEL.
//
// Arithmetic: fixed point. |a - b| = 2 max(a, b) - a - b saves a third of the instructions, and
// on integers it cannot cancel. The host scales the weights so that no sum passes 2^30.
//
// Ties go to the lowest row number, so a padding row never wins. No neighbour gives -1.

#define PANEL (LANES * VECTORS)
#define PASTE(name, lanes) name##lanes
#define WITH_LANES(name, lanes) PASTE(name, lanes)
#define load WITH_LANES(vload, LANES)
#define store WITH_LANES(vstore, LANES)
#define to_ints WITH_LANES(convert_int, LANES)
#define UNROLLED _Pragma("unroll")

typedef WITH_LANES(int, LANES) ints;

__kernel void weigh_rows(
    __global const float *values, __global const float *weights, int rows, int features,
    __global int *weighted, __global int *totals)
{
    const int first = get_global_id(0) * PANEL;
    if (first >= rows)
        return;
    const size_t panel = (size_t)first * features;

    for (int vector = 0; vector < VECTORS; vector++) {
        ints total = 0;
        for (int feature = 0; feature < features; feature++) {
            const size_t at = panel + feature * PANEL;
            const ints value = to_ints(load(vector, values + at) * weights[feature]);
            store(value, vector, weighted + at);
            total += value;
        }
        store(total, vector, totals + first);
    }
}

// Rows with the same `twins` number are identical. They are not neighbours, and nor are rows
// whose `positions` are less than `gap` apart.
__kernel void nearest_hit_and_miss(
    __global const int *weighted, __global const int *totals, __global const int *classes,
    __global const int *twins, __global const int *positions, int gap, int rows, int features,
    __global int *hits_and_misses)
{
    const int first = get_global_id(0) * PANEL;
    if (first >= rows)
        return;
    __global const int *own = weighted + (size_t)first * features;

    ints hit[VECTORS], miss[VECTORS], hit_distance[VECTORS], miss_distance[VECTORS];
    UNROLLED for (int vector = 0; vector < VECTORS; vector++) {
        hit[vector] = miss[vector] = -1;
        hit_distance[vector] = miss_distance[vector] = INT_MAX;
    }

    for (int start = 0; start < rows; start += PEERS) {
        const int in_panel = start % PANEL;
        __global const int *peers = weighted + (size_t)(start - in_panel) * features + in_panel;

        ints larger[PEERS][VECTORS];
        UNROLLED for (int peer = 0; peer < PEERS; peer++)
            UNROLLED for (int vector = 0; vector < VECTORS; vector++)
                larger[peer][vector] = 0;

        for (int feature = 0; feature < features; feature++)
            UNROLLED for (int peer = 0; peer < PEERS; peer++)
                UNROLLED for (int vector = 0; vector < VECTORS; vector++)
                    larger[peer][vector] += max(
                        load(vector, own + feature * PANEL), (ints)peers[feature * PANEL + peer]);

        UNROLLED for (int peer = 0; peer < PEERS; peer++) {
            const int row = start + peer;
            UNROLLED for (int vector = 0; vector < VECTORS; vector++) {
                const ints distance = (larger[peer][vector] - totals[row])
                                    + (larger[peer][vector] - load(vector, totals + first));
                const ints allowed = (load(vector, twins + first) != twins[row])
                                   & (abs(load(vector, positions + first) - positions[row]) >= (uint)gap);
                const ints same_class = load(vector, classes + first) == classes[row];
                const ints nearer_hit = allowed & same_class & (distance < hit_distance[vector]);
                const ints nearer_miss = allowed & ~same_class & (distance < miss_distance[vector]);
                hit[vector] = nearer_hit ? row : hit[vector];
                miss[vector] = nearer_miss ? row : miss[vector];
                hit_distance[vector] = nearer_hit ? distance : hit_distance[vector];
                miss_distance[vector] = nearer_miss ? distance : miss_distance[vector];
            }
        }
    }

    const int padded_rows = (rows + PANEL - 1) / PANEL * PANEL;
    UNROLLED for (int vector = 0; vector < VECTORS; vector++) {
        store(hit[vector], vector, hits_and_misses + first);
        store(miss[vector], vector, hits_and_misses + padded_rows + first);
    }
}
