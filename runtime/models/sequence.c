/* Sequence parallelism. With one rank in the sequence group, all of this does nothing. */
#include "runtime/models/parts.h"

takt_tensor takt_decoder_own_tokens(const takt_decoder_builder *b, takt_tensor all)
{
    const takt_layer_info *info = b->info;
    if (b->sp == 1) {
        return all;
    }
    return takt_decoder_gather(
        b, all,
        (takt_decoder_view){info->sequences, 1, b->length, (uint64_t)info->sequences * info->length,
                            (uint64_t)b->at.sp * b->length, info->length, 0});
}

static uint32_t repeats_of(const takt_decoder_builder *b, uint32_t heads)
{
    uint32_t repeats = 1;
    while ((uint64_t)heads * repeats % b->sp != 0) {
        repeats++;
    }
    return repeats;
}

uint32_t takt_decoder_spread_heads(const takt_decoder_builder *b, uint32_t heads)
{
    return heads * repeats_of(b, heads) / b->sp;
}

/* x is [sp, rows, width]. */
static takt_tensor trade(const takt_decoder_builder *b, takt_tensor x, uint32_t width)
{
    takt_collective all_to_all = {TAKT_COLLECTIVE_ALL_TO_ALL, TAKT_GROUP_SEQUENCE,
                                  takt_decoder_bytes(b->rows, width),
                                  .target = takt_decoder_activation(b, b->sp * width), .source = x};
    takt_layer_communicate(b->layer, b->pass, &all_to_all);
    return all_to_all.target;
}

takt_tensor takt_decoder_spread(const takt_decoder_builder *b, takt_tensor x, uint32_t heads)
{
    if (b->sp == 1) {
        return x;
    }
    uint32_t head_width = b->shape->head_width;
    uint32_t repeats = repeats_of(b, heads);
    uint32_t width = takt_decoder_spread_heads(b, heads) * head_width;
    if (repeats > 1) {
        x = takt_decoder_gather(b, x,
                                (takt_decoder_view){b->rows * heads, repeats, head_width,
                                                    (uint64_t)b->rows * heads * head_width, 0,
                                                    head_width, 0});
    }
    x = trade(b, takt_decoder_transpose(b, x, b->rows, b->sp, width), width);
    return takt_decoder_transpose(b, x, b->sp, b->info->sequences, b->length * width);
}

takt_tensor takt_decoder_collect(const takt_decoder_builder *b, takt_tensor x, uint32_t heads)
{
    if (b->sp == 1) {
        return x;
    }
    uint32_t head_width = b->shape->head_width;
    uint32_t repeats = repeats_of(b, heads);
    uint32_t width = takt_decoder_spread_heads(b, heads) * head_width;
    x = trade(b, takt_decoder_transpose(b, x, b->info->sequences, b->sp, b->length * width), width);
    x = takt_decoder_transpose(b, x, b->sp, b->rows, width);
    if (repeats == 1) {
        return x;
    }
    takt_tensor copies = takt_decoder_transpose(b, x, b->rows * heads, repeats, head_width);
    takt_tensor sum = takt_decoder_activation(b, heads * head_width);
    takt_kernel add = {TAKT_KERNEL_ADD,
                       .vector = {.count = (uint64_t)b->rows * heads * head_width}};
    takt_tensor so_far = copies;
    for (uint32_t i = 1; i < repeats; i++, so_far = sum) {
        copies.offset += add.vector.count * sizeof(float);
        TAKT_DECODER_ADD(b, add, sum, so_far, copies);
    }
    return sum;
}
