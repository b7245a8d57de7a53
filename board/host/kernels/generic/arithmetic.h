/* Exponentials, activations, logarithms and sums along a row, with the same bits at every vector
 * width. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_ARITHMETIC_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_ARITHMETIC_H

#define LOG_TWO_HIGH 0x1.62e43p-1F
#define LOG_TWO_LOW (-0x1.05c61p-29F)

/* Within about one unit in the last place. NaN stays NaN; from 88.4 up the result is infinite. */
INLINE vec vec_exp(vec x)
{
    x = vec_min(vec_splat(89), vec_max(vec_splat(-88), x));
    /* Adding this rounds to a whole number, and leaves a float's biased exponent in the low bits.
     */
    const float shift = 0x1.8p23F + 127;
    vec shifted = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(shift));
    vec doublings = shifted - shift;
    vec r = vec_fma(doublings, vec_splat(-LOG_TWO_HIGH), x);
    r = vec_fma(doublings, vec_splat(-LOG_TWO_LOW), r);
    /* Fitted for the least relative error, 4e-9, over |r| <= log(2) / 2. */
    vec series = vec_fma(vec_splat(0x1.6a23cep-10F), r, vec_splat(0x1.123a2p-7F));
    series = vec_fma(series, r, vec_splat(0x1.5558f2p-5F));
    series = vec_fma(series, r, vec_splat(0x1.555492p-3F));
    series = vec_fma(series, r, vec_splat(0x1.fffffcp-2F));
    series = vec_fma(series, r, vec_splat(1));
    series = vec_fma(series, r, vec_splat(1));
    return series * (vec)((vec_bits)shifted << 23);
}

INLINE float scalar_exp(float x)
{
    return vec_exp(vec_splat(x))[0];
}

/* Near 0, where the exponential's form would cancel, it is the series. */
INLINE vec vec_tanh(vec x)
{
    vec square = x * x;
    vec series = vec_fma(vec_splat(62.0F / 2835), square, vec_splat(-17.0F / 315));
    series = vec_fma(series, square, vec_splat(2.0F / 15));
    series = vec_fma(series, square, vec_splat(-1.0F / 3));
    return vec_select((vec_bits)(square < 0.09F), vec_fma(series * square, x, x),
                      1 - 2 / (1 + vec_exp(x + x)));
}

/* Both activations are x sigmoid(x (a + b x x)). For GELU, a is twice the root of 2 / pi. */
#define GELU_LINEAR 1.5957691216F
#define GELU_CUBIC (GELU_LINEAR * 0.044715F)

/* That argument, or with `power` 3, x times its slope. */
INLINE vec gate_argument(vec x, bool is_gelu, float power)
{
    return is_gelu ? x * vec_fma(x * x, vec_splat(power * GELU_CUBIC), vec_splat(GELU_LINEAR)) : x;
}

INLINE vec vec_activate(vec gate, bool is_gelu, bool is_sigmoid)
{
    return (is_sigmoid ? vec_splat(1) : gate) / (1 + vec_exp(-gate_argument(gate, is_gelu, 1)));
}

/* For positive x. Infinity and NaN give NaN. */
INLINE vec vec_log(vec x)
{
    const int32_t root_half = 0x3f3504f3;
    vec_ints exponent = (vec_ints)((vec_bits)x - root_half) >> 23;
    vec mantissa = (vec)((vec_bits)x - ((vec_bits)exponent << 23)) + x * 0;
    /* log mantissa = 2 (s + s^3/3 + s^5/5 + ...) */
    vec s = (mantissa - 1) / (mantissa + 1);
    vec square = s * s;
    vec series = vec_fma(vec_splat(2.0F / 9), square, vec_splat(2.0F / 7));
    series = vec_fma(series, square, vec_splat(2.0F / 5));
    series = vec_fma(series, square, vec_splat(2.0F / 3));
    vec doublings = __builtin_convertvector(exponent, vec);
    vec rest = vec_fma(series * square, s, doublings * LOG_TWO_LOW);
    return vec_fma(doublings, vec_splat(LOG_TWO_HIGH), s + s + rest);
}

enum {
    PARTS = SUM_LANES / LANES
};

/* Element i of a row joins partial sum i % SUM_LANES. The parts take turns at the front; where
 * they stop does not matter, since folding in halves pairs the same sums after any rotation. */
typedef struct lanes {
    vec part[PARTS];
} lanes;

INLINE void lanes_turn(lanes *sum, vec front)
{
    UNROLLED
    for (size_t i = 1; i < PARTS; i++) {
        sum->part[i - 1] = sum->part[i];
    }
    sum->part[PARTS - 1] = front;
}

INLINE void lanes_add(lanes *sum, vec term)
{
    lanes_turn(sum, sum->part[0] + term);
}

INLINE void lanes_add_product(lanes *sum, vec a, vec b)
{
    lanes_turn(sum, vec_fma(a, b, sum->part[0]));
}

typedef float quad __attribute__((vector_size(4 * sizeof(float))));

INLINE quad quad_of(vec value, int index)
{
    return (quad){value[4 * index], value[4 * index + 1], value[4 * index + 2],
                  value[4 * index + 3]};
}

INLINE quad quad_of_lanes(const lanes *all, int index)
{
    return quad_of(all->part[index / (LANES / 4)], index % (LANES / 4));
}

/* Adds the upper half to the lower, until one is left. The last zero turns -0 into +0, since
 * which of them a lane holds can depend on how many lanes of padding it met. */
INLINE float sum_of_lanes(lanes all)
{
    quad sum = (quad_of_lanes(&all, 0) + quad_of_lanes(&all, 2)) +
               (quad_of_lanes(&all, 1) + quad_of_lanes(&all, 3));
    return (sum[0] + sum[2]) + (sum[1] + sum[3]) + 0.0F;
}

INLINE float larger(float a, float b)
{
    return a > b ? a : b;
}

/* The largest of a row and `floor`. It passes over NaN, which then shows in the exponentials. */
INLINE float row_max(const float *row, size_t count, float floor)
{
    lanes most;
    UNROLLED
    for (size_t part = 0; part < PARTS; part++) {
        most.part[part] = vec_splat(floor);
    }
    size_t whole = count - count % LANES;
    for (size_t at = 0; at < whole; at += LANES) {
        lanes_turn(&most, vec_max(vec_load(row + at), most.part[0]));
    }
    UNROLLED
    for (size_t part = 1; part < PARTS; part++) {
        most.part[0] = vec_max(most.part[part], most.part[0]);
    }
    float halves[LANES];
    vec_store(halves, most.part[0]);
    UNROLLED
    for (size_t half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (size_t i = 0; i < half; i++) {
            halves[i] = larger(halves[i + half], halves[i]);
        }
    }
    float result = halves[0];
    for (size_t at = whole; at < count; at++) {
        result = larger(row[at], result);
    }
    return result + 0.0F;
}

INLINE float row_dot(const float *a, const float *b, size_t count)
{
    lanes sum = {0};
    for (size_t at = 0; at < count; at += LANES) {
        lanes_add_product(&sum, vec_load_some(a + at, count - at),
                          vec_load_some(b + at, count - at));
    }
    return sum_of_lanes(sum);
}

INLINE void row_scale(float *row, size_t count, float factor)
{
    for (size_t at = 0; at < count; at += LANES) {
        vec_store_some(row + at, vec_load_some(row + at, count - at) * factor, count - at);
    }
}

#endif
