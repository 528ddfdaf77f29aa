// Vectors of LANES values, written so that every driver makes good code of them.

#define PANEL (LANES * VECTORS)
#define UNROLL _Pragma("unroll")
#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif
#define PASTE(name, size) name##size
#define SIZED(name, size) PASTE(name, size)

#define floats SIZED(float, LANES)
#define ints SIZED(int, LANES)

// PyPI's PoCL calls a built-in function instead of inlining it, even one as small as a load, and
// saves the registers around the call. So on a CPU, inner loops use the compiler's own forms.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define ON_A_CPU 1
#define OVERLOADED INLINE __attribute__((overloadable))
#define DEFINE_LOAD(type, space) \
    OVERLOADED SIZED(type, LANES) load_lanes(space const type *address) \
    { return *(space const unaligned_##type *)address; }
#define DEFINE_STORE(type, space) \
    OVERLOADED void store_lanes(SIZED(type, LANES) value, space type *address) \
    { *(space unaligned_##type *)address = value; }
#define DEFINE_ACCESS(type) \
    typedef SIZED(type, LANES) unaligned_##type __attribute__((aligned(sizeof(type)))); \
    DEFINE_LOAD(type, __global) DEFINE_LOAD(type, __private) DEFINE_LOAD(type, __constant) \
    DEFINE_STORE(type, __global) DEFINE_STORE(type, __private)
DEFINE_ACCESS(short)
DEFINE_ACCESS(int)
DEFINE_ACCESS(long)
DEFINE_ACCESS(float)
#define converted(value, type) __builtin_convertvector(value, SIZED(type, LANES))
#else
#define DEFINE_ACCESS(type)
#define load_lanes(address) SIZED(vload, LANES)(0, address)
#define store_lanes(value, address) SIZED(vstore, LANES)(value, 0, address)
#define converted(value, type) SIZED(convert_##type, LANES)(value)
#endif
#define to_ints(value) converted(value, int)
#define to_longs(value) converted(value, long)
#define to_floats(value) converted(value, float)

#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define PLUS(a, b) ((a) + (b))

// Defines NAME16, NAME8 and NAME4, which fold a vector's lanes into one value.
#define DEFINE_FOLD(name, type, op)                                        \
    INLINE type name##4(type##4 v) { return op(op(v.x, v.y), op(v.z, v.w)); } \
    INLINE type name##8(type##8 v) { return name##4(op(v.lo, v.hi)); }     \
    INLINE type name##16(type##16 v) { return name##8(op(v.lo, v.hi)); }

DEFINE_FOLD(least_float, float, SMALLER)
DEFINE_FOLD(least_int, int, SMALLER)
DEFINE_FOLD(greatest_float, float, LARGER)
DEFINE_FOLD(sum_float, float, PLUS)
#define least_lane SIZED(least_float, LANES)
#define least_int_lane SIZED(least_int, LANES)
#define greatest_lane SIZED(greatest_float, LANES)
#define sum_lanes SIZED(sum_float, LANES)

__constant int LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE ints counting_from(int first)
{
    return load_lanes(LANE_NUMBERS) + first;
}

// A vector of the first `count` values, filled up with zeros.
INLINE floats load_some(__global const float *values, int count)
{
    if (count >= LANES)
        return load_lanes(values);
    float lanes[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane < count ? values[lane] : 0;
    return load_lanes(lanes);
}

INLINE void store_some(floats vector, int count, __global float *values)
{
    if (count >= LANES) {
        store_lanes(vector, values);
        return;
    }
    float lanes[LANES];
    store_lanes(vector, lanes);
    for (int lane = 0; lane < count; lane++)
        values[lane] = lanes[lane];
}

INLINE __global const float *row_at(__global const float *rows, int row, int width)
{
    return rows + (size_t)row * width;
}

// Asks a CPU for a row that will soon be read, a cache line at a time.
#ifdef ON_A_CPU
#define fetch_ahead(row, width) \
    for (size_t byte = 0; byte < (width) * sizeof(*(row)) + 60; byte += 64) \
        __builtin_prefetch((const void *)((size_t)(row) + byte))
#else
#define fetch_ahead(row, width)
#endif
