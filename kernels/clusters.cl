// Work on rows that are grouped by cluster. `members` lists row numbers, cluster by cluster, and
// a piece is a run of one cluster's members. See tiles.cl for the layout and the tie rule.

// How many members ahead a row is asked for. They lie where a CPU cannot guess.
#define AHEAD 8

typedef struct {
    int cluster, start, stop;
} Piece;

// Adds row - center to sum. This is part `item` of `items` that share the columns.
INLINE void add_offset(__global float *sum, __global const float *row, __global const float *center,
                       int width, int item, int items)
{
    int whole = width - width % LANES;
    for (int column = item * LANES; column < whole; column += items * LANES) {
        floats offset = load_lanes(row + column) - load_lanes(center + column);
        store_lanes(load_lanes(sum + column) + offset, sum + column);
    }
    for (int column = whole + item; column < width; column += items)
        sum[column] += row[column] - center[column];
}

// COLUMN_ITEMS work-items a piece: adds its rows, less their centre, to sums[piece].
__kernel void sum_offsets(__global const float *restrict rows, int width,
                          __global const int *restrict members, __global const Piece *pieces,
                          int piece_count, __global const float *restrict centers,
                          __global float *restrict sums)
{
    size_t number = get_global_id(0) / COLUMN_ITEMS;
    if (number >= piece_count)
        return;
    Piece piece = pieces[number];
    __global const float *center = row_at(centers, piece.cluster, width);
    __global float *sum = sums + number * width;

    int last = pieces[piece_count - 1].stop - 1;
    for (int place = piece.start; place < piece.stop; place++) {
        fetch_ahead(row_at(rows, members[SMALLER(place + AHEAD, last)], width), width);
        __global const float *row = row_at(rows, members[place], width);
        add_offset(sum, row, center, width, get_global_id(0) % COLUMN_ITEMS, COLUMN_ITEMS);
    }
}

// One work-item a piece. Each cluster from `first_cluster` on has `listed` centres, its own first,
// in `lists` and packed in `panels`. Gives each member's distance to its own centre, and the
// nearest of the other listed centres with its distance.
__kernel void nearest_rivals(__global const float *rows, int width, __global const int *members,
                             __global const Piece *pieces, int piece_count, int first_cluster,
                             __global const int *lists, int listed, __global const floats *panels,
                             __global float *own_distance, __global int *rival,
                             __global float *rival_distance)
{
    if (get_global_id(0) >= piece_count)
        return;
    Piece piece = pieces[get_global_id(0)];
    size_t list = (size_t)(piece.cluster - first_cluster) * listed;

    for (int first = piece.start; first < piece.stop; first += ROWS) {
        __global const float *tile[ROWS], *next[ROWS];
        Ranking rankings[ROWS];
        float own[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) {
            tile[r] = row_at(rows, members[SMALLER(first + r, piece.stop - 1)], width);
            next[r] = row_at(rows, members[SMALLER(first + 2 * ROWS + r, piece.stop - 1)], width);
            rankings[r] = empty_ranking();
        }
        for (int start = 0; start < listed; start += PANEL) {
            floats squares[ROWS][VECTORS];
            measure_tile(tile, next, start == 0, panels, list + start, width, squares);
            UNROLL for (int r = 0; r < ROWS; r++) {
                if (start == 0) {
                    own[r] = squares[r][0].s0;
                    squares[r][0].s0 = INFINITY;
                }
                UNROLL for (int v = 0; v < VECTORS; v++)
                    rank(&rankings[r], squares[r][v], counting_from(start + v * LANES));
            }
        }
        UNROLL for (int r = 0; r < ROWS; r++) {
            int place = SMALLER(first + r, piece.stop - 1);
            float least = least_lane(rankings[r].least);
            own_distance[place] = own[r];
            rival[place] = lists[list + winner(&rankings[r], least)];
            rival_distance[place] = least;
        }
    }
}

// How far `row` lies from `center` along `direction`, times the direction's length.
INLINE float project(__global const float *row, __global const float *center,
                     __global const float *direction, int width)
{
    floats sums = 0;
    int column = 0;
    for (; column + LANES <= width; column += LANES)
        sums += (load_lanes(row + column) - load_lanes(center + column))
              * load_lanes(direction + column);
    float sum = sum_lanes(sums);
    for (; column < width; column++)
        sum += (row[column] - center[column]) * direction[column];
    return sum;
}

// One work-item a piece, which is a whole cluster: a few rounds of 2-means about its mean, from
// the row `seeds[piece]`. Marks the rows that part from it in `leaves`, and gives the fall in the
// cluster's mean squared distance. `scratch` holds two vectors a piece.
__kernel void split_clusters(__global const float *restrict rows, int width,
                             __global const int *restrict members, __global const Piece *pieces,
                             int piece_count, __global const float *restrict centers,
                             __global const int *restrict seeds, int rounds, float first_cut,
                             __global float *restrict scratch, __global uchar *restrict leaves,
                             __global float *restrict gains)
{
    size_t number = get_global_id(0);
    if (number >= piece_count)
        return;
    Piece piece = pieces[number];
    float size = piece.stop - piece.start;
    __global const float *center = row_at(centers, piece.cluster, width);
    // The parting rows' mean less the centre, and the sum that gives the next one.
    __global float *offset = scratch + 2 * number * width, *sum = offset + width;

    float square = 0, leaving = 1;
    for (int column = 0; column < width; column++) {
        offset[column] = row_at(rows, seeds[number], width)[column] - center[column];
        square += offset[column] * offset[column];
    }
    // A lone row is a poor guess at a mean, so the first cut passes near the centre.
    float cut = first_cut * square;
    for (int turn = 0; turn < rounds; turn++) {
        leaving = 0;
        for (int column = 0; column < width; column++)
            sum[column] = 0;
        for (int place = piece.start; place < piece.stop; place++) {
            const int ahead = SMALLER(place + AHEAD, piece.stop - 1);
            if (turn == 0)
                fetch_ahead(row_at(rows, members[ahead], width), width);
            __global const float *row = row_at(rows, members[place], width);
            bool parts = project(row, center, offset, width) > cut;
            leaves[members[place]] = parts;
            if (parts) {
                leaving++;
                add_offset(sum, row, center, width, 0, 1);
            }
        }
        if (leaving == 0 || leaving == size) {
            gains[number] = 0;
            return;
        }
        square = 0;
        for (int column = 0; column < width; column++) {
            offset[column] = sum[column] / leaving;
            square += offset[column] * offset[column];
        }
        // The other rows' mean lies at -offset * leaving / (size - leaving). Cut halfway.
        cut = square * (1 - leaving / (size - leaving)) / 2;
    }
    gains[number] = square * (leaving / (size - leaving));
}
