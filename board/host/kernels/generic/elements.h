/* Kernels in which each element stands alone. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_ELEMENTS_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_ELEMENTS_H

INLINE void row_add(float *y, const float *a, const float *b, size_t count)
{
    for (size_t at = 0; at < count; at += LANES) {
        size_t left = count - at;
        vec_store_some(y + at, vec_load_some(a + at, left) + vec_load_some(b + at, left), left);
    }
}

SHARED_KERNEL(add, kernel->vector.count, LINE_FLOATS)
{
    float *y = work->operands[0];
    const float *a = work->operands[1];
    const float *b = work->operands[2];
    row_add(y + begin, a + begin, b + begin, end - begin);
}

/* Threads take columns, since any two rows may hold the same token. */
SHARED_KERNEL(embed_backward, kernel->embed.width, COLUMN_STEP)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->embed.width;
    float *dtable = work->operands[0];
    const float *dy = work->operands[1];
    const uint32_t *tokens = work->operands[2];
    for (size_t row = 0; row < kernel->embed.rows; row++) {
        uint64_t entry = (uint64_t)tokens[row] - kernel->embed.first_token;
        bool padding = kernel->embed.has_padding && tokens[row] == kernel->embed.padding_token;
        if (entry < kernel->embed.count && !padding) {
            float *sum = dtable + entry * width + begin;
            row_add(sum, sum, dy + row * width + begin, end - begin);
        }
    }
}

SHARED_KERNEL(swiglu, kernel->vector.count, LINE_FLOATS)
{
    float *y = work->operands[0];
    const float *gates = work->operands[1];
    const float *ups = work->operands[2];
    const bool is_gelu = work->kernel->vector.is_gelu;
    const bool is_sigmoid = work->kernel->vector.is_sigmoid;
    for (size_t at = begin; at < end; at += LANES) {
        size_t left = end - at;
        vec active = vec_activate(vec_load_some(gates + at, left), is_gelu, is_sigmoid);
        vec_store_some(y + at, active * vec_load_some(ups + at, left), left);
    }
}

SHARED_KERNEL(swiglu_backward, kernel->vector.count, LINE_FLOATS)
{
    float *dgate = work->operands[0];
    float *dup = work->operands[1];
    const float *dy = work->operands[2];
    const float *gates = work->operands[3];
    const float *ups = work->operands[4];
    const bool is_gelu = work->kernel->vector.is_gelu;
    const bool is_sigmoid = work->kernel->vector.is_sigmoid;
    for (size_t at = begin; at < end; at += LANES) {
        size_t left = end - at;
        vec gate = vec_load_some(gates + at, left);
        vec fall = vec_exp(-gate_argument(gate, is_gelu, 1));
        vec sigmoid = 1 / (1 + fall);
        /* GELU's steep argument would magnify the rounding of a difference. */
        vec rest = is_gelu ? 1 / (1 + 1 / fall) : 1 - sigmoid;
        vec common = vec_load_some(dy + at, left) * sigmoid;
        vec slope =
            is_sigmoid ? 1 - sigmoid : vec_fma(gate_argument(gate, is_gelu, 3), rest, vec_splat(1));
        vec_store_some(dgate + at, common * vec_load_some(ups + at, left) * slope, left);
        vec_store_some(dup + at, is_sigmoid ? common : common * gate, left);
    }
}

/* Takes positions, counted through all sequences. */
SHARED_KERNEL(rotary, (size_t)kernel->rotary.sequences * kernel->rotary.length, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->rotary.head_width;
    size_t half = (width - kernel->rotary.still_width) / 2;
    size_t heads = kernel->rotary.heads;
    size_t length = kernel->rotary.length;
    const uint32_t *positions = kernel->rotary.has_positions ? work->operands[2] : NULL;
    float sign = kernel->rotary.inverse ? -1 : 1;
    float *x = (float *)work->operands[0] + begin * heads * width;
    for (size_t row = begin; row < end; row++) {
        const float *angles =
            (float *)work->operands[1] + (positions ? positions[row] : row) % length * 2 * half;
        for (size_t head = 0; head < heads; head++, x += width) {
            for (size_t at = 0; at < half; at += LANES) {
                size_t left = half - at;
                vec cosine = vec_load_some(angles + at, left);
                vec sine = vec_load_some(angles + half + at, left) * sign;
                vec first = vec_load_some(x + at, left);
                vec second = vec_load_some(x + half + at, left);
                vec_store_some(x + at, vec_fma(first, cosine, second * -sine), left);
                vec_store_some(x + half + at, vec_fma(second, cosine, first * sine), left);
            }
        }
    }
}

/* 24 random bits for each column of a row. The hash has 32 bits, which every vector unit and GPU
 * multiplies quickly, and takes both halves of the row's key, so that rows do not repeat. */
INLINE vec_ints dropout_draw(uint64_t row_key, vec_bits columns)
{
    vec_bits bits = columns * 0x9e3779b9U + (uint32_t)row_key;
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13) ^ (uint32_t)(row_key >> 32)) * 0xc2b2ae35U;
    return (vec_ints)(bits >> 8);
}

/* Takes positions, counted through all sequences. */
SHARED_KERNEL(dropout, (size_t)kernel->dropout.sequences * kernel->dropout.length, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->dropout.width;
    size_t length = kernel->dropout.length;
    float *y = work->operands[0];
    const float *x = work->operands[1];
    const float *addend = kernel->dropout.has_addend ? work->operands[2] : NULL;
    int32_t threshold = (int32_t)(kernel->dropout.probability * 0x1p24F);
    vec boost = vec_splat(1 / (1 - kernel->dropout.probability));
    uint64_t step_key = work->call->numbers->dropout_key;
    for (size_t row = begin; row < end; row++) {
        uint64_t key = takt_mix_at(step_key, work->call->first_sequence + row / length);
        key = takt_mix_at(key, kernel->dropout.stream);
        key = takt_mix_at(key, kernel->dropout.first_position + row % length);
        for (size_t column = 0; column < width; column += LANES) {
            size_t at = row * width + column;
            size_t left = width - column;
            vec_ints draw = dropout_draw(key, vec_lane_numbers() + (uint32_t)column);
            /* Dropping by a factor of zero lets NaN through. */
            vec factor = vec_select((vec_bits)(draw >= threshold), boost, vec_splat(0));
            vec kept = vec_load_some(x + at, left) * factor;
            vec_store_some(y + at, addend ? kept + vec_load_some(addend + at, left) : kept, left);
        }
    }
}

#endif
