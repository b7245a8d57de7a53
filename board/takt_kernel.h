/* The kernels that every board provides, described as plain data. Public.
 *
 * Tensors are dense, row-major fp32; tokens are uint32_t. Each kernel lists its operands in
 * order, with their shapes: (in) is read, (out) is wholly written, (in out) is updated, and a ?
 * marks one that a flag turns on and that is otherwise left out. An (out) operand may be the same
 * range as an (in) one only where that is said. Zero the struct first: fields that later releases
 * add keep today's behaviour at zero. */
#ifndef TAKT_KERNEL_H
#define TAKT_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include "takt_stored.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_KERNEL_OPERANDS 10

#define TAKT_CONVOLVE_TAPS 8     /* at most */
#define TAKT_DELTA_KEY_WIDTH 256 /* at most */
#define TAKT_DELTA_CHUNK 64
#define TAKT_DELTA_EPSILON 1e-6F

typedef enum takt_kernel_kind {
    /* .vector: y[count] (out) = 0 */
    TAKT_KERNEL_ZERO = 1,
    /* .vector: y[count] (out), x[count] (in) */
    TAKT_KERNEL_COPY = 2,
    /* .vector: y[count] (out), a (in), b (in). y may be a or b. */
    TAKT_KERNEL_ADD = 3,
    /* .matmul: c[m,n] (out), a (in), b (in), addend[m,n] (in)?. c = a b + addend, where a is
     * [m,k], or [k,m] when transposed, and b is [k,n], or [n,k]. c may be the addend.
     * b lies as `stored` says. */
    TAKT_KERNEL_MATMUL = 4,
    /* .embed: y[rows,width] (out with `first`, else in out), table[count,width] (in),
     * tokens[rows] (in). Rows whose token lies in the slice take its row of the table; with
     * `first` the others become zero. The table lies as `stored` says. */
    TAKT_KERNEL_EMBED = 5,
    /* .embed: dtable[count,width] (in out), dy[rows,width] (in), tokens[rows] (in) */
    TAKT_KERNEL_EMBED_BACKWARD = 6,
    /* .norm: y[rows,width] (out), scale[rows] (out), x (in), weight[width] (in).
     * scale = 1 / sqrt(mean(x^2) + epsilon), y = x scale weight. */
    TAKT_KERNEL_NORM = 7,
    /* .norm: dx (out), dy (in), x (in), scale (in), weight (in), addend (in)?.
     * dx may be the addend. */
    TAKT_KERNEL_NORM_BACKWARD = 8,
    /* .norm: dweight[width] (in out), dy (in), x (in), scale (in) */
    TAKT_KERNEL_NORM_BACKWARD_WEIGHT = 9,
    /* .rotary: x[sequences,length,heads,head_width] (in out), table[length,head_width] (in),
     * positions[sequences,length] (in)?. A row of the table holds head_width/2 cosines, then the
     * sines; pairs are (i, i + head_width/2). Positions name rows of the table, and are 0, 1, 2...
     * if left out. `inverse` turns the other way, which is the backward pass. */
    TAKT_KERNEL_ROTARY = 10,
    /* .attention, causal and scaled by 1/sqrt(head_width):
     * y[sequences,length,heads,head_width] (out), log_sum[sequences,heads,length] (out),
     * q (in, like y), k[sequences,length,kv_heads,head_width] (in), v (in, like k),
     * reach[sequences,length] (in)?. A query sees its own key and the `reach` before it, or all
     * before it if that is left out. A reach is at most the one before it plus 1, as positions
     * within packed examples are. */
    TAKT_KERNEL_ATTENTION = 11,
    /* .attention: dq, dk, dv (out), dy, y, log_sum, q, k, v (in), reach (in)? */
    TAKT_KERNEL_ATTENTION_BACKWARD = 12,
    /* .vector: y (out), gate (in), up (in). y = silu(gate) up, or with `is_gelu` the tanh form
     * of GELU in place of silu, or with `is_sigmoid` the sigmoid. */
    TAKT_KERNEL_SWIGLU = 13,
    /* .vector: dgate (out), dup (out), dy (in), gate (in), up (in) */
    TAKT_KERNEL_SWIGLU_BACKWARD = 14,
    /* .dropout: y[sequences,length,width] (out), x (in), addend (in)?. y = addend + x / (1 - p)
     * where kept; y may be x. The mask is a function of the call's seed, step and sequence, of
     * `stream`, and of the element's place in its sequence. Backward is the same kernel. */
    TAKT_KERNEL_DROPOUT = 15,
    /* .loss: running[rows,3] (out with `first`, else in out), logits[rows,count] (in),
     * targets[rows] (in). Folds one slice of the vocabulary into each row's running maximum, sum
     * of exp(logit - maximum), and target's logit. */
    TAKT_KERNEL_LOSS_FOLD = 16,
    /* .loss: total (one double, in out), running (in), weights[rows] (in)?. Adds scale x each
     * row's cross-entropy. With weights, here and below, a row's scale is multiplied by its weight
     * and divided by the call's learnt_tokens. With a label, rows whose weight is that number have
     * the weight 1, and the others are left out. */
    TAKT_KERNEL_LOSS_SUM = 17,
    /* .loss: logits[rows,count] (in out), running (in), targets (in), weights (in)?.
     * Turns a slice of logits into scale x (softmax - one-hot), or with `skips_target` the target's
     * into 0. */
    TAKT_KERNEL_LOSS_BACKWARD = 18,
    /* .vector: total (one double, out), x[count] (in) */
    TAKT_KERNEL_SUM_SQUARES = 19,
    /* .clip: result (one takt_clip_result, out), sums[square_count + loss_count] (doubles, in) */
    TAKT_KERNEL_CLIP = 20,
    /* .adamw: weight[count], moment1, moment2 (in out), gradient (in), takt_clip_result (in).
     * Changes nothing unless the result is finite. */
    TAKT_KERNEL_ADAMW = 21,
    /* .custom: the caller's own function, with the operands that it declares. */
    TAKT_KERNEL_CUSTOM = 22,
    /* .gather: y[rows,columns,width] (out), x[count] (in). Copies words of any type:
     * y[i,j,k] = x[first + i row_stride + j column_stride + k]. */
    TAKT_KERNEL_GATHER = 23,
    /* .loss: running[rows,3] (out), parts[count,rows,3] (in). Joins, in order, what was folded
     * over `count` parts of the vocabulary. */
    TAKT_KERNEL_LOSS_JOIN = 24,
    /* .vector: y[count] (out), x[count] (in). x is one row, which lies as `stored` says. A plain
     * row needs no widening, so here a `stored` of all zero means bf16. */
    TAKT_KERNEL_WIDEN = 25,
    /* .scale: x[count] (in out) = factor x */
    TAKT_KERNEL_SCALE = 26,
    /* .vector: total (one uint32_t, out), picked[count] (out), places[count] (out),
     * weights[count] (in). `picked` lists the `total` rows whose weight is above 0, in order, and
     * `places` has each row's place in that list. All else is UINT32_MAX. As the tokens of
     * TAKT_KERNEL_EMBED, the two move those rows together and back, with zeros for the others. */
    TAKT_KERNEL_SELECT = 27,
    /* .matmul, for rows that lie sorted into groups: c (out), a (in), b (in),
     * bounds[all_groups + 1] (in). Group g has the rows from bounds[g] up to bounds[g + 1], and the
     * kernel does `groups` of them from first_group on.
     * - The rows are m. b is one matrix for each of those groups, back to back, and lies as
     * `stored` says, without tiling. Other groups' rows of c are undefined if first_group is 0, and
     * else c is (in out).
     * - Or a is transposed and the rows are k. b is then plain and not transposed, and c is one
     *   matrix for each of those groups, which is zero for a group without rows.
     * With has_addend, c is (in out) and is added to. */
    TAKT_KERNEL_GROUPED = 28,
    /* .route: scores[tokens,2,experts], places[tokens,chosen], sources[rows], gains[rows],
     * bounds[experts + 1] (out), logits[tokens,experts] (in), where rows = tokens x chosen.
     * A token's scores are its shares, the softmax of its logits, and its marks: 1 for the experts
     * with the `chosen` largest logits, the earlier of equals first, and else 0. Each choice gets a
     * row, in the order of experts and then of tokens. `places` has a token's rows, and `sources` a
     * row's token. A gain is the share, and with `normalizes` over the sum of the chosen shares. */
    TAKT_KERNEL_ROUTE = 29,
    /* .route: dlogits (out), scores, places, dgains (in), dscores (in)?, by has_addend */
    TAKT_KERNEL_ROUTE_BACKWARD = 30,
    /* .route: y[tokens,width] (out), x[rows,width] (in), places (in), addend (in)?. Adds up each
     * token's rows. TAKT_KERNEL_EMBED goes the other way, with `sources` as its tokens. */
    TAKT_KERNEL_COMBINE = 31,
    /* .route: y[rows,width] (out), gate, up, gains (in). y = silu(gate) up gain. */
    TAKT_KERNEL_GAINED_SWIGLU = 32,
    /* .route: dgate, dup, dgains (out), dy, gate, up, gains (in) */
    TAKT_KERNEL_GAINED_SWIGLU_BACKWARD = 33,
    /* .route: total (one double, in out), dscores (out), scores, positions[tokens], weights[tokens]
     * (in). An example starts at each position 0, and its loss is the sum over the experts of its
     * mean share times its mean mark. That is multiplied by scale and by the sum of its weights,
     * and divided by the call's learnt_tokens. Marks get a gradient of 0. */
    TAKT_KERNEL_BALANCE = 34,
    /* .convolve: y[sequences,length,width] (out), x (in), weight[width,taps] (in),
     * positions[sequences,length] (in)?. y = silu(the sum of the taps times that many rows of x),
     * column by column, where the last tap meets y's own row. Rows before a sequence's first, or
     * before the latest whose position is 0, count as zero. */
    TAKT_KERNEL_CONVOLVE = 35,
    /* .convolve: dx (out), dy (in out), x (in), weight (in), positions (in)?. dy becomes dsum, the
     * gradient before silu. */
    TAKT_KERNEL_CONVOLVE_BACKWARD = 36,
    /* .convolve: dweight[width,taps] (in out), dsum (in), x (in), positions (in)? */
    TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT = 37,
    /* .delta: decays[sequences,length,heads] (out), x (in), bias[heads] (in), log_rate[heads] (in),
     * positions[sequences,length] (in)?. A decay is exp(-exp(log_rate) softplus(x + bias)), and 0
     * where the position is 0. */
    TAKT_KERNEL_DECAY = 38,
    /* .delta: dx (out), dlog_rates (out, like x), dlog_decays (in), x, bias, log_rate (in). The
     * sums of the outputs' columns are the gradients of the bias and of log_rate. */
    TAKT_KERNEL_DECAY_BACKWARD = 39,
    /* .delta, the gated delta rule: y[sequences,length,heads,value_width] (out),
     * states[sequences,heads,chunks,key_width,value_width] (out), qkv (in), logits (in, like
     * decays), decays (in). A token's row of qkv is q[key_heads,key_width], k (like q) and v (like
     * y); neighbouring heads share a q and a k. Those two are first divided by
     * sqrt(their sum of squares + TAKT_DELTA_EPSILON). A head's state S starts at zero, and each
     * token does S = decay S; S += sigmoid(logit) k (v - S' k)'; y = S' q / sqrt(key_width).
     * `states` has S as it is before every TAKT_DELTA_CHUNK tokens. */
    TAKT_KERNEL_DELTA = 40,
    /* .delta: dqkv, dlogits, dlog_decays (out), dy, states, qkv, logits, decays (in) */
    TAKT_KERNEL_DELTA_BACKWARD = 41,
    /* .loss: y[rows,count] (in out), running[rows,3] (in), before[rows,3] (in). Turns a sum under
     * the softmax of the logits folded `before` into one under that of those folded now. */
    TAKT_KERNEL_LOSS_FADE = 42,
    /* .loss: y[rows,count] (in out), running (in), x[rows,count] (in), weights (in)?. Adds x times
     * the gradient of each row's target logit, which `skips_target` left out. */
    TAKT_KERNEL_LOSS_TARGET = 43,
    /* .matmul: copy (out), operand (in). For int16: quantises that product's a, or its b, whichever
     * of quantised_a and quantised_b is set. A product with that flag then takes the copy in the
     * operand's place, and gives the same bits. The copy's layout is the board's own. takt adds
     * these to linear maps by itself. With an `edge`, the operand is made on the way. */
    TAKT_KERNEL_QUANTISE = 44
} takt_kernel_kind;

/* Every kind with its name, from which takt's switches are made. */
/* clang-format off */
#define TAKT_KERNELS(EACH) \
    EACH(TAKT_KERNEL_ZERO, zero) \
    EACH(TAKT_KERNEL_COPY, copy) \
    EACH(TAKT_KERNEL_ADD, add) \
    EACH(TAKT_KERNEL_MATMUL, matmul) \
    EACH(TAKT_KERNEL_EMBED, embed) \
    EACH(TAKT_KERNEL_EMBED_BACKWARD, embed_backward) \
    EACH(TAKT_KERNEL_NORM, norm) \
    EACH(TAKT_KERNEL_NORM_BACKWARD, norm_backward) \
    EACH(TAKT_KERNEL_NORM_BACKWARD_WEIGHT, norm_backward_weight) \
    EACH(TAKT_KERNEL_ROTARY, rotary) \
    EACH(TAKT_KERNEL_ATTENTION, attention) \
    EACH(TAKT_KERNEL_ATTENTION_BACKWARD, attention_backward) \
    EACH(TAKT_KERNEL_SWIGLU, swiglu) \
    EACH(TAKT_KERNEL_SWIGLU_BACKWARD, swiglu_backward) \
    EACH(TAKT_KERNEL_DROPOUT, dropout) \
    EACH(TAKT_KERNEL_LOSS_FOLD, loss_fold) \
    EACH(TAKT_KERNEL_LOSS_SUM, loss_sum) \
    EACH(TAKT_KERNEL_LOSS_BACKWARD, loss_backward) \
    EACH(TAKT_KERNEL_SUM_SQUARES, sum_squares) \
    EACH(TAKT_KERNEL_CLIP, clip) \
    EACH(TAKT_KERNEL_ADAMW, adamw) \
    EACH(TAKT_KERNEL_CUSTOM, custom) \
    EACH(TAKT_KERNEL_GATHER, gather) \
    EACH(TAKT_KERNEL_LOSS_JOIN, loss_join) \
    EACH(TAKT_KERNEL_WIDEN, widen) \
    EACH(TAKT_KERNEL_SCALE, scale) \
    EACH(TAKT_KERNEL_SELECT, select) \
    EACH(TAKT_KERNEL_GROUPED, grouped) \
    EACH(TAKT_KERNEL_ROUTE, route) \
    EACH(TAKT_KERNEL_ROUTE_BACKWARD, route_backward) \
    EACH(TAKT_KERNEL_COMBINE, combine) \
    EACH(TAKT_KERNEL_GAINED_SWIGLU, gained_swiglu) \
    EACH(TAKT_KERNEL_GAINED_SWIGLU_BACKWARD, gained_swiglu_backward) \
    EACH(TAKT_KERNEL_BALANCE, balance) \
    EACH(TAKT_KERNEL_CONVOLVE, convolve) \
    EACH(TAKT_KERNEL_CONVOLVE_BACKWARD, convolve_backward) \
    EACH(TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT, convolve_backward_weight) \
    EACH(TAKT_KERNEL_DECAY, decay) \
    EACH(TAKT_KERNEL_DECAY_BACKWARD, decay_backward) \
    EACH(TAKT_KERNEL_DELTA, delta) \
    EACH(TAKT_KERNEL_DELTA_BACKWARD, delta_backward) \
    EACH(TAKT_KERNEL_LOSS_FADE, loss_fade) \
    EACH(TAKT_KERNEL_LOSS_TARGET, loss_target) \
    EACH(TAKT_KERNEL_QUANTISE, quantise)
/* clang-format on */

/* Kinds run from 1 to this. */
#define TAKT_KERNEL_KINDS (sizeof(TAKT_KERNELS(TAKT_KERNEL_LETTER)) - 1)
#define TAKT_KERNEL_LETTER(kind, name) "k"

typedef enum takt_access {
    TAKT_ACCESS_NONE = 0,
    TAKT_ACCESS_READ = 1,
    TAKT_ACCESS_WRITE = 2, /* every byte is written, and none is read before that */
    TAKT_ACCESS_UPDATE = 3
} takt_access;

typedef struct takt_operand_use {
    takt_access access;
    uint64_t bytes;
} takt_operand_use;

/* AdamW's factors that follow the learning rate and the corrections of its bias. */
typedef struct takt_step_rates {
    float keep, step_size, root_scale;
} takt_step_rates;

/* What differs between two runs of one kernel. */
typedef struct takt_kernel_call {
    void *operands[TAKT_KERNEL_OPERANDS]; /* in the board's memory */
    uint64_t seed;
    uint64_t step;           /* from 1 */
    uint64_t first_sequence; /* the number of the microbatch's first sequence in its step */
    takt_step_rates rates;
    /* The sum of the step's loss_weights over all replicas, never 0; divide by it to get a mean
     * loss. In an evaluation it is takt_layer_info.step_tokens, and takt corrects for that. */
    double learnt_tokens;
} takt_kernel_call;

/* The caller keeps it alive and unchanged until the runtime is closed. */
typedef struct takt_custom_kernel {
    const char *name;
    /* Runs on the compute lane, and must touch nothing but its operands. */
    void (*run)(const void *context, const takt_kernel_call *call);
    const void *context;
    uint64_t flops; /* an estimate, for planning */
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
} takt_custom_kernel;

typedef struct takt_clip_result {
    double loss;     /* the sum of the losses, in order */
    double norm;     /* the root of the sum of the squares, in order */
    float factor;    /* min(1, limit / (norm + 1e-6)), or 1 where the limit is 0 */
    uint32_t finite; /* 1 if both the loss and the norm are */
} takt_clip_result;

/* What products multiply in. Operands and sums are fp32 either way. */
typedef enum takt_dtype {
    TAKT_DTYPE_FP32 = 0,
    TAKT_DTYPE_BF16 = 1,
    TAKT_DTYPE_INT16 = 2 /* exact sums of scaled integers; for the host */
} takt_dtype;

#define TAKT_DTYPE_COUNT 3

/* The kernel whose y a TAKT_KERNEL_QUANTISE makes, from these operands in place of its own. */
typedef enum takt_edge {
    TAKT_EDGE_NONE = 0,
    TAKT_EDGE_NORM = 1, /* x, scale, weight (in) */
    TAKT_EDGE_SILU = 2, /* gate, up (in), as in TAKT_KERNEL_SWIGLU */
    TAKT_EDGE_GELU = 3  /* likewise */
} takt_edge;

typedef struct takt_kernel {
    takt_kernel_kind kind;
    union {
        struct {
            uint64_t count;
            bool is_gelu, is_sigmoid; /* of TAKT_KERNEL_SWIGLU and its backward pass */
            uint32_t width;           /* see `fused` */
        } vector;
        struct {
            uint64_t count;
            float factor;
        } scale;
        struct {
            uint32_t m, n, k;
            bool transpose_a, transpose_b, has_addend;
            uint32_t first_group, groups, all_groups; /* of TAKT_KERNEL_GROUPED */
            bool quantised_a, quantised_b;            /* see TAKT_KERNEL_QUANTISE */
            takt_edge edge;                           /* likewise */
        } matmul;
        struct {
            uint32_t tokens, experts, chosen, width;
            double scale;
            bool normalizes, has_addend;
        } route;
        struct {
            uint32_t rows, width;
            uint32_t first_token, count; /* the slice of the vocabulary in the table */
            uint32_t padding_token;      /* with has_padding, its row gets no gradient */
            bool first, has_padding;
        } embed;
        struct {
            uint32_t rows, width;
            float epsilon;
            bool has_addend;
            bool has_copy; /* see `fused` */
        } norm;
        struct {
            uint32_t sequences, length, heads, head_width;
            bool inverse, has_positions;
            uint32_t still_width; /* the last so many of a head do not turn, nor have angles */
            uint32_t still_heads; /* see `fused` */
        } rotary;
        struct {
            uint32_t sequences, length, heads, kv_heads, head_width;
            bool has_reach;
            uint32_t window; /* if not 0, a query sees at most so many keys, its own included */
            float scale;     /* if not 0, in place of 1/sqrt(head_width) */
            float cap;       /* if not 0, a scaled score s becomes cap tanh(s / cap) */
        } attention;
        struct {
            uint32_t sequences, length, width;
            uint32_t first_position; /* of these rows in their sequences */
            uint32_t stream;         /* differs for each place in the model */
            float probability;
            bool has_addend;
        } dropout;
        struct {
            uint32_t rows;
            uint32_t first_token, count; /* the slice of the vocabulary in the logits */
            double scale;
            bool first, has_weights;
            float cap; /* if not 0, a logit x counts as cap tanh(x / cap) */
            uint32_t label;
            bool skips_target;
        } loss;
        struct {
            uint32_t square_count, loss_count;
            float limit;
        } clip;
        struct {
            /* With g = gradient x factor:
             *   moment1 = beta1 moment1 + rest1 g;  moment2 = beta2 moment2 + rest2 g g
             *   weight = keep weight - step_size moment1 / (sqrt(moment2) root_scale + epsilon) */
            uint32_t count;
            float beta1, rest1, beta2, rest2, keep, step_size, root_scale, epsilon;
            bool scheduled; /* step_size and root_scale are the call's */
            bool decays;    /* keep is the call's */
        } adamw;
        struct {
            uint32_t rows, columns, width;
            uint64_t count, first, row_stride, column_stride;
        } gather;
        struct {
            uint32_t sequences, length, width, taps;
            bool has_positions;
        } convolve;
        struct {
            uint32_t sequences, length, heads, key_heads, key_width, value_width;
            bool has_positions;
        } delta;
        const takt_custom_kernel *custom;
    };
    takt_dtype dtype; /* of products and attention; takt sets it from the configuration */
    /* Of the one operand that says so above. The result has the bits that it would have if that
     * operand had been widened to a plain matrix beforehand. */
    takt_stored stored;
    /* takt_layer_count_rows sets these. A counted kernel has one more operand, a uint32_t. The
     * board reads it, and runs the kernel as if it had only the rows from first_row up to that
     * count. */
    uint32_t first_row;
    bool counted;
    /* Where takt_layer_info.fuses is set, these kinds have a second form, which saves a launch:
     * - NORM has one more operand, copy (out), which gets x.
     * - NORM_BACKWARD, with an addend, goes on with dweight (in out) as in NORM_BACKWARD_WEIGHT,
     *   and with `has_copy` then with copy (out), which gets dx.
     * - SWIGLU and its backward pass have one operand for gate and up, and one for their gradients.
     *   Each row holds `width` of the first and then of the second.
     * - ATTENTION and its backward pass, if takt_attention_may_fuse, have one operand for q, k and
     *   v, and one for their gradients. Each position holds all its heads, in that order.
     * - ROTARY's x has `still_heads` more at each position, after those that turn. */
    bool fused;
    /* takt sets this, on a GPU in bf16: a bit for each operand that is kept as bf16. */
    uint16_t halves;
} takt_kernel;

#define TAKT_FUSED_HEAD_WIDTH 128 /* at most */

static inline bool takt_attention_may_fuse(const takt_kernel *kernel)
{
    return kernel->attention.head_width <= TAKT_FUSED_HEAD_WIDTH && kernel->attention.cap == 0;
}

#ifdef __cplusplus
}
#endif
#endif
