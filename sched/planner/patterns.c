/* The named schedules. Some are written for a count of microbatches that suits them, and the
 * surplus ones are left out, which can neither deadlock a schedule nor raise its memory. */
#include "sched/planner/patterns.h"

#include <string.h>

#include "sched/planner/block.h"
#include "sched/planner/sweep.h"

enum {
    CLOSING_SWEEPS = 4
};

typedef enum pattern {
    GPIPE,
    ONE_F_ONE_B,
    EAGER,
    INTERLEAVED,
    ZB_H1,
    ZB_V,
    V_HALF,
    V_MIN,
    DUALPIPE_V,
    PATTERN_COUNT
} pattern;

static const struct {
    char name[12];
    uint32_t chunk_count;
    bool any_chunks;
    takt_placement placement;
} patterns[PATTERN_COUNT] = {
    [GPIPE] = {"gpipe", 1, true, TAKT_PLACEMENT_LOOP},
    [ONE_F_ONE_B] = {"1f1b", 1, false, TAKT_PLACEMENT_LOOP},
    [EAGER] = {"eager-1f1b", 1, false, TAKT_PLACEMENT_LOOP},
    [INTERLEAVED] = {"interleaved", 2, true, TAKT_PLACEMENT_LOOP},
    [ZB_H1] = {"zb-h1", 1, false, TAKT_PLACEMENT_LOOP},
    [ZB_V] = {"zb-v", 2, false, TAKT_PLACEMENT_V},
    [V_HALF] = {"v-half", 2, false, TAKT_PLACEMENT_V},
    [V_MIN] = {"v-min", 2, false, TAKT_PLACEMENT_V},
    [DUALPIPE_V] = {"dualpipe-v", 2, false, TAKT_PLACEMENT_V},
};

/* One rank's row as it is written. */
typedef struct row {
    takt_schedule *schedule;
    uint32_t rank;
    /* In a V: the next microbatch of each kind on the way down [0] and on the way up [1]. */
    uint32_t forwards[2], inputs[2], weights[2];
} row;

static void put(row *out, uint32_t stage, takt_action_kind kind, uint32_t microbatch)
{
    takt_schedule *schedule = out->schedule;
    if (microbatch < schedule->microbatch_count) {
        schedule->actions[schedule->row_start[out->rank + 1]++] =
            (takt_action){out->rank, stage, kind, microbatch};
    }
}

static void write_wave(row *out, uint32_t first, uint32_t count)
{
    const takt_schedule *schedule = out->schedule;
    uint32_t chunks = schedule->chunk_count;
    for (uint32_t turn = 0; turn < 2 * chunks; turn++) {
        uint32_t chunk = turn < chunks ? turn : 2 * chunks - 1 - turn;
        for (uint32_t microbatch = first; microbatch < first + count; microbatch++) {
            put(out, chunk * schedule->rank_count + out->rank,
                turn < chunks ? TAKT_ACTION_FORWARD : TAKT_ACTION_BACKWARD, microbatch);
        }
    }
}

/* `lead` forwards, then forwards and backwards in turn. Each W comes `lag` backwards late. */
static void write_alternating(row *out, uint32_t lead, uint32_t lag)
{
    for (uint32_t turn = 0; turn < out->schedule->microbatch_count + lead + lag; turn++) {
        put(out, out->rank, TAKT_ACTION_FORWARD, turn);
        if (turn >= lead) {
            put(out, out->rank, lag ? TAKT_ACTION_INPUT : TAKT_ACTION_BACKWARD, turn - lead);
        }
        if (lag && turn >= lead + lag) {
            put(out, out->rank, TAKT_ACTION_WEIGHT, turn - lead - lag);
        }
    }
}

/* Microbatches go through the chunks in rounds. A round shorter than the ranks would leave them
 * idle, so a remainder is spread over the rounds, and the shorter ones skip their last turn. */
static void write_interleaved(row *out)
{
    const takt_schedule *schedule = out->schedule;
    uint32_t ranks = schedule->rank_count;
    uint32_t chunks = schedule->chunk_count;
    uint32_t rounds = takt_max32(1, schedule->microbatch_count / ranks);
    uint32_t shortest = schedule->microbatch_count / rounds;
    uint32_t longer = schedule->microbatch_count % rounds;
    uint32_t length = shortest + (longer > 0);
    uint32_t turns = rounds * length * chunks;
    uint32_t lead = (chunks - 1) * length + 2 * (ranks - 1 - out->rank);
    for (uint32_t step = 0; step < 2 * (turns + lead); step++) {
        bool backward = step % 2 == 1;
        uint32_t turn = step / 2 - (backward ? lead : 0); /* wraps while there is none yet */
        uint32_t round = turn / length / chunks;
        uint32_t chunk = turn / length % chunks;
        if (turn < turns && turn % length < shortest + (round < longer)) {
            put(out, (backward ? chunks - 1 - chunk : chunk) * ranks + out->rank,
                backward ? TAKT_ACTION_BACKWARD : TAKT_ACTION_FORWARD,
                round * shortest + takt_min32(round, longer) + turn % length);
        }
    }
}

/* Repeats a phrase of letters F, I, W and B: small for the way down, capital for the way up. */
static void repeat(row *out, uint32_t count, const char *phrase)
{
    for (uint32_t turn = 0; turn < count; turn++) {
        for (const char *letter = phrase; *letter; letter++) {
            bool up = *letter < 'a';
            takt_action_kind kind = (takt_action_kind)(up ? *letter : *letter - 'a' + 'A');
            uint32_t *next = kind == TAKT_ACTION_FORWARD  ? &out->forwards[up]
                             : kind == TAKT_ACTION_WEIGHT ? &out->weights[up]
                                                          : &out->inputs[up];
            put(out, up ? 2 * out->schedule->rank_count - 1 - out->rank : out->rank, kind,
                (*next)++);
            out->weights[up] += kind == TAKT_ACTION_BACKWARD;
        }
    }
}

static void write_zb_v(row *out)
{
    uint32_t ranks = out->schedule->rank_count;
    uint32_t count = takt_max32(out->schedule->microbatch_count, 2 * ranks - 1);
    uint32_t below = ranks - out->rank;
    repeat(out, 2 * below - 1, "f");
    repeat(out, out->rank, "Ff");
    repeat(out, below, "FIW");
    repeat(out, count - ranks, "fiwFIW");
    repeat(out, out->rank, "iI");
    repeat(out, below, "iw");
    repeat(out, out->rank, "W");
    repeat(out, out->rank, "w");
}

/* The second half of the ranks' closing backwards leave their W for later, oldest first. */
static void close_dualpipe_v(row *out)
{
    uint32_t whole = out->rank + 1;
    for (uint32_t turn = 0; turn < 2 * whole; turn++) {
        bool up = turn % 2 == 0;
        repeat(out, 1, turn < whole ? (up ? "B" : "b") : (up ? "I" : "i"));
    }
    uint32_t rest = out->schedule->rank_count - whole;
    for (uint32_t turn = 0; turn < whole + rest; turn++) {
        repeat(out, 1, turn < whole && (whole + turn) % 2 == 0 ? "W" : "w");
        repeat(out, turn < rest, "i");
    }
}

static void write_dualpipe_v(row *out)
{
    uint32_t ranks = out->schedule->rank_count;
    uint32_t count = takt_max32(out->schedule->microbatch_count, 2 * ranks);
    uint32_t below = ranks - 1 - out->rank;
    repeat(out, 2 * below, "f");
    repeat(out, out->rank + 1, "fF");
    repeat(out, below, "IWF");
    repeat(out, count - 2 * ranks + out->rank + 1, "fBFb");
    repeat(out, below, "BFb");
    close_dualpipe_v(out);
}

static void write_row(row *out, pattern which)
{
    uint32_t below = out->schedule->rank_count - 1 - out->rank;
    switch (which) {
    case GPIPE:
        write_wave(out, 0, out->schedule->microbatch_count);
        break;
    case ONE_F_ONE_B:
        write_alternating(out, below, 0);
        break;
    case EAGER:
        write_alternating(out, 2 * below, 0);
        break;
    case INTERLEAVED:
        write_interleaved(out);
        break;
    case ZB_H1:
        write_alternating(out, below, out->rank);
        break;
    case ZB_V:
        write_zb_v(out);
        break;
    default:
        write_dualpipe_v(out);
    }
}

/* V-Half and V-Min repeat a building block whose passes all take the same time. */
static bool write_from_block(takt_schedule *schedule, takt_arena *scratch, pattern which)
{
    uint32_t ranks = schedule->rank_count;
    takt_stage_cost *stages = TAKT_SCRATCH(scratch, takt_stage_cost, 2 * (uint64_t)ranks);
    takt_planner_problem problem = {.rank_count = ranks,
                                    .chunk_count = 2,
                                    .microbatch_count = schedule->microbatch_count,
                                    .costs.stages = stages};
    takt_search search;
    takt_block block;
    if (!stages || !takt_search_reserve(&search, scratch, &problem) ||
        !takt_block_reserve(&block, scratch, &search)) {
        return false;
    }
    for (uint32_t stage = 0; stage < 2 * ranks; stage++) {
        stages[stage] = (takt_stage_cost){
            .forward = 1, .input = 1, .weight = 1, .forward_bytes = 1, .weight_bytes = 1};
    }
    (void)takt_search_open(&search, &problem,
                           (takt_search_setting){.placement = TAKT_PLACEMENT_V, .cap = UINT64_MAX});
    /* The wait at the loss keeps the backward passes off the forward passes' slots. */
    takt_block_shape half = {.down = {1, 1}, .turn = {0, ranks % 2 == 0 ? 3 : 0, 1}};
    takt_block_shape least = {.turn = {0, ranks % 3 == 0 ? 2 : 0, 0}};
    (void)takt_block_place(&block, &search, which == V_HALF ? &half : &least);
    takt_block_repeat(&block, &search);
    if (which == V_HALF) {
        /* Its block is loose, so the first and last microbatches can close up in the same memory.
         */
        int64_t peak = takt_search_sweep(&search, TAKT_SWEEP_MEASURE, 0).peak;
        for (uint32_t rank = 0; rank < ranks; rank++) {
            search.ranks[rank].limit = peak;
        }
        for (unsigned round = 0; round < CLOSING_SWEEPS; round++) {
            (void)takt_search_sweep(&search, TAKT_SWEEP_SHORTEN, 0);
        }
    }
    takt_search_store(&search, schedule, false);
    return true;
}

const char *takt_schedule_name(unsigned index)
{
    return index < PATTERN_COUNT ? patterns[index].name : NULL;
}

static pattern find_pattern(const char *name)
{
    unsigned index = 0;
    while (index < PATTERN_COUNT && strcmp(patterns[index].name, name) != 0) {
        index++;
    }
    return (pattern)index;
}

uint32_t takt_schedule_own_chunks(const char *name)
{
    pattern which = find_pattern(name);
    return which == PATTERN_COUNT ? 0 : patterns[which].chunk_count;
}

bool takt_schedule_takes_chunks(const char *name, uint32_t chunk_count)
{
    pattern which = find_pattern(name);
    return which < PATTERN_COUNT &&
           (patterns[which].any_chunks || patterns[which].chunk_count == chunk_count);
}

static takt_status refuse_name(const char *name, takt_error *error)
{
    takt_error_set(error, TAKT_INVALID, "--schedule %.200s is not known; use", name);
    for (unsigned index = 0; index < PATTERN_COUNT; index++) {
        takt_error_append(error, " %s,", patterns[index].name);
    }
    takt_error_append(error, " auto or a CSV file");
    return TAKT_INVALID;
}

takt_status takt_schedule_named(takt_schedule *schedule, takt_arena *arena, const char *name,
                                uint32_t rank_count, uint32_t chunk_count,
                                uint32_t microbatch_count, takt_error *error)
{
    pattern which = find_pattern(name);
    if (which == PATTERN_COUNT) {
        return refuse_name(name, error);
    }
    uint32_t own = patterns[which].chunk_count;
    chunk_count = chunk_count ? chunk_count : own;
    if (!takt_schedule_takes_chunks(name, chunk_count)) {
        return takt_fail(error, TAKT_INVALID,
                         "--schedule %s runs with --chunks %u, not %u; leave --chunks out, or use "
                         "gpipe, interleaved or auto",
                         name, own, chunk_count);
    }
    takt_status status = takt_schedule_check_size(rank_count, chunk_count, microbatch_count, error);
    if (status != TAKT_OK) {
        return status;
    }
    *schedule = (takt_schedule){
        .rank_count = rank_count, .chunk_count = chunk_count, .microbatch_count = microbatch_count};
    if (!takt_schedule_reserve(schedule, arena, patterns[which].placement,
                               (uint64_t)3 * rank_count * chunk_count * microbatch_count)) {
        return takt_scratch_exhausted(arena, error);
    }
    if (which == V_HALF || which == V_MIN) {
        uint64_t mark = arena->used;
        bool written = write_from_block(schedule, arena, which);
        takt_arena_rewind(arena, mark);
        return written ? TAKT_OK : takt_scratch_exhausted(arena, error);
    }
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        schedule->row_start[rank + 1] = schedule->row_start[rank];
        write_row(&(row){.schedule = schedule, .rank = rank}, which);
    }
    return TAKT_OK;
}

takt_status takt_schedule_waves(takt_schedule *schedule, takt_arena *arena, uint32_t rank_count,
                                uint32_t chunk_count, uint32_t microbatch_count, uint32_t wave,
                                takt_error *error)
{
    takt_status status = takt_schedule_named(schedule, arena, patterns[GPIPE].name, rank_count,
                                             chunk_count, microbatch_count, error);
    for (uint32_t rank = 0; status == TAKT_OK && rank < rank_count; rank++) {
        schedule->row_start[rank + 1] = schedule->row_start[rank];
        for (uint32_t first = 0; first < microbatch_count; first += wave) {
            write_wave(&(row){.schedule = schedule, .rank = rank}, first, wave);
        }
    }
    return status;
}
