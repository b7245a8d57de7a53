#include "sched/compiler/verify.h"

#include <string.h>

#include "sched/compiler/hazards.h"
#include "sched/compiler/passes.h"
#include "sched/compiler/simulate.h"
#include "takt_features.h"

static takt_status refuse(const takt_rank_plan *rank, uint32_t tick, const char *fault,
                          takt_error *error)
{
    return takt_fail(error, TAKT_INTERNAL, "tick %u (%s) %s", tick,
                     takt_job_describe(&rank->jobs[tick]).text, fault);
}

/* Jobs are tallied over all ranks: operations by microbatch and by whether they are rebuilt, and
 * for each tile its norm, its update and its three planes' stores. */
enum {
    TILE_JOBS = 2 + TAKT_STATE_PLANES
};

static size_t tally_index(const takt_step_plan *plan, const takt_job *job)
{
    size_t tile_jobs = (size_t)TILE_JOBS * plan->graph->tile_count;
    if (job->kind == TAKT_JOB_OPERATION || job->kind == TAKT_JOB_COLLECTIVE) {
        size_t cell =
            (size_t)job->subject * plan->strategy.schedule.microbatch_count + job->microbatch;
        return tile_jobs + 2 * cell + ((job->flags & TAKT_JOB_REBUILDS) != 0);
    }
    if (job->kind != TAKT_JOB_SUM_SQUARES && job->kind != TAKT_JOB_UPDATE &&
        job->kind != TAKT_JOB_STORE) {
        return SIZE_MAX;
    }
    size_t tile = (size_t)plan->graph->weights[job->subject].first_tile + job->part;
    return TILE_JOBS * tile +
           (job->kind == TAKT_JOB_STORE ? 2U + job->pass : job->kind == TAKT_JOB_UPDATE);
}

static takt_status check_operations(const takt_step_plan *plan, uint32_t layer,
                                    const uint8_t *tally, takt_error *error)
{
    const uint32_t *start = plan->graph->layers[layer].pass_start;
    uint32_t microbatches = plan->strategy.schedule.microbatch_count;
    for (uint32_t i = start[0]; i < start[TAKT_PASS_COUNT]; i++) {
        for (uint32_t microbatch = 0; microbatch < microbatches; microbatch++) {
            const uint8_t *counts = &tally[2 * ((size_t)i * microbatches + microbatch)];
            bool rebuilt =
                plan->graph->operations[i].rebuilds && takt_plan_drops(plan, layer, microbatch);
            bool runs = plan->graph->operations[i].needed &&
                        (microbatch == 0 || !plan->graph->operations[i].once);
            if (counts[0] != runs || counts[1] != rebuilt) {
                return takt_fail(error, TAKT_INTERNAL,
                                 "operation %u of layer %u is not there once for microbatch %u",
                                 i - start[0], layer, microbatch);
            }
        }
    }
    return TAKT_OK;
}

static takt_status check_tiles(const takt_step_plan *plan, uint32_t index, const uint8_t *tally,
                               takt_error *error)
{
    const takt_graph_weight *weight = &plan->graph->weights[index];
    uint32_t tiles = weight->owner == index ? takt_weight_tiles(weight) : 0;
    for (size_t tile = weight->first_tile; tile < weight->first_tile + tiles; tile++) {
        for (unsigned job = 0; job < TILE_JOBS; job++) {
            if (tally[TILE_JOBS * tile + job] !=
                (job < 2 ? weight->trainable : job - 2 < takt_plan_planes(plan, index))) {
                return takt_fail(error, TAKT_INTERNAL, "a job of tile %zu is not there once", tile);
            }
        }
    }
    return TAKT_OK;
}

static size_t tally_size(const takt_step_plan *plan)
{
    return (size_t)TILE_JOBS * plan->graph->tile_count +
           (size_t)2 * plan->graph->operation_count * plan->strategy.schedule.microbatch_count;
}

static takt_status check_complete(const takt_step_plan *plan, takt_arena *scratch,
                                  takt_error *error)
{
    const takt_graph *graph = plan->graph;
    size_t tile_jobs = (size_t)TILE_JOBS * graph->tile_count;
    size_t size = tally_size(plan);
    uint8_t *tally = TAKT_SCRATCH(scratch, uint8_t, size);
    if (!tally) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t rank = 0; rank < plan->strategy.schedule.rank_count; rank++) {
        for (uint32_t tick = 0; tick < plan->ranks[rank].job_count; tick++) {
            size_t index = tally_index(plan, &plan->ranks[rank].jobs[tick]);
            if (index < size) {
                tally[index] = tally[index] == 0 ? 1 : 2;
            }
        }
    }
    takt_status status = TAKT_OK;
    for (uint32_t weight = 0; status == TAKT_OK && weight < graph->weight_count; weight++) {
        status = check_tiles(plan, weight, tally, error);
    }
    for (uint32_t layer = 0; status == TAKT_OK && layer < graph->layer_count; layer++) {
        status = check_operations(plan, layer, tally + tile_jobs, error);
    }
    return status;
}

/* In each layer a microbatch goes forward, is rebuilt, and takes the two backward passes, in that
 * order, and each of these in the order of its operations. As all are there once, no rebuild comes
 * before its activations are dropped or after they are needed, and none is left when a step ends.
 */
static takt_status check_order(const takt_step_plan *plan, const takt_rank_plan *rank,
                               takt_arena *scratch, takt_error *error)
{
    const takt_graph *graph = plan->graph;
    uint64_t microbatches = plan->strategy.schedule.microbatch_count;
    uint32_t *reached = TAKT_SCRATCH(scratch, uint32_t, graph->layer_count * microbatches);
    if (!reached) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if ((job->kind != TAKT_JOB_OPERATION && job->kind != TAKT_JOB_COLLECTIVE) ||
            graph->operations[job->subject].once) {
            continue;
        }
        bool is_later = job->flags & TAKT_JOB_REBUILDS ||
                        job->subject >= graph->layers[job->layer].pass_start[TAKT_INPUT];
        uint32_t place = job->subject + (is_later ? graph->operation_count : 0);
        uint32_t *latest = &reached[job->layer * microbatches + job->microbatch];
        if (place < *latest) {
            return refuse(rank, tick, "is out of its layer's order", error);
        }
        *latest = place;
    }
    return TAKT_OK;
}

static takt_status check_touches(const takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    bool *written = TAKT_SCRATCH(scratch, bool, rank->buffer_count);
    if (!written) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        const takt_touch *touches = &rank->touches[job->first_touch];
        for (uint32_t i = 0; i < job->touch_count; i++) {
            const takt_buffer *buffer = &rank->buffers[touches[i].target];
            if (takt_size_add(touches[i].offset, touches[i].bytes) > buffer->bytes ||
                buffer->offset + buffer->bytes > rank->region_bytes[buffer->region]) {
                return refuse(rank, tick, "reaches outside a buffer's bytes", error);
            }
            if (tick < buffer->first || job->retire > buffer->last || job->retire < tick) {
                return refuse(rank, tick, "uses a buffer outside its lifetime", error);
            }
            if (touches[i].mode & TAKT_READS && !buffer->persistent &&
                !written[touches[i].target]) {
                return refuse(rank, tick, "reads a buffer that nothing has written", error);
            }
        }
        for (uint32_t i = 0; i < job->touch_count; i++) {
            written[touches[i].target] |= (touches[i].mode & TAKT_WRITES) != 0;
        }
    }
    return TAKT_OK;
}

/* Null, or what is wrong with a read from a file. */
static const char *judge_stream(const takt_rank_plan *rank, const takt_job *job)
{
    const takt_touch *touches = &rank->touches[job->first_touch];
    const takt_buffer *target = &rank->buffers[touches[0].target];
    const takt_buffer *home = &rank->buffers[touches[1].target];
    if (home->region != TAKT_REGION_FILE || home->weight != job->subject + 1 ||
        target->weight != home->weight || target->looks_up != home->looks_up) {
        return "streams a weight into another's buffer";
    }
    if (touches[0].bytes < home->bytes + TAKT_STREAM_MARGIN) {
        return "streams into a buffer without a margin";
    }
    return job->touch_count == 2 + home->looks_up ? NULL : "looks rows up without the inputs";
}

/* Whether an operation's touch is of the weight that the graph names, if that is from a file. */
static bool reads_own_weight(const takt_graph *graph, const takt_touch *described,
                             const takt_buffer *buffer)
{
    const takt_graph_tensor *tensor = &graph->tensors[described->target];
    const takt_graph_weight *use =
        tensor->role == TAKT_ROLE_WEIGHT ? &graph->weights[tensor->index] : NULL;
    if (!use || !use->in_file) {
        return buffer->weight == 0;
    }
    return buffer->looks_up ? use->lookup_plane > 0 && buffer->weight == tensor->index + 1
                            : buffer->weight == use->owner + 1;
}

/* A weight from a file is written only on its way in, and never where it rests. */
static takt_status check_files(const takt_graph *graph, const takt_rank_plan *rank,
                               takt_error *error)
{
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        bool brings = job->kind == TAKT_JOB_STREAM || job->kind == TAKT_JOB_FETCH;
        const char *fault = job->kind == TAKT_JOB_STREAM ? judge_stream(rank, job) : NULL;
        for (uint32_t i = 0; !fault && i < job->touch_count; i++) {
            const takt_touch *touch = &rank->touches[job->first_touch + i];
            const takt_buffer *buffer = &rank->buffers[touch->target];
            if (buffer->weight > 0 && touch->mode & TAKT_WRITES &&
                (!brings || buffer->persistent)) {
                fault = "would change a weight from the model's file";
            } else if (job->kind == TAKT_JOB_OPERATION &&
                       !reads_own_weight(
                           graph, &graph->touches[graph->operations[job->subject].first_touch + i],
                           buffer)) {
                fault = "reads another weight than its own";
            }
        }
        if (fault) {
            return refuse(rank, tick, fault, error);
        }
    }
    return TAKT_OK;
}

/* The live buffers, as a Fenwick tree of counts over all buffers in address order. */
static uint32_t live_below(const uint32_t *counts, uint32_t place)
{
    uint32_t sum = 0;
    for (; place > 0; place &= place - 1) {
        sum += counts[place];
    }
    return sum;
}

static void live_change(uint32_t *counts, uint32_t size, uint32_t place, uint32_t change)
{
    for (place++; place <= size; place += place & (0 - place)) {
        counts[place] += change;
    }
}

/* The place of the live buffer that has `skipped` live ones below it; `size` if there is none. */
static uint32_t live_select(const uint32_t *counts, uint32_t size, uint32_t skipped)
{
    uint32_t place = 0;
    for (uint32_t stride = 1U << 30; stride > 0; stride /= 2) {
        if (place + stride <= size && counts[place + stride] <= skipped) {
            place += stride;
            skipped -= counts[place];
        }
    }
    return place;
}

static bool reaches(const takt_rank_plan *rank, const takt_keyed *lower, const takt_keyed *upper)
{
    return lower->key + rank->buffers[lower->index].bytes > upper->key;
}

/* Sweeps over births and deaths, and compares each newborn with its live neighbours. */
static takt_status check_apart(const takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    uint32_t size = rank->buffer_count;
    takt_keyed *places = TAKT_SCRATCH(scratch, takt_keyed, size);
    takt_keyed *changes = TAKT_SCRATCH(scratch, takt_keyed, (uint64_t)4 * size);
    uint32_t *counts = TAKT_SCRATCH(scratch, uint32_t, (uint64_t)size + 1);
    if (!places || !changes || !counts) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t i = 0; i < size; i++) {
        places[i] = (takt_keyed){takt_buffer_address(&rank->buffers[i]), i};
    }
    takt_sort(places, changes, size);
    for (uint32_t place = 0; place < size; place++) {
        const takt_buffer *buffer = &rank->buffers[places[place].index];
        changes[place] = (takt_keyed){(uint64_t)2 * buffer->first, place};
        changes[size + place] = (takt_keyed){(uint64_t)2 * buffer->last + 1, place};
    }
    takt_sort(changes, changes + (size_t)2 * size, (size_t)2 * size);
    for (size_t i = 0; i < (size_t)2 * size; i++) {
        uint32_t place = changes[i].index;
        bool born = changes[i].key % 2 == 0;
        if (born) {
            uint32_t below = live_below(counts, place);
            uint32_t above = live_select(counts, size, below);
            if ((above < size && reaches(rank, &places[place], &places[above])) ||
                (below > 0 &&
                 reaches(rank, &places[live_select(counts, size, below - 1)], &places[place]))) {
                return refuse(rank, (uint32_t)(changes[i].key / 2),
                              "starts a buffer that overlaps a live one", error);
            }
        }
        live_change(counts, size, place, born ? 1 : UINT32_MAX);
    }
    return TAKT_OK;
}

static takt_status check_events(const takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    takt_hazards hazards;
    if (!takt_hazards_begin(&hazards, rank, scratch)) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint32_t known[TAKT_LANE_COUNT][TAKT_LANE_COUNT] = {{0}};
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        uint32_t needed[TAKT_LANE_COUNT];
        takt_hazards_next(&hazards, job, needed);
        for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
            known[job->lane][lane] = takt_max32(known[job->lane][lane], job->after[lane]);
            if (needed[lane] > known[job->lane][lane]) {
                return refuse(rank, tick, "lacks the event that orders it after another lane",
                              error);
            }
            if (job->lane == TAKT_LANE_STORE && job->after[lane] > 0) {
                return refuse(rank, tick, "would save state that the step has changed", error);
            }
        }
    }
    if (memcmp(hazards.lane_counts, rank->lane_job_counts, sizeof hazards.lane_counts) != 0) {
        return takt_fail(error, TAKT_INTERNAL, "its lanes' jobs are miscounted");
    }
    return TAKT_OK;
}

/* An evaluation writes only above the state, and finds the step's state where the step left it. */
static takt_status check_harmless(const takt_step_plan *plan, uint32_t index, takt_error *error)
{
    const takt_rank_plan *rank = &plan->ranks[index];
    const takt_rank_plan *step = plan->strategy.beside ? &plan->strategy.beside[index] : rank;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        for (uint32_t i = 0; i < job->touch_count; i++) {
            const takt_touch *touch = &rank->touches[job->first_touch + i];
            const takt_buffer *buffer = &rank->buffers[touch->target];
            const takt_buffer *home = step == rank ? buffer : buffer->home;
            if (touch->mode & TAKT_WRITES && buffer->offset < step->state_bytes[buffer->region]) {
                return refuse(rank, tick, "would change the state in an evaluation", error);
            }
            if (buffer->persistent && buffer->region != TAKT_REGION_FILE &&
                (!home || takt_buffer_address(home) != takt_buffer_address(buffer) ||
                 home->bytes != buffer->bytes || home->tag != buffer->tag)) {
                return refuse(rank, tick, "reads state that the step does not keep there", error);
            }
        }
    }
    return TAKT_OK;
}

static takt_status check_rank(const takt_step_plan *plan, const takt_rank_plan *rank,
                              takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    takt_status status = check_order(plan, rank, scratch, error);
    takt_arena_rewind(scratch, mark);
    if (status == TAKT_OK) {
        status = check_touches(rank, scratch, error);
    }
    if (status == TAKT_OK) {
        status = check_apart(rank, scratch, error);
    }
    if (TAKT_WITH_MODEL_FOLDERS && status == TAKT_OK) {
        status = check_files(plan->graph, rank, error);
    }
    takt_arena_rewind(scratch, mark);
    if (status == TAKT_OK) {
        status = check_events(rank, scratch, error);
    }
    takt_arena_rewind(scratch, mark);
    return status;
}

takt_status takt_plan_reserve_verifier(const takt_step_plan *plan, takt_arena *scratch,
                                       takt_error *error)
{
    uint64_t cells = (uint64_t)plan->graph->layer_count * plan->strategy.schedule.microbatch_count;
    uint64_t bytes = takt_max(tally_size(plan), cells * sizeof(uint32_t));
    for (uint32_t rank = 0; rank < plan->strategy.schedule.rank_count; rank++) {
        uint64_t each = sizeof(bool) + 5 * sizeof(takt_keyed) + sizeof(uint32_t);
        bytes = takt_max(bytes, each * plan->ranks[rank].buffer_count);
    }
    uint64_t mark = scratch->used;
    (void)takt_arena_take(scratch, TAKT_PURPOSE_PLAN, bytes + 4 * TAKT_BLOCK_OVERHEAD, 1);
    takt_arena_rewind(scratch, mark);
    return takt_arena_check(scratch, error);
}

takt_status takt_plan_verify(takt_step_plan *plan, takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    takt_status status = check_complete(plan, scratch, error);
    takt_arena_rewind(scratch, mark);
    for (uint32_t rank = 0; status == TAKT_OK && rank < plan->strategy.schedule.rank_count;
         rank++) {
        status = check_rank(plan, &plan->ranks[rank], scratch, error);
        if (status == TAKT_OK && plan->graph->evaluates) {
            status = check_harmless(plan, rank, error);
        }
        if (status == TAKT_INTERNAL) {
            takt_error_prefix(error, "rank %u: ", rank);
        }
    }
    if (status == TAKT_OK) {
        status = takt_plan_simulate(plan, scratch, error);
    }
    if (status == TAKT_INTERNAL) {
        takt_error_prefix(error, "the verifier refused the plan: ");
    }
    return status;
}
