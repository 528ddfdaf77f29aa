// Rows against all centres. See tiles.cl for the layout and the tie rule.

// One work-item a panel. Place p holds centers[chosen[p]], or infinity where that is -1.
__kernel void pack_panels(__global const float *restrict centers, int width,
                          __global const int *restrict chosen, int panel_count,
                          __global float *restrict panels)
{
    size_t panel = get_global_id(0);
    if (panel >= panel_count)
        return;
    __global const float *sources[PANEL];
    float padding[PANEL];
    for (int place = 0; place < PANEL; place++) {
        int center = chosen[panel * PANEL + place];
        sources[place] = row_at(centers, LARGER(center, 0), width);
        padding[place] = center < 0 ? INFINITY : 0;
    }
    __global float *packed = panels + panel * PANEL * width;
    for (size_t column = 0; column < width; column++)
        UNROLL for (int place = 0; place < PANEL; place++)
            packed[column * PANEL + place] = sources[place][column] + padding[place];
}

// Ranks every centre for a tile of rows. Also stores the distances, if `matrix` is not null.
INLINE void rank_tile(__global const float *rows, int first, int count, int width,
                      __global const floats *panels, int centers, Ranking rankings[ROWS],
                      __global float *matrix)
{
    __global const float *tile[ROWS], *next[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) {
        // A short last tile repeats its last row.
        tile[r] = row_at(rows, SMALLER(first + r, count - 1), width);
        next[r] = row_at(rows, SMALLER(first + ROWS + r, count - 1), width);
        rankings[r] = empty_ranking();
    }

    for (int start = 0; start < centers; start += PANEL) {
        floats squares[ROWS][VECTORS];
        measure_tile(tile, next, start == 0, panels, start, width, squares);
        UNROLL for (int r = 0; r < ROWS; r++)
            UNROLL for (int v = 0; v < VECTORS; v++) {
                rank(&rankings[r], squares[r][v], center_numbers(start, v));
                int place = start + v * LANES;
                if (matrix)
                    store_some(squares[r][v], centers - place,
                               matrix + (size_t)SMALLER(first + r, count - 1) * centers + place);
            }
    }
}

INLINE void report(const Ranking *ranking, int row, __global int *nearest, __global float *least,
                   __global float *second)
{
    float distance = least_lane(ranking->least);
    int center = winner(ranking, distance);
    nearest[row] = center;
    least[row] = distance;
    second[row] = runner_up(ranking, center);
}

// One work-item a tile of ROWS rows: each row's nearest centre, and its two least distances.
__kernel void nearest_centers(__global const float *rows, int count, int width,
                              __global const floats *panels, int centers,
                              __global int *nearest, __global float *least, __global float *second)
{
    int first = get_global_id(0) * ROWS;
    if (first >= count)
        return;
    Ranking rankings[ROWS];
    rank_tile(rows, first, count, width, panels, centers, rankings, 0);
    for (int r = 0; r < ROWS && first + r < count; r++)
        report(&rankings[r], first + r, nearest, least, second);
}

// One work-item a tile: matrix[row][centre].
__kernel void all_distances(__global const float *rows, int count, int width,
                            __global const floats *panels, int centers, __global float *matrix)
{
    int first = get_global_id(0) * ROWS;
    if (first >= count)
        return;
    Ranking rankings[ROWS];
    rank_tile(rows, first, count, width, panels, centers, rankings, matrix);
}

// For x within 0.5 of 0, where this series is right to 2 parts in 10 million.
INLINE floats small_exp(floats x)
{
    floats high_terms = 1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720 + x * (1.0f / 5040)));
    return 1 + x * (1 + x * (1.0f / 2 + x * (1.0f / 6 + x * high_terms)));
}

// Distances d become exp(-d / largest) over their sum. Any constant may be added to the exponent.
INLINE void turn_into_softmax(__global float *values, int count)
{
    floats largest = 0;
    for (int place = 0; place < count; place += LANES) {
        floats distances = load_some(values + place, count - place);
        largest = LARGER(distances, largest);
    }
    float slope = -1 / LARGER(greatest_lane(largest), FLT_MIN);

    floats total = 0;
    for (int place = 0; place < count; place += LANES) {
        floats weights = small_exp(0.5f + slope * load_some(values + place, count - place));
        total += center_numbers(place, 0) < count ? weights : (floats)0;
        store_some(weights, count - place, values + place);
    }
    float share = 1 / sum_lanes(total);

    for (int place = 0; place < count; place += LANES)
        store_some(share * load_some(values + place, count - place), count - place, values + place);
}

// As nearest_centers, and also softmax[row][centre].
__kernel void softmax_centers(__global const float *rows, int count, int width,
                              __global const floats *panels, int centers,
                              __global int *nearest, __global float *least, __global float *second,
                              __global float *softmax)
{
    int first = get_global_id(0) * ROWS;
    if (first >= count)
        return;
    Ranking rankings[ROWS];
    rank_tile(rows, first, count, width, panels, centers, rankings, softmax);
    for (int r = 0; r < ROWS && first + r < count; r++) {
        report(&rankings[r], first + r, nearest, least, second);
        turn_into_softmax(softmax + (size_t)(first + r) * centers, centers);
    }
}
