/* The gated delta rule, token by token. The columns of a head's state do not meet, so a team of
 * CUDA_DELTA_TEAM lanes keeps one in registers while it walks along the sequence. */
#include "board/cuda/kernels/common.cuh"

#define TEAM_ENTRY(name) ENTRY_OF(CUDA_DELTA_THREADS, 2, name)

constexpr int TEAM = CUDA_DELTA_TEAM;
constexpr int STEP = TEAM * CUDA_QUAD;
constexpr int QUADS = TAKT_DELTA_KEY_WIDTH / STEP;
constexpr uint64_t CHUNK = TAKT_DELTA_CHUNK;

DEVICE float softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}

DEVICE float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

/* In these two a thread has one gate, of `count`. */
ENTRY(decay)
{
    const auto &shape = arguments.kernel.delta;
    uint64_t at = thread_number();
    if (at < arguments.count) {
        uint64_t head = at % shape.heads;
        float time = softplus(OPERAND(float, 1)[at] + OPERAND(float, 2)[head]);
        bool starts = shape.has_positions && OPERAND(uint32_t, 4)[at / shape.heads] == 0;
        OPERAND(float, 0)[at] = expf(-expf(OPERAND(float, 3)[head]) * time) * (starts ? 0 : 1);
    }
}

ENTRY(decay_backward)
{
    uint64_t at = thread_number();
    if (at < arguments.count) {
        uint64_t head = at % arguments.kernel.delta.heads;
        float sum = OPERAND(float, 3)[at] + OPERAND(float, 4)[head];
        float dtime = -OPERAND(float, 2)[at] * expf(OPERAND(float, 5)[head]);
        OPERAND(float, 0)[at] = dtime * sigmoid(sum);
        OPERAND(float, 1)[at] = dtime * softplus(sum);
    }
}

/* What both passes have. */
struct rule {
    uint64_t sequences, length, key_heads, heads, chunks, stride;
    uint32_t key_width, value_width;
    const float *qkv, *logits, *decays;
    float *units; /* q and k of unit length: [rows, 2, key_heads, key_width] */
};

DEVICE rule rule_of(const takt_cuda_arguments &arguments)
{
    const auto &shape = arguments.kernel.delta;
    bool forward = arguments.kernel.kind == TAKT_KERNEL_DELTA;
    return {shape.sequences,
            shape.length,
            shape.key_heads,
            shape.heads,
            divide_up(shape.length, CHUNK),
            uint64_t(2) * shape.key_heads * shape.key_width +
                uint64_t(shape.heads) * shape.value_width,
            shape.key_width,
            shape.value_width,
            forward ? OPERAND(float, 2) : OPERAND(float, 5),
            forward ? OPERAND(float, 3) : OPERAND(float, 6),
            forward ? OPERAND(float, 4) : OPERAND(float, 7),
            SCRATCH(float, CUDA_DELTA_UNITS)};
}

/* Teams beyond the last repeat its work and write nothing, since a warp shuffles as a whole. */
struct team {
    uint64_t number;
    uint32_t lane;
    bool writes;
};

DEVICE team team_among(uint64_t count)
{
    uint64_t number = thread_number() / TEAM;
    return {number < count ? number : count - 1, threadIdx.x % TEAM, number < count};
}

DEVICE float over_team(float value)
{
    return over_lanes<adding, TEAM>(value);
}

/* One token of one head, where `head` counts through all sequences. */
struct token {
    uint64_t gate, v;
    const float *q, *k;
    float strength, decay;
};

DEVICE token token_of(const rule &r, uint64_t head, uint64_t position)
{
    uint64_t row = head / r.heads * r.length + position;
    uint64_t gate = row * r.heads + head % r.heads;
    uint64_t keys = r.key_heads * r.key_width;
    const float *q =
        r.units + row * 2 * keys + head % r.heads * r.key_heads / r.heads * r.key_width;
    return {gate,
            row * r.stride + 2 * keys + head % r.heads * r.value_width,
            q,
            q + keys,
            sigmoid(r.logits[gate]),
            r.decays[gate]};
}

/* What makes a row of q or k into its unit. */
DEVICE float unit_scale(const rule &r, const float *x, uint32_t lane, bool is_query)
{
    float squares = 0;
    for (uint32_t i = lane; i < r.key_width; i += TEAM) {
        squares = multiply_add(x[i], x[i], squares);
    }
    squares = over_team(squares);
    /* Squares that overflow would otherwise turn the row into harmless zeros. */
    float scale = squares > FLT_MAX ? NAN : 1 / sqrtf(squares + TAKT_DELTA_EPSILON);
    return is_query ? scale / sqrtf(float(r.key_width)) : scale;
}

/* A team has one head of q or of k. */
TEAM_ENTRY(delta_units)
{
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.length * 2 * r.key_heads);
    uint64_t part = own.number % (2 * r.key_heads);
    const float *x = r.qkv + own.number / (2 * r.key_heads) * r.stride + part * r.key_width;
    float scale = unit_scale(r, x, own.lane, part < r.key_heads);
    for (uint32_t i = own.lane; own.writes && i < r.key_width; i += TEAM) {
        r.units[own.number * r.key_width + i] = x[i] * scale;
    }
}

/* A lane's part of one column of a state. */
struct column {
    quad part[QUADS];
};

#define EACH_PART(i, at)                                                                           \
    EACH (i, QUADS)                                                                                \
        if (uint32_t at = i * STEP + own.lane * CUDA_QUAD; at < r.key_width)

DEVICE float column_dot(const rule &r, team own, const column &state, const float *x)
{
    float sum = 0;
    EACH_PART(i, at)
    {
        sum = dot(state.part[i], load_quad(x, at, r.key_width), sum);
    }
    return over_team(sum);
}

/* state = decay state + factor x */
DEVICE void column_update(const rule &r, team own, column &state, float decay, const float *x,
                          float factor)
{
    EACH_PART(i, at)
    {
        state.part[i] = state.part[i] * decay + load_quad(x, at, r.key_width) * factor;
    }
}

DEVICE void column_store(const rule &r, team own, const column &state, float *states,
                         uint64_t chunk)
{
    float *first = states +
                   (own.number / r.value_width * r.chunks + chunk) * r.key_width * r.value_width +
                   own.number % r.value_width;
    EACH_PART(i, at)
    {
        EACH (j, CUDA_QUAD) {
            if (own.writes && at + j < r.key_width) {
                first[uint64_t(at + j) * r.value_width] = state.part[i].at[j];
            }
        }
    }
}

/* Gives y and the states; or, for the backward pass, what each value has beyond the state's guess.
 */
TEAM_ENTRY(delta_walk)
{
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.heads * r.value_width);
    uint64_t j = own.number % r.value_width;
    bool forward = arguments.kernel.kind == TAKT_KERNEL_DELTA;
    float *results = forward ? OPERAND(float, 0) : SCRATCH(float, CUDA_DELTA_RESTS);
    column state = {};
    for (uint64_t position = 0; position < r.length; position++) {
        if (forward && position % CHUNK == 0) {
            column_store(r, own, state, OPERAND(float, 1), position / CHUNK);
        }
        token t = token_of(r, own.number / r.value_width, position);
        float rest = r.qkv[t.v + j] - t.decay * column_dot(r, own, state, t.k);
        column_update(r, own, state, t.decay, t.k, t.strength * rest);
        float result = forward ? column_dot(r, own, state, t.q) : rest;
        if (own.writes && own.lane == 0) {
            results[t.gate * r.value_width + j] = result;
        }
    }
}

/* Gives dv, and the gradient of the state at each chunk's end. */
TEAM_ENTRY(delta_walk_back)
{
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.heads * r.value_width);
    uint64_t j = own.number % r.value_width;
    column dstate = {};
    for (uint64_t position = r.length; position-- > 0;) {
        if ((position + 1) % CHUNK == 0 || position + 1 == r.length) {
            column_store(r, own, dstate, SCRATCH(float, CUDA_DELTA_DSTATES), position / CHUNK);
        }
        token t = token_of(r, own.number / r.value_width, position);
        column_update(r, own, dstate, 1, t.q, OPERAND(float, 3)[t.gate * r.value_width + j]);
        float dv = t.strength * column_dot(r, own, dstate, t.k);
        column_update(r, own, dstate, t.decay, t.k, -dv * t.decay);
        if (own.writes && own.lane == 0) {
            OPERAND(float, 0)[t.v + j] = dv;
        }
    }
}

/* What one row of the state gives to a token's gradients. */
struct row_share {
    float dq, dk, dlog_decay;
};

/* With the rests and dv known, the rows of a state do not meet either. A team rebuilds one over a
 * chunk, in shared memory, and then goes back through it with its gradient. */
TEAM_ENTRY(delta_rows)
{
    quad(&decayed)[CHUNK][CUDA_DELTA_THREADS] = shared_memory<quad[CHUNK][CUDA_DELTA_THREADS]>();
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.heads * r.chunks * r.key_width);
    uint64_t i = own.number % r.key_width;
    uint64_t first = own.number / r.key_width % r.chunks * CHUNK;
    uint64_t head = own.number / r.key_width / r.chunks;
    uint64_t width = r.value_width;
    const float *rests = SCRATCH(float, CUDA_DELTA_RESTS);
    for (uint64_t slab = 0; slab < width; slab += STEP) {
        uint64_t at = slab + own.lane * CUDA_QUAD;
        quad state = load_quad(OPERAND(float, 4) + own.number * width, at, width);
        for (uint64_t step = 0; step < CHUNK && first + step < r.length; step++) {
            token t = token_of(r, head, first + step);
            state = decayed[step][threadIdx.x] = state * t.decay;
            state = state + load_quad(rests + t.gate * width, at, width) * (t.strength * t.k[i]);
        }
        quad dstate = load_quad(SCRATCH(float, CUDA_DELTA_DSTATES) + own.number * width, at, width);
        /* Teams of a warp may be in chunks of different lengths, and must shuffle together. */
        for (uint64_t step = r.length < CHUNK ? r.length : CHUNK; step-- > 0;) {
            bool exists = first + step < r.length;
            row_share share = {};
            token t = token_of(r, head, exists ? first + step : first);
            if (exists) {
                quad before = decayed[step][threadIdx.x];
                quad u = load_quad(rests + t.gate * width, at, width) * t.strength;
                quad dy = load_quad(OPERAND(float, 3) + t.gate * width, at, width);
                quad dv = load_quad(OPERAND(float, 0) + t.v, at, width);
                dstate = dstate + dy * t.q[i];
                share.dq = dot(before + u * t.k[i], dy);
                share.dk = dot(dstate, u) - dot(before, dv);
                dstate = dstate + dv * -t.k[i];
                share.dlog_decay = dot(dstate, before);
                dstate = dstate * t.decay;
            }
            share = {over_team(share.dq), over_team(share.dk), over_team(share.dlog_decay)};
            row_share *sum = SCRATCH(row_share, CUDA_DELTA_SHARES) + t.gate * r.key_width + i;
            if (exists && own.writes && own.lane == 0) {
                row_share so_far = slab > 0 ? *sum : row_share{};
                *sum = {so_far.dq + share.dq, so_far.dk + share.dk,
                        so_far.dlog_decay + share.dlog_decay};
            }
        }
    }
}

/* A team has one head of q or of k, and adds up the heads that share it. */
TEAM_ENTRY(delta_units_back)
{
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.length * 2 * r.key_heads);
    uint64_t row = own.number / (2 * r.key_heads);
    uint64_t part = own.number % (2 * r.key_heads);
    uint64_t group = r.heads / r.key_heads;
    bool is_query = part < r.key_heads;
    uint64_t first = row * r.stride + part * r.key_width;
    const float *unit = r.units + own.number * r.key_width;
    const row_share *shares = SCRATCH(row_share, CUDA_DELTA_SHARES) +
                              (row * r.heads + part % r.key_heads * group) * r.key_width;
    float *dx = OPERAND(float, 0) + first;
    float along = 0;
    for (uint32_t i = own.lane; own.writes && i < r.key_width; i += TEAM) {
        float sum = 0;
        for (uint64_t member = 0; member < group; member++) {
            const row_share &share = shares[member * r.key_width + i];
            sum += is_query ? share.dq : share.dk;
        }
        dx[i] = sum;
        along = multiply_add(sum, unit[i], along);
    }
    along = over_team(along) * (is_query ? float(r.key_width) : 1);
    float scale = unit_scale(r, r.qkv + first, own.lane, is_query);
    for (uint32_t i = own.lane; own.writes && i < r.key_width; i += TEAM) {
        dx[i] = multiply_add(unit[i], -along, dx[i]) * scale;
    }
}

/* A team has one head of one token. */
TEAM_ENTRY(delta_gates_back)
{
    rule r = rule_of(arguments);
    team own = team_among(r.sequences * r.heads * r.length);
    token t = token_of(r, own.number / r.length, own.number % r.length);
    const float *rests = SCRATCH(float, CUDA_DELTA_RESTS) + t.gate * r.value_width;
    const row_share *shares = SCRATCH(row_share, CUDA_DELTA_SHARES) + t.gate * r.key_width;
    float dlogit = 0;
    float dlog_decay = 0;
    for (uint32_t j = own.lane; j < r.value_width; j += TEAM) {
        dlogit = multiply_add(OPERAND(float, 0)[t.v + j], rests[j], dlogit);
    }
    for (uint32_t i = own.lane; i < r.key_width; i += TEAM) {
        dlog_decay += shares[i].dlog_decay;
    }
    dlogit = over_team(dlogit) * (1 - t.strength);
    dlog_decay = over_team(dlog_decay);
    if (own.writes && own.lane == 0) {
        OPERAND(float, 1)[t.gate] = dlogit;
        OPERAND(float, 2)[t.gate] = dlog_decay;
    }
}
