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
                int place = start + v * LANES;
                rank(&rankings[r], squares[r][v], counting_from(place));
                if (matrix)
                    store_some(squares[r][v], centers - place,
                               matrix + (size_t)SMALLER(first + r, count - 1) * centers + place);
            }
    }
}

// One work-item a tile of ROWS rows: each row's nearest centre, and its distance.
__kernel void nearest_centers(__global const float *rows, int count, int width,
                              __global const floats *panels, int centers,
                              __global int *nearest, __global float *least)
{
    int first = get_global_id(0) * ROWS;
    if (first >= count)
        return;
    Ranking rankings[ROWS];
    rank_tile(rows, first, count, width, panels, centers, rankings, 0);
    for (int r = 0; r < ROWS && first + r < count; r++) {
        least[first + r] = least_lane(rankings[r].least);
        nearest[first + r] = winner(&rankings[r], least[first + r]);
    }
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

// The rest measures rows of doubles, which not every device has.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define doubles SIZED(double, LANES)
#define to_doubles(value) converted(value, double)
DEFINE_ACCESS(double)
DEFINE_FOLD(sum_double, double, PLUS)

// Stores (row - origin) * scale as floats, and returns its squared norm.
INLINE float scale_row(__global const double *row, __global const double *origin, double scale,
                       int width, __global float *scaled)
{
    floats squares = 0;
    int column = 0;
    for (; column + LANES <= width; column += LANES) {
        floats values = to_floats((load_lanes(row + column) - load_lanes(origin + column)) * scale);
        store_lanes(values, scaled + column);
        squares += values * values;
    }
    float norm = sum_lanes(squares);
    for (; column < width; column++) {
        scaled[column] = (row[column] - origin[column]) * scale;
        norm += scaled[column] * scaled[column];
    }
    return norm;
}

INLINE double exact_distance(__global const double *row, __global const float *center, int width)
{
    doubles squares = 0;
    int column = 0;
    for (; column + LANES <= width; column += LANES) {
        doubles differences = load_lanes(row + column) - to_doubles(load_lanes(center + column));
        squares += differences * differences;
    }
    double sum = SIZED(sum_double, LANES)(squares);
    for (; column < width; column++)
        sum += (row[column] - center[column]) * (row[column] - center[column]);
    return sum;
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
        total += counting_from(place) < count ? weights : (floats)0;
        store_some(weights, count - place, values + place);
    }
    float share = 1 / sum_lanes(total);

    for (int place = 0; place < count; place += LANES)
        store_some(share * load_some(values + place, count - place), count - place, values + place);
}

// One work-item `run` tiles, each of which it scales into its own ROWS rows of `scratch`, as the
// `panels` were scaled. For each row it gives the nearest centre, the distance to that in
// `exact_centers`, its scaled norm and lead over the runner-up, and, unless `softmax` is null,
// softmax[row][centre].
__kernel void measure_rows(__global const double *rows, int count, int width,
                           __global const floats *panels, int centers,
                           __global const float *exact_centers, __global const double *origin,
                           double scale, int run, __global float *scratch, __global int *nearest,
                           __global double *distances, __global float *norms, __global float *leads,
                           __global float *softmax)
{
    const size_t start = get_global_id(0) * run * ROWS, stop = SMALLER(start + run * ROWS, count);
    __global float *scaled = scratch + get_global_id(0) * ROWS * width;
    for (size_t first = start; first < stop; first += ROWS) {
        const int size = SMALLER(stop - first, ROWS);
        for (size_t r = 0, row = first; r < size; r++, row++)
            norms[row] = scale_row(rows + row * width, origin, scale, width, scaled + r * width);

        Ranking rankings[ROWS];
        __global float *matrix = softmax ? softmax + first * centers : softmax;
        rank_tile(scaled, 0, size, width, panels, centers, rankings, matrix);
        for (size_t r = 0, row = first; r < size; r++, row++) {
            const float least = least_lane(rankings[r].least);
            nearest[row] = winner(&rankings[r], least);
            leads[row] = runner_up(&rankings[r], nearest[row]) - least;
            __global const float *center = row_at(exact_centers, nearest[row], width);
            distances[row] = exact_distance(rows + row * width, center, width);
            if (softmax)
                turn_into_softmax(softmax + row * centers, centers);
        }
    }
}

#endif
