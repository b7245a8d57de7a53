#include "board/descriptor.h"

#include <float.h>

#include "arena/blocks.h"
#include "arena/size.h"
#include "board/forms.h"
#include "board/quantised.h"
#include "takt_features.h"

typedef takt_kernel_descriptor descriptor;

static uint64_t product(uint64_t a, uint64_t b, uint64_t c)
{
    return takt_size_multiply(takt_size_multiply(a, b), c);
}

/* Operands of so many floats or tokens. */

static takt_operand_use in(uint64_t words)
{
    return (takt_operand_use){TAKT_ACCESS_READ, takt_size_multiply(words, sizeof(float))};
}

static takt_operand_use out(uint64_t words)
{
    return (takt_operand_use){TAKT_ACCESS_WRITE, in(words).bytes};
}

static takt_operand_use in_out(uint64_t words)
{
    return (takt_operand_use){TAKT_ACCESS_UPDATE, in(words).bytes};
}

static takt_operand_use in_if(bool present, uint64_t words)
{
    return present ? in(words) : (takt_operand_use){0};
}

static takt_operand_use in_stored(takt_stored stored, uint64_t rows, uint64_t columns)
{
    return (takt_operand_use){TAKT_ACCESS_READ, takt_stored_bytes(stored, rows, columns)};
}

#define WORDS(type) (sizeof(type) / sizeof(float))

/* One descriptor for each name in TAKT_KERNELS. An empty operand makes any shape impossible. */

static descriptor describe_zero(const takt_kernel *kernel)
{
    return (descriptor){.uses = {out(kernel->vector.count)}};
}

static descriptor describe_copy(const takt_kernel *kernel)
{
    return (descriptor){.uses = {out(kernel->vector.count), in(kernel->vector.count)}};
}

static descriptor describe_widen(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){
        .uses = {out(count), in_stored(takt_widened_row(kernel->stored), 1, count)}};
}

static descriptor describe_scale(const takt_kernel *kernel)
{
    return (descriptor){{in_out(kernel->scale.count)}, .flops = kernel->scale.count};
}

static descriptor describe_add(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){{out(count), in(count), in(count)}, .flops = count};
}

static takt_operand_use factor_a(const takt_kernel *kernel, bool quantised)
{
    uint64_t m = kernel->matmul.m;
    uint64_t k = kernel->matmul.k;
    return quantised ? (takt_operand_use){TAKT_ACCESS_READ, takt_quantised_a_bytes(m, k)}
                     : in(m * k);
}

static takt_operand_use factor_b(const takt_kernel *kernel, bool quantised)
{
    uint64_t n = kernel->matmul.n;
    uint64_t k = kernel->matmul.k;
    return quantised ? (takt_operand_use){TAKT_ACCESS_READ, takt_quantised_b_bytes(n, k)}
           : kernel->matmul.transpose_b ? in_stored(kernel->stored, n, k)
                                        : in_stored(kernel->stored, k, n);
}

static descriptor describe_matmul(const takt_kernel *kernel)
{
    uint64_t c = (uint64_t)kernel->matmul.m * kernel->matmul.n;
    bool quantised_a = kernel->matmul.quantised_a;
    bool quantised_b = kernel->matmul.quantised_b;
    return (descriptor){
        {out(c), factor_a(kernel, quantised_a), factor_b(kernel, quantised_b),
         in_if(kernel->matmul.has_addend, c)},
        .flops = product(2, c, kernel->matmul.k),
        .arithmetic = TAKT_ARITHMETIC_PRODUCT,
        .impossible = (quantised_a || quantised_b) &&
                      (kernel->dtype != TAKT_DTYPE_INT16 || kernel->kind != TAKT_KERNEL_MATMUL)};
}

/* An edge makes a plain matrix with a row for each token, and is never counted. */
static descriptor describe_quantise(const takt_kernel *kernel)
{
    bool of_a = kernel->matmul.quantised_a;
    takt_edge edge = kernel->matmul.edge;
    uint64_t rows = of_a ? kernel->matmul.m : kernel->matmul.k;
    uint64_t width = of_a ? kernel->matmul.k : kernel->matmul.n;
    bool is_turned = of_a ? kernel->matmul.transpose_a : kernel->matmul.transpose_b;
    return (descriptor){
        {{TAKT_ACCESS_WRITE, (of_a ? factor_a(kernel, true) : factor_b(kernel, true)).bytes},
         of_a ? factor_a(kernel, false) : factor_b(kernel, false),
         in_if(edge, edge == TAKT_EDGE_NORM ? rows : rows * width),
         in_if(edge == TAKT_EDGE_NORM, width)},
        .flops = edge ? product(edge == TAKT_EDGE_NORM ? 2 : 16, rows, width) : 0,
        .impossible =
            of_a == kernel->matmul.quantised_b || kernel->dtype != TAKT_DTYPE_INT16 ||
            (unsigned)edge > TAKT_EDGE_GELU ||
            (edge && (is_turned || kernel->counted || !takt_stored_is_plain(kernel->stored)))};
}

/* Only the tokens' rows of the table are touched, here and in the backward pass. */
static descriptor describe_embed(const takt_kernel *kernel)
{
    uint64_t y = (uint64_t)kernel->embed.rows * kernel->embed.width;
    takt_operand_use table = in_stored(kernel->stored, kernel->embed.count, kernel->embed.width);
    return (descriptor){{kernel->embed.first ? out(y) : in_out(y), table, in(kernel->embed.rows)},
                        .traffic_bytes = product(2, y, sizeof(float))};
}

static descriptor describe_embed_backward(const takt_kernel *kernel)
{
    uint64_t y = (uint64_t)kernel->embed.rows * kernel->embed.width;
    uint64_t table = (uint64_t)kernel->embed.count * kernel->embed.width;
    return (descriptor){{in_out(table), in(y), in(kernel->embed.rows)},
                        .flops = y,
                        .traffic_bytes = product(2, y, sizeof(float))};
}

static descriptor describe_norm(const takt_kernel *kernel)
{
    uint64_t x = (uint64_t)kernel->norm.rows * kernel->norm.width;
    return (descriptor){{out(x), out(kernel->norm.rows), in(x), in(kernel->norm.width)},
                        .flops = takt_size_multiply(4, x)};
}

static descriptor describe_norm_backward(const takt_kernel *kernel)
{
    uint64_t x = (uint64_t)kernel->norm.rows * kernel->norm.width;
    return (descriptor){{out(x), in(x), in(x), in(kernel->norm.rows), in(kernel->norm.width),
                         in_if(kernel->norm.has_addend, x)},
                        .flops = takt_size_multiply(8, x)};
}

static descriptor describe_norm_backward_weight(const takt_kernel *kernel)
{
    uint64_t x = (uint64_t)kernel->norm.rows * kernel->norm.width;
    return (descriptor){{in_out(kernel->norm.width), in(x), in(x), in(kernel->norm.rows)},
                        .flops = takt_size_multiply(3, x)};
}

static descriptor describe_rotary(const takt_kernel *kernel)
{
    uint64_t turned = takt_excess(kernel->rotary.head_width, kernel->rotary.still_width);
    uint64_t table = kernel->rotary.length * turned;
    uint64_t rows = (uint64_t)kernel->rotary.sequences * kernel->rotary.length;
    uint64_t x = product(rows, kernel->rotary.heads, kernel->rotary.head_width);
    return (descriptor){{in_out(x), in(table), in_if(kernel->rotary.has_positions, rows)},
                        .flops = takt_size_multiply(3, x),
                        .impossible = turned % 2 != 0};
}

/* Twice the keys that a query sees, on average. */
static uint64_t twice_keys_seen(const takt_kernel *kernel)
{
    uint64_t length = kernel->attention.length;
    uint64_t window = kernel->attention.window;
    return window > 0 && window < length ? 2 * window - window * (window - 1) / length : length + 1;
}

static bool is_factor_or_zero(float number)
{
    return number >= 0 && number <= FLT_MAX;
}

static descriptor describe_attention(const takt_kernel *kernel)
{
    uint32_t kv_heads = kernel->attention.kv_heads;
    uint64_t rows = (uint64_t)kernel->attention.sequences * kernel->attention.length;
    uint64_t sums = takt_size_multiply(rows, kernel->attention.heads);
    uint64_t q = takt_size_multiply(sums, kernel->attention.head_width);
    uint64_t k = product(rows, kv_heads, kernel->attention.head_width);
    return (descriptor){
        {out(q), out(sums), in(q), in(k), in(k), in_if(kernel->attention.has_reach, rows)},
        .flops = product(2, q, twice_keys_seen(kernel)),
        .arithmetic = TAKT_ARITHMETIC_ATTENTION,
        .impossible = kernel->attention.head_width % 2 != 0 || kv_heads == 0 ||
                      kernel->attention.heads % kv_heads != 0 ||
                      !is_factor_or_zero(kernel->attention.scale) ||
                      !is_factor_or_zero(kernel->attention.cap)};
}

static descriptor describe_attention_backward(const takt_kernel *kernel)
{
    descriptor forward = describe_attention(kernel);
    uint64_t sums = takt_divide_up(forward.uses[1].bytes, sizeof(float));
    uint64_t q = takt_divide_up(forward.uses[2].bytes, sizeof(float));
    uint64_t k = takt_divide_up(forward.uses[3].bytes, sizeof(float));
    return (descriptor){
        {out(q), out(k), out(k), in(q), in(q), in(sums), in(q), in(k), in(k), forward.uses[5]},
        .flops = takt_size_multiply(2, forward.flops),
        .arithmetic = TAKT_ARITHMETIC_ATTENTION,
        .impossible = forward.impossible};
}

static descriptor describe_swiglu(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){{out(count), in(count), in(count)}, .flops = takt_size_multiply(16, count)};
}

static descriptor describe_swiglu_backward(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){{out(count), out(count), in(count), in(count), in(count)},
                        .flops = takt_size_multiply(22, count)};
}

static descriptor describe_dropout(const takt_kernel *kernel)
{
    uint64_t x = product(kernel->dropout.sequences, kernel->dropout.length, kernel->dropout.width);
    float probability = kernel->dropout.probability;
    return (descriptor){{out(x), in(x), in_if(kernel->dropout.has_addend, x)},
                        .flops = takt_size_multiply(2, x),
                        .impossible = !(probability >= 0 && probability < 1)};
}

static descriptor describe_loss_fold(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    uint64_t logits = rows * kernel->loss.count;
    return (descriptor){
        {kernel->loss.first ? out(3 * rows) : in_out(3 * rows), in(logits), in(rows)},
        .flops = takt_size_multiply(16, logits)};
}

static descriptor describe_loss_sum(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    return (descriptor){
        {in_out(WORDS(double)), in(3 * rows), in_if(kernel->loss.has_weights, rows)},
        .flops = 100 * rows};
}

static descriptor describe_loss_backward(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    uint64_t logits = rows * kernel->loss.count;
    return (descriptor){
        {in_out(logits), in(3 * rows), in(rows), in_if(kernel->loss.has_weights, rows)},
        .flops = takt_size_multiply(16, logits)};
}

static descriptor describe_loss_fade(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    uint64_t y = rows * kernel->loss.count;
    return (descriptor){{in_out(y), in(3 * rows), in(3 * rows)}, .flops = y};
}

static descriptor describe_loss_target(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    uint64_t y = rows * kernel->loss.count;
    return (descriptor){{in_out(y), in(3 * rows), in(y), in_if(kernel->loss.has_weights, rows)},
                        .flops = takt_size_multiply(2, y)};
}

static descriptor describe_loss_join(const takt_kernel *kernel)
{
    uint64_t rows = kernel->loss.rows;
    return (descriptor){{out(3 * rows), in(product(3, rows, kernel->loss.count))},
                        .flops = product(100, rows, kernel->loss.count)};
}

static descriptor describe_sum_squares(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){{out(WORDS(double)), in(count)}, .flops = takt_size_multiply(2, count)};
}

static descriptor describe_clip(const takt_kernel *kernel)
{
    uint64_t sums = (uint64_t)kernel->clip.square_count + kernel->clip.loss_count;
    return (descriptor){{out(WORDS(takt_clip_result)), in(sums * WORDS(double))}, .flops = sums};
}

static descriptor describe_adamw(const takt_kernel *kernel)
{
    uint64_t count = kernel->adamw.count;
    return (descriptor){
        {in_out(count), in_out(count), in_out(count), in(count), in(WORDS(takt_clip_result))},
        .flops = 14 * count};
}

static descriptor describe_gather(const takt_kernel *kernel)
{
    uint64_t rows = kernel->gather.rows;
    uint64_t columns = kernel->gather.columns;
    uint64_t end = takt_size_add(takt_size_multiply(rows - 1, kernel->gather.row_stride),
                                 takt_size_multiply(columns - 1, kernel->gather.column_stride));
    end = takt_size_add(end, takt_size_add(kernel->gather.first, kernel->gather.width));
    return (descriptor){
        {out(product(rows, columns, kernel->gather.width)), in(kernel->gather.count)},
        .impossible = end > kernel->gather.count};
}

static descriptor describe_select(const takt_kernel *kernel)
{
    uint64_t count = kernel->vector.count;
    return (descriptor){{out(1), out(count), out(count), in(count)},
                        .impossible = count >= UINT32_MAX};
}

/* Its groups are taken to have their even share of the rows. */
static descriptor describe_grouped(const takt_kernel *kernel)
{
    uint64_t groups = kernel->matmul.groups;
    uint64_t all = kernel->matmul.all_groups;
    bool sums_rows = kernel->matmul.transpose_a;
    descriptor made = describe_matmul(kernel);
    made.flops = takt_scale(made.flops, groups, all);
    for (unsigned i = 0; i < 3; i++) {
        uint64_t *bytes = &made.uses[i].bytes;
        bool is_stacked = i == (sums_rows ? 0 : 2);
        *bytes = takt_size_multiply(*bytes, is_stacked ? groups : 1);
        made.traffic_bytes = takt_size_add(made.traffic_bytes,
                                           is_stacked ? *bytes : takt_scale(*bytes, groups, all));
    }
    if (kernel->matmul.has_addend || (!sums_rows && kernel->matmul.first_group > 0)) {
        made.uses[0].access = TAKT_ACCESS_UPDATE;
    }
    made.uses[3] = in(all + 1);
    made.impossible |=
        kernel->matmul.first_group + groups > all || kernel->stored.tiled_rows.size != 0 ||
        kernel->stored.tiled_columns.size != 0 || kernel->stored.tiled_rows.size > 0 ||
        kernel->stored.tiled_columns.size > 0 ||
        (sums_rows && (kernel->matmul.transpose_b || !takt_stored_is_plain(kernel->stored)));
    return made;
}

static uint64_t routed_rows(const takt_kernel *kernel)
{
    return (uint64_t)kernel->route.tokens * kernel->route.chosen;
}

static uint64_t score_count(const takt_kernel *kernel)
{
    return product(2, kernel->route.tokens, kernel->route.experts);
}

static descriptor describe_route(const takt_kernel *kernel)
{
    uint64_t rows = routed_rows(kernel);
    uint64_t experts = kernel->route.experts;
    return (descriptor){{out(score_count(kernel)), out(rows), out(rows), out(rows),
                         out(experts + 1), in(kernel->route.tokens * experts)},
                        .flops = product(20, rows, experts),
                        .impossible = kernel->route.chosen > experts || rows >= UINT32_MAX};
}

static descriptor describe_route_backward(const takt_kernel *kernel)
{
    uint64_t rows = routed_rows(kernel);
    uint64_t scores = score_count(kernel);
    return (descriptor){
        {out(scores / 2), in(scores), in(rows), in(rows), in_if(kernel->route.has_addend, scores)},
        .flops = takt_size_multiply(20, scores)};
}

static descriptor describe_combine(const takt_kernel *kernel)
{
    uint64_t y = (uint64_t)kernel->route.tokens * kernel->route.width;
    uint64_t x = takt_size_multiply(y, kernel->route.chosen);
    return (descriptor){
        {out(y), in(x), in(routed_rows(kernel)), in_if(kernel->route.has_addend, y)}, .flops = x};
}

static descriptor describe_gained_swiglu(const takt_kernel *kernel)
{
    uint64_t x = takt_size_multiply(routed_rows(kernel), kernel->route.width);
    return (descriptor){{out(x), in(x), in(x), in(routed_rows(kernel))},
                        .flops = takt_size_multiply(17, x)};
}

static descriptor describe_gained_swiglu_backward(const takt_kernel *kernel)
{
    uint64_t rows = routed_rows(kernel);
    uint64_t x = takt_size_multiply(rows, kernel->route.width);
    return (descriptor){{out(x), out(x), out(rows), in(x), in(x), in(x), in(rows)},
                        .flops = takt_size_multiply(26, x)};
}

static descriptor describe_balance(const takt_kernel *kernel)
{
    uint64_t scores = score_count(kernel);
    uint64_t tokens = kernel->route.tokens;
    return (descriptor){{in_out(WORDS(double)), out(scores), in(scores), in(tokens), in(tokens)},
                        .flops = takt_size_multiply(20, scores)};
}

static descriptor describe_convolve(const takt_kernel *kernel)
{
    uint64_t rows = (uint64_t)kernel->convolve.sequences * kernel->convolve.length;
    uint64_t x = takt_size_multiply(rows, kernel->convolve.width);
    uint64_t taps = kernel->convolve.taps;
    return (descriptor){{out(x), in(x), in(kernel->convolve.width * taps),
                         in_if(kernel->convolve.has_positions, rows)},
                        .flops = takt_size_multiply(x, 2 * taps + 16),
                        .impossible = taps > TAKT_CONVOLVE_TAPS};
}

static uint64_t words_of(takt_operand_use use)
{
    return takt_divide_up(use.bytes, sizeof(float));
}

static descriptor describe_convolve_backward(const takt_kernel *kernel)
{
    descriptor forward = describe_convolve(kernel);
    uint64_t x = words_of(forward.uses[0]);
    return (descriptor){{out(x), in_out(x), in(x), forward.uses[2], forward.uses[3]},
                        .flops = takt_size_multiply(x, 4 * (uint64_t)kernel->convolve.taps + 20),
                        .impossible = forward.impossible};
}

static descriptor describe_convolve_backward_weight(const takt_kernel *kernel)
{
    descriptor forward = describe_convolve(kernel);
    uint64_t x = words_of(forward.uses[0]);
    return (descriptor){{in_out(words_of(forward.uses[2])), in(x), in(x), forward.uses[3]},
                        .flops = product(2, x, kernel->convolve.taps),
                        .impossible = forward.impossible};
}

static descriptor describe_decay(const takt_kernel *kernel)
{
    uint64_t rows = (uint64_t)kernel->delta.sequences * kernel->delta.length;
    uint64_t heads = kernel->delta.heads;
    uint64_t x = takt_size_multiply(rows, heads);
    return (descriptor){
        {out(x), in(x), in(heads), in(heads), in_if(kernel->delta.has_positions, rows)},
        .flops = takt_size_multiply(64, x)};
}

static descriptor describe_decay_backward(const takt_kernel *kernel)
{
    descriptor forward = describe_decay(kernel);
    const takt_operand_use *uses = forward.uses;
    return (descriptor){{uses[0], uses[0], uses[1], uses[1], uses[2], uses[3]},
                        .flops = forward.flops,
                        .impossible = forward.impossible};
}

/* A token decays the state, reads it twice, and writes it once. */
static descriptor describe_delta(const takt_kernel *kernel)
{
    uint64_t rows = (uint64_t)kernel->delta.sequences * kernel->delta.length;
    uint64_t heads = kernel->delta.heads;
    uint64_t key_heads = kernel->delta.key_heads;
    uint64_t key_width = kernel->delta.key_width;
    uint64_t gates = takt_size_multiply(rows, heads);
    uint64_t y = takt_size_multiply(gates, kernel->delta.value_width);
    uint64_t states = product(kernel->delta.sequences * heads,
                              takt_divide_up(kernel->delta.length, TAKT_DELTA_CHUNK),
                              key_width * kernel->delta.value_width);
    uint64_t qkv = takt_size_add(product(rows, 2 * key_heads, key_width), y);
    return (descriptor){{out(y), out(states), in(qkv), in(gates), in(gates)},
                        .flops = product(7, y, key_width),
                        .arithmetic = TAKT_ARITHMETIC_RECURRENCE,
                        .impossible = key_heads == 0 || heads % key_heads != 0 ||
                                      key_width > TAKT_DELTA_KEY_WIDTH};
}

/* It also does most of the forward pass again. */
static descriptor describe_delta_backward(const takt_kernel *kernel)
{
    descriptor forward = describe_delta(kernel);
    const takt_operand_use *uses = forward.uses;
    uint64_t gates = words_of(uses[3]);
    return (descriptor){{out(words_of(uses[2])), out(gates), out(gates), in(words_of(uses[0])),
                         in(words_of(uses[1])), uses[2], uses[3], uses[4]},
                        .flops = takt_size_multiply(forward.flops, 5) / 2,
                        .arithmetic = TAKT_ARITHMETIC_RECURRENCE,
                        .impossible = forward.impossible};
}

static descriptor describe_custom(const takt_kernel *kernel)
{
    const takt_custom_kernel *custom = kernel->custom;
    descriptor made = {.flops = custom ? custom->flops : 0, .impossible = !custom || !custom->run};
    for (unsigned i = 0; custom && i < TAKT_KERNEL_OPERANDS; i++) {
        made.uses[i] = custom->uses[i].access ? custom->uses[i] : made.uses[i];
        made.impossible |= (unsigned)custom->uses[i].access > TAKT_ACCESS_UPDATE;
    }
    return made;
}

/* A constant for each kind, so that what a build leaves out takes no room. */
#define IS_BUILT(kind)                                                                             \
    ((kind) >= TAKT_KERNEL_GROUPED && (kind) <= TAKT_KERNEL_BALANCE ? TAKT_WITH_EXPERTS            \
     : (kind) >= TAKT_KERNEL_CONVOLVE && (kind) <= TAKT_KERNEL_DELTA_BACKWARD                      \
         ? TAKT_WITH_LINEAR_ATTENTION                                                              \
         : (kind) != TAKT_KERNEL_QUANTISE || TAKT_WITH_INT16)

static descriptor describe(const takt_kernel *kernel)
{
#define DESCRIBE(kind, name)                                                                       \
    case kind:                                                                                     \
        return IS_BUILT(kind) ? describe_##name(kernel) : (descriptor){.impossible = true};
    switch (kernel->kind) {
        TAKT_KERNELS(DESCRIBE)
    }
    return (descriptor){.impossible = true};
}

bool takt_kernel_can_count(const takt_kernel *kernel)
{
    takt_kernel_kind kind = kernel->kind;
    if (kind == TAKT_KERNEL_MATMUL) {
        return !kernel->matmul.transpose_a ||
               (!kernel->matmul.transpose_b && takt_stored_is_plain(kernel->stored));
    }
    if (kind == TAKT_KERNEL_QUANTISE) {
        /* Of a product's operands, only a, or the b beside a transposed one, has the rows. */
        return kernel->matmul.quantised_a || kernel->matmul.transpose_a;
    }
    return kind == TAKT_KERNEL_LOSS_FOLD || kind == TAKT_KERNEL_LOSS_SUM ||
           kind == TAKT_KERNEL_LOSS_BACKWARD || kind == TAKT_KERNEL_LOSS_FADE ||
           kind == TAKT_KERNEL_LOSS_TARGET;
}

unsigned takt_kernel_count_operand(const takt_kernel *kernel)
{
    descriptor plain = describe(kernel);
    unsigned operand = 0;
    while (operand + 1 < TAKT_KERNEL_OPERANDS && plain.uses[operand].access != TAKT_ACCESS_NONE) {
        operand++;
    }
    return operand;
}

takt_kernel_descriptor takt_kernel_describe(const takt_kernel *kernel)
{
    descriptor made = describe(kernel);
    if (kernel->counted) {
        made.uses[takt_kernel_count_operand(kernel)] = in(1);
        made.impossible |= !takt_kernel_can_count(kernel);
    }
    if (TAKT_FOR_GPU) {
        uint64_t moved = takt_gpu_form_uses(kernel, made.uses);
        made.impossible |= moved == 0 && kernel->kind != TAKT_KERNEL_CUSTOM;
        made.traffic_bytes = made.traffic_bytes ? made.traffic_bytes : moved;
    } else {
        made.impossible |= kernel->fused || kernel->halves;
    }
    made.impossible |= !takt_stored_is_plain(kernel->stored) &&
                       kernel->kind != TAKT_KERNEL_MATMUL && kernel->kind != TAKT_KERNEL_EMBED &&
                       kernel->kind != TAKT_KERNEL_WIDEN && kernel->kind != TAKT_KERNEL_QUANTISE &&
                       kernel->kind != TAKT_KERNEL_GROUPED;
    uint64_t bytes = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        made.impossible |= made.uses[i].access != TAKT_ACCESS_NONE && made.uses[i].bytes == 0;
        bytes = takt_size_add(bytes, made.uses[i].bytes);
    }
    made.traffic_bytes = made.traffic_bytes ? made.traffic_bytes : bytes;
    return made.impossible ? (descriptor){.arithmetic = made.arithmetic, .impossible = true} : made;
}
