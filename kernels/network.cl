// Trains a ReLU network with a softmax output by Adam, many batches to a launch.
//
// Layout: `widths` holds the inputs and each layer's units, padded to whole vectors. A layer is a
// row of biases and then a row of weights for each input, and the layers follow one another in
// `size` values. Padded weights get no gradient, so they stay zero. Each copy of the network has
// its own run of `states`: its layers, Adam's two moments, and the gradient. It also has its own
// run of `scratch`: one layer transposed, then each layer's signals as [row][unit]. On the way
// back, the loss's slopes overwrite the signals.
//
// Work-items: a group trains one copy. With TEAM, for GPUs, its items share out the tiles of each
// product. Otherwise a group is one item. Every sum has a fixed order.

#if TEAM
#define EACH_SHARED(index, count) \
    for (int index = get_local_id(0); index < (count); index += get_local_size(0))
#define WAIT_FOR_TEAM barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define EACH_SHARED(index, count) for (int index = 0; index < (count); index++)
#define WAIT_FOR_TEAM
#endif

#define vectors_at(address) ((__global floats *)(address))
#define WHOLE(count, step) (((count) + (step) - 1) / (step))

// What becomes of a product's sums.
enum { STORED, BIASED, WHERE_ACTIVE };

// out[i][j] = the sum over k < depth of left[i * left_row + k * left_step] * right[k][j].
// BIASED adds the row before `right`, and keeps the result from going under `lowest`.
typedef struct {
    __global const float *left;
    size_t left_row, left_step;
    __global const floats *right;
    __global floats *out;
    int rows, depth, vectors;
    float lowest;
} Product;

// The bounds are macros, because loops are unrolled before `count` is known.
#define EACH_SUM \
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < VECTORS; v++) if (v < count)

INLINE void multiply_tile(Product p, size_t row, size_t vector, const int count, const int ending)
{
    __global const float *left = p.left + row * p.left_row;
    __global const floats *right = p.right + vector;
    floats sums[ROWS][VECTORS];
    EACH_SUM
        sums[r][v] = ending == BIASED ? right[v - p.vectors] : (floats)0;
    for (int k = 0; k < p.depth; k++, left += p.left_step, right += p.vectors)
        EACH_SUM
            sums[r][v] += left[r * p.left_row] * right[v];
    EACH_SUM {
        __global floats *out = p.out + (row + r) * p.vectors + vector + v;
        if (ending == WHERE_ACTIVE)
            *out = *out > 0 ? sums[r][v] : (floats)0;
        else
            *out = ending == BIASED ? LARGER(sums[r][v], (floats)p.lowest) : sums[r][v];
    }
}

INLINE void multiply(Product p, const int ending)
{
    const int tiles = WHOLE(p.rows, ROWS);
    for (int vector = 0; vector < p.vectors; vector += VECTORS)
        EACH_SHARED(tile, tiles) {
            if (vector + VECTORS <= p.vectors)
                multiply_tile(p, tile * ROWS, vector, VECTORS, ending);
            else
                for (int last = vector; last < p.vectors; last++)
                    multiply_tile(p, tile * ROWS, last, 1, ending);
        }
    WAIT_FOR_TEAM;
}

// The padding of a batch repeats its last row.
INLINE void decode_rows(__global const short *codes, int width, float code_step,
                        __global const int *numbers, int batch, int padded_batch, int padded_width,
                        __global float *inputs)
{
    EACH_SHARED(row, padded_batch) {
        const size_t ahead = numbers[SMALLER(row + 8, batch - 1)];
        fetch_ahead(codes + ahead * width, width);
        __global const short *source = codes + (size_t)numbers[SMALLER(row, batch - 1)] * width;
        __global float *input = inputs + (size_t)row * padded_width;
        if (width < LANES)
            for (int column = 0; column < width; column++)
                input[column] = source[column] * code_step;
        else
            for (int column = 0; column < width; column += LANES) {
                const int start = SMALLER(column, width - LANES);
                store_lanes(to_floats(load_lanes(source + start)) * code_step, input + start);
            }
    }
    WAIT_FOR_TEAM;
}

// Turns logits into the slopes of the batch's mean loss, and adds each row's loss to `losses`.
// Here a lane is a row.
INLINE void score_rows(__global float *logits, int padded_classes, int classes,
                       __global const int *outcomes, __global const int *numbers, int batch,
                       int padded_batch, __global floats *losses)
{
    EACH_SHARED(run, padded_batch / LANES) {
        const int first = run * LANES;
        __global float *rows = logits + first * padded_classes;
        float lanes[LANES];
        int truths[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            truths[lane] = outcomes[numbers[SMALLER(first + lane, batch - 1)]];
        const ints truth = load_lanes(truths), is_real = counting_from(first) < batch;

        floats scores[MOST_CLASSES], largest = -INFINITY, total = 0, right = 0;
        for (int c = 0; c < classes; c++) {
            UNROLL for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = rows[lane * padded_classes + c];
            scores[c] = load_lanes(lanes);
            largest = LARGER(scores[c], largest);
            right = truth == c ? scores[c] : right;
        }
        for (int c = 0; c < classes; c++)
            total += scores[c] = exp(LARGER(scores[c] - largest, (floats)LOWEST_LOGIT));
        const floats behind = LARGER(right - largest, (floats)LOWEST_LOGIT);
        losses[run] += is_real ? log(total) - behind : (floats)0;
        for (int c = 0; c < classes; c++) {
            const floats slope = scores[c] / total - (truth == c ? (floats)1 : (floats)0);
            store_lanes(is_real ? slope * (1.0f / batch) : (floats)0, lanes);
            UNROLL for (int lane = 0; lane < LANES; lane++)
                rows[lane * padded_classes + c] = lanes[lane];
        }
    }
    WAIT_FOR_TEAM;
}

INLINE void sum_rows(__global const floats *slopes, int rows, int vectors, __global floats *sums)
{
    EACH_SHARED(vector, vectors) {
        floats parts[4] = {(floats)0, (floats)0, (floats)0, (floats)0};
        for (int row = 0; row < rows; row += 4)
            UNROLL for (int part = 0; part < 4; part++)
                parts[part] += slopes[(row + part) * vectors + vector];
        sums[vector] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
}

INLINE void transpose(__global const float *matrix, int rows, int columns, __global float *out)
{
    EACH_SHARED(column, columns)
        for (int row = 0; row < rows; row += LANES) {
            float lanes[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = matrix[(row + lane) * columns + column];
            *vectors_at(out + column * rows + row) = load_lanes(lanes);
        }
    WAIT_FOR_TEAM;
}

// The moments are plain decayed sums. The host folds their factors into `rate`.
INLINE void adam(__global floats *state, int vectors, float rate, float first_decay,
                 float second_decay, float epsilon)
{
    __global floats *first = state + vectors, *second = first + vectors;
    EACH_SHARED(i, vectors) {
        const floats gradient = second[vectors + i];
        const floats mean = first[i] = first[i] * first_decay + gradient;
        const floats square = second[i] = second[i] * second_decay + gradient * gradient;
        state[i] -= rate * mean / (sqrt(square) + epsilon);
    }
    WAIT_FOR_TEAM;
}

// Takes steps `start` to `stop`. `batches` is [step][copy][row], and holds row numbers.
__kernel void train_batches(
    __global const short *codes, __global const int *outcomes, int width, int classes,
    float code_step, __global const int *widths, int layers, int size, int scratch_size,
    float first_decay, float second_decay, float epsilon, int batch, int padded_batch,
    int copies, __global float *states, __global float *scratch, __global const int *batches,
    __global const float *rates, __global floats *losses, int start, int stop)
{
    const size_t copy = get_global_id(0) / get_local_size(0);
    __global float *state = states + copy * 4 * size, *transposed = scratch + copy * scratch_size;
    losses += copy * padded_batch / LANES;

    for (int step = start; step < stop; step++) {
        __global const int *numbers = batches + ((size_t)step * copies + copy) * batch;
        __global float *layer = state, *signals = transposed + size;
        decode_rows(codes, width, code_step, numbers, batch, padded_batch, widths[0], signals);

        for (int depth = 0; depth < layers; depth++) {
            const int inputs = widths[depth], units = widths[depth + 1];
            __global float *next = signals + padded_batch * inputs;
            const Product forward = {
                signals, inputs, 1, vectors_at(layer + units), vectors_at(next), padded_batch,
                depth ? inputs : width, units / LANES, depth < layers - 1 ? 0 : -INFINITY};
            multiply(forward, BIASED);
            layer += (1 + inputs) * units;
            signals = next;
        }
        score_rows(signals, widths[layers], classes, outcomes, numbers, batch, padded_batch,
                   losses);

        for (int depth = layers - 1; depth >= 0; depth--) {
            const int inputs = widths[depth], units = widths[depth + 1];
            __global float *slopes = signals;
            layer -= (1 + inputs) * units;
            signals -= padded_batch * inputs;
            __global float *gradient = layer + 3 * (size_t)size;
            sum_rows(vectors_at(slopes), padded_batch, units / LANES, vectors_at(gradient));
            const Product by_weight = {
                signals, 1, inputs, vectors_at(slopes), vectors_at(gradient + units),
                depth ? inputs : width, batch, units / LANES, 0};
            multiply(by_weight, STORED);
            if (depth == 0)
                break;
            transpose(layer + units, inputs, units, transposed);
            const Product back = {
                slopes, units, 1, vectors_at(transposed), vectors_at(signals), padded_batch,
                depth < layers - 1 ? units : classes, inputs / LANES, 0};
            multiply(back, WHERE_ACTIVE);
        }
        adam(vectors_at(state), size / LANES, rates[step], first_decay, second_decay, epsilon);
    }
}

// Sets every copy to the mean of them all, pulls the values from `lasso_start` to `lasso_stop`
// toward zero, and moves `average` by `share` toward the result. One work-item a RUN of vectors.
__kernel void end_round(__global floats *states, int copies, int size, int lasso_start,
                        int lasso_stop, float faintest, __global floats *average, float pull,
                        float share)
{
    const size_t vectors = size / LANES, first = get_global_id(0) * RUN;
    for (size_t i = first; i < SMALLER(first + RUN, vectors); i++) {
        floats mean = 0;
        for (int copy = 0; copy < copies; copy++)
            mean += states[copy * 4 * vectors + i];
        mean *= 1.0f / copies;
        if (i * LANES >= lasso_start && i * LANES < lasso_stop)
            mean -= SMALLER(LARGER(mean, (floats)-pull), (floats)pull);
        average[i] += share * (mean - average[i]);
        for (int copy = 0; copy < copies; copy++) {
            __global floats *value = states + copy * 4 * vectors + i;
            *value = mean;
            for (int moment = 0; moment < 2; moment++) {
                value += vectors;
                *value = LARGER(*value, -*value) < faintest ? (floats)0 : *value;
            }
        }
    }
}
