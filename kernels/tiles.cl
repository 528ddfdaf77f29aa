// Squared distances from ROWS rows to a panel of LANES x VECTORS centres, held in registers.
//
// Rows are row-major. A panel is column-major: panel[column][centre]. Distances are sums of
// direct differences, so nothing cancels, wherever the data lie. Ties go to the lower centre.

INLINE void add_squares(__global const float *tile[ROWS], __global const floats *panel,
                        size_t start, size_t stop, floats squares[ROWS][VECTORS])
{
    for (size_t column = start; column < stop; column++)
        UNROLL for (int r = 0; r < ROWS; r++)
            UNROLL for (int v = 0; v < VECTORS; v++) {
                floats difference = panel[column * VECTORS + v] - tile[r][column];
                squares[r][v] += difference * difference;
            }
}

// With `fetches`, the `next` tile's rows are asked for one by one between runs of columns, so
// that they arrive while the arithmetic goes on.
INLINE void measure_tile(__global const float *tile[ROWS], __global const float *next[ROWS],
                         bool fetches, __global const floats *panels, size_t first_center,
                         int width, floats squares[ROWS][VECTORS])
{
    __global const floats *panel = panels + first_center / LANES * width;
    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int v = 0; v < VECTORS; v++)
            squares[r][v] = 0;
    if (!fetches) {
        add_squares(tile, panel, 0, width, squares);
        return;
    }
    for (int run = 0; run < ROWS; run++) {
        fetch_ahead(next[run], width);
        add_squares(tile, panel, run * width / ROWS, (run + 1) * width / ROWS, squares);
    }
}

// For one row, each lane's two least distances so far, and the centre that gave the least.
typedef struct {
    floats least, second;
    ints center;
} Ranking;

INLINE Ranking empty_ranking(void)
{
    Ranking ranking = {(floats)INFINITY, (floats)INFINITY, (ints)0};
    return ranking;
}

INLINE void rank(Ranking *ranking, floats distances, ints centers)
{
    floats beaten = LARGER(distances, ranking->least);
    ranking->second = SMALLER(beaten, ranking->second);
    ranking->center = distances < ranking->least ? centers : ranking->center;
    ranking->least = SMALLER(distances, ranking->least);
}

// Ties go to the lower number.
INLINE int winner(const Ranking *ranking, float least)
{
    return least_int_lane(ranking->least > least ? (ints)INT_MAX : ranking->center);
}

INLINE float runner_up(const Ranking *ranking, int winning_center)
{
    return least_lane(ranking->center == winning_center ? ranking->second : ranking->least);
}
