/* One rule swaps activations, weights, gradients and moments alike: where a buffer lies unused for
 * long, write it out if it has changed, end its life, and read it into a new buffer ahead of its
 * next use. State that lasts from step to step starts and ends the step on the disk. A weight from
 * a file never changes, and its place on the disk is the one that it has in that file.
 *
 * Distances are in bytes touched by the jobs between. Reads are posted one window early and writes
 * keep their buffer one window longer, so the window also bounds the memory in flight.
 * With a budget, swap_gaps.c picks the few long gaps in which a buffer has to leave. */
#include <string.h>

#include "sched/compiler/swap_gaps.h"

typedef struct move {
    uint32_t buffer, slot;
    uint32_t served; /* the tick of the job that it is labelled like */
} move;

/* What the walk knows about one buffer of the lowered plan. */
typedef struct residence {
    uint32_t buffer; /* its present place in memory, or TAKT_NONE */
    uint32_t slot;   /* its place on the disk, or TAKT_NONE */
    uint32_t last_use;
    uint32_t retire;
    bool dirty;
} residence;

/* The walk runs twice: the first time `buffers` and `moves` are null, and it only counts. */
typedef struct walk {
    const takt_rates *rates;
    const takt_graph *graph;
    const takt_rank_plan *in;
    takt_swap_clock clock;
    uint8_t *stays; /* by touch: its buffer stays in memory since the use before; may be null */
    residence *residences;
    takt_buffer *buffers;
    move *moves;
    takt_keyed *order; /* twice the tick that each move goes before, plus 1 for a read */
    uint32_t buffer_count, move_count, record_count, lookup_count;
    uint32_t product; /* for takt_swap_early */
    uint32_t inputs,
        inputs_ready; /* the buffer of the step's inputs, and the tick after its writes */
} walk;

/* A device's buffer is filled from the host's, and only that one from the file. */
static uint64_t margin_of(const walk *w, const takt_buffer *buffer)
{
    bool is_read_into = buffer->weight > 0 && buffer->swaps &&
                        (buffer->region == TAKT_REGION_HOST || !w->rates->copy);
    return is_read_into ? TAKT_STREAM_MARGIN : 0;
}

static uint32_t add_buffer(walk *w, uint32_t original, bool is_slot)
{
    takt_buffer buffer = w->in->buffers[original];
    buffer.bytes += is_slot ? 0 : margin_of(w, &buffer);
    buffer.region = !is_slot            ? buffer.region
                    : buffer.weight > 0 ? TAKT_REGION_FILE
                                        : TAKT_REGION_DISK;
    buffer.persistent &= is_slot || !buffer.swaps;
    if (buffer.region == TAKT_REGION_DISK) {
        buffer.tag = w->record_count;
        w->record_count += takt_tile_count(buffer.bytes);
    }
    if (w->buffers) {
        w->buffers[w->buffer_count] = buffer;
    }
    return w->buffer_count++;
}

static uint32_t slot_of(walk *w, uint32_t original)
{
    residence *place = &w->residences[original];
    if (place->slot == TAKT_NONE) {
        place->slot = add_buffer(w, original, true);
    }
    return place->slot;
}

static void add_move(walk *w, uint32_t original, bool out, uint32_t position, uint32_t served)
{
    uint32_t slot = slot_of(w, original);
    uint32_t index = w->move_count++;
    w->lookup_count += w->in->buffers[original].looks_up;
    if (w->moves) {
        w->moves[index] = (move){w->residences[original].buffer, slot, served};
        w->order[index] = (takt_keyed){(uint64_t)2 * position + !out, index};
    }
}

static void evict(walk *w, uint32_t original)
{
    residence *place = &w->residences[original];
    if (place->dirty) {
        add_move(w, original, true, place->last_use + 1, place->last_use);
    }
    place->buffer = TAKT_NONE;
    place->dirty = false;
}

/* The buffer that holds a touch's target for the job at `tick`. */
static uint32_t use(walk *w, uint32_t touch, uint32_t tick)
{
    uint32_t original = w->in->touches[touch].target;
    const takt_buffer *buffer = &w->in->buffers[original];
    const takt_job *job = &w->in->jobs[tick];
    residence *place = &w->residences[original];
    if (buffer->swaps && job->kind == TAKT_JOB_STORE) {
        return slot_of(w, original);
    }
    if (buffer->swaps && place->buffer != TAKT_NONE && !(w->stays && w->stays[touch]) &&
        takt_swap_is_long(&w->clock, place->retire, tick)) {
        evict(w, original);
    }
    if (place->buffer == TAKT_NONE) {
        place->buffer = add_buffer(w, original, false);
        bool overwrites = job->kind == TAKT_JOB_OFFLOAD;
        if (buffer->swaps && !overwrites && (buffer->persistent || place->slot != TAKT_NONE)) {
            uint32_t early = takt_swap_early(&w->clock, buffer, tick, w->product);
            add_move(w, original, false, takt_max32(early, buffer->looks_up ? w->inputs_ready : 0),
                     tick);
        }
    }
    w->product = buffer->weight > 0 && buffer->swaps ? tick : w->product;
    if (buffer->purpose == TAKT_PURPOSE_INPUT && w->in->touches[touch].mode & TAKT_WRITES) {
        w->inputs = place->buffer;
        w->inputs_ready = tick + 1;
    }
    place->last_use = tick;
    place->retire = takt_max32(place->retire, job->retire);
    place->dirty |= (w->in->touches[touch].mode & TAKT_WRITES) != 0;
    return place->buffer;
}

static void walk_jobs(walk *w)
{
    const takt_rank_plan *in = w->in;
    w->buffer_count = w->move_count = w->record_count = w->lookup_count = w->product = 0;
    for (uint32_t i = 0; i < in->buffer_count; i++) {
        w->residences[i] = (residence){.buffer = TAKT_NONE, .slot = TAKT_NONE};
    }
    for (uint32_t tick = 0; tick < in->job_count; tick++) {
        for (uint32_t i = 0; i < in->jobs[tick].touch_count; i++) {
            uint32_t touch = in->jobs[tick].first_touch + i;
            uint32_t buffer = use(w, touch, tick);
            if (w->buffers) {
                in->touches[touch].bytes += margin_of(w, &in->buffers[in->touches[touch].target]);
                in->touches[touch].target = buffer;
            }
        }
    }
    for (uint32_t i = 0; i < in->buffer_count; i++) {
        if (in->buffers[i].swaps && in->buffers[i].persistent) {
            evict(w, i);
        }
    }
}

static void append(takt_rank_plan *out, takt_job job, const takt_touch *touches)
{
    job.first_touch = out->touch_count;
    out->jobs[out->job_count++] = job;
    for (uint32_t i = 0; i < job.touch_count; i++) {
        out->touches[out->touch_count++] = touches[i];
    }
}

/* Returns the bytes that it moves. */
static uint64_t append_move(const walk *w, takt_rank_plan *out, takt_keyed place)
{
    const move *m = &w->moves[place.index];
    const takt_job *label = &w->in->jobs[m->served];
    const takt_buffer *slot = &out->buffers[m->slot];
    uint64_t room = out->buffers[m->buffer].bytes;
    bool looks_up = slot->looks_up && room > slot->bytes;
    uint64_t bytes = looks_up ? w->graph->weights[slot->weight - 1].lookup_bytes : slot->bytes;
    bool writes = place.key % 2 == 0;
    takt_job job = {
        .kind = writes             ? TAKT_JOB_SWAP_OUT
                : slot->weight > 0 ? TAKT_JOB_STREAM
                                   : TAKT_JOB_SWAP_IN,
        .lane = TAKT_LANE_DISK,
        .touch_count = looks_up ? 3 : 2,
        .action = label->action,
        .stage = label->stage,
        .layer = label->layer,
        .microbatch = label->microbatch,
        .subject = slot->weight > 0 ? slot->weight - 1 : slot->tag,
        .retire = writes ? takt_swap_late(&w->clock, (uint32_t)(place.key / 2)) : 0,
        .cost = writes ? takt_rate_cost(w->rates->disk_write, bytes)
                       : takt_rate_cost(w->rates->disk_read, bytes) + w->rates->disk_latency,
    };
    const takt_touch touches[] = {{m->buffer, writes ? TAKT_READS : TAKT_WRITES, 0, room},
                                  {m->slot, writes ? TAKT_WRITES : TAKT_READS, 0, slot->bytes},
                                  {w->inputs, TAKT_READS, 0, out->buffers[w->inputs].bytes}};
    append(out, job, touches);
    *(writes             ? &out->swap_written_bytes
      : slot->weight > 0 ? &out->streamed_bytes
                         : &out->swap_read_bytes) += bytes;
    return bytes;
}

/* `new_ticks` has room for one more than the jobs. */
static void merge(const walk *w, takt_rank_plan *out, uint64_t *new_ticks)
{
    const takt_rank_plan *in = w->in;
    uint64_t moved_bytes = 0;
    for (uint32_t tick = 0, next = 0; tick <= in->job_count; tick++) {
        for (; next < w->move_count && w->order[next].key / 2 == tick; next++) {
            moved_bytes += append_move(w, out, w->order[next]);
        }
        new_ticks[tick] = out->job_count;
        if (tick < in->job_count) {
            append(out, in->jobs[tick], &in->touches[in->jobs[tick].first_touch]);
        }
        /* Even a hidden move takes a sweep's worth of the memory's bandwidth from the kernels. */
        if (tick < in->job_count && in->jobs[tick].lane == TAKT_LANE_COMPUTE) {
            out->jobs[out->job_count - 1].cost += takt_rate_cost(w->rates->sweep, moved_bytes);
            moved_bytes = 0;
        }
    }
    for (uint32_t tick = 0; tick < out->job_count; tick++) {
        takt_job *job = &out->jobs[tick];
        /* A write is retired before the job that it names, and any other job with it. */
        uint64_t retire = new_ticks[job->retire] - (job->kind == TAKT_JOB_SWAP_OUT);
        bool reads = job->kind == TAKT_JOB_SWAP_IN || job->kind == TAKT_JOB_STREAM;
        job->retire = reads ? tick : (uint32_t)takt_max(retire, tick);
    }
}

static bool prepare(walk *w, uint32_t lead, takt_arena *arena)
{
    w->residences = TAKT_SCRATCH(arena, residence, w->in->buffer_count);
    return w->residences && takt_swap_clock_build(&w->clock, w->in, lead, arena);
}

/* Moves the new tables down over the old ones, which began at `start`. */
static void close_up(takt_rank_plan *rank, void *start, takt_arena *arena)
{
    unsigned char *from = (unsigned char *)rank->jobs;
    size_t distance = (size_t)(from - (unsigned char *)start);
    rank->jobs = memmove(start, from, (size_t)(arena->base + arena->used - from));
    rank->touches = (void *)((unsigned char *)rank->touches - distance);
    rank->buffers = (void *)((unsigned char *)rank->buffers - distance);
    takt_arena_rewind(arena, arena->used - distance);
}

takt_status takt_pass_swap(const takt_step_plan *plan, takt_rank_plan *rank, takt_arena *arena,
                           takt_error *error)
{
    takt_rank_plan in = *rank;
    uint32_t swapping = 0;
    while (swapping < in.buffer_count && !in.buffers[swapping].swaps) {
        swapping++;
    }
    if (swapping == in.buffer_count) {
        return TAKT_OK;
    }
    walk w = {.rates = &plan->rates, .graph = plan->graph, .in = &in};
    const uint64_t *budgets = plan->strategy.swap_budget;
    uint64_t start = arena->used;
    w.stays = budgets ? TAKT_SCRATCH(arena, uint8_t, in.touch_count) : NULL;
    uint64_t mark = arena->used;
    if (!prepare(&w, plan->strategy.swap_lead, arena) ||
        (budgets && !(w.stays && takt_swap_choose_gaps(&in, &w.clock, budgets[rank - plan->ranks],
                                                       w.stays, arena)))) {
        return takt_scratch_exhausted(arena, error);
    }
    walk_jobs(&w);
    takt_arena_rewind(arena, w.move_count > 0 ? mark : start);
    if (w.move_count == 0) {
        return TAKT_OK;
    }
    *rank = (takt_rank_plan){
        .buffer_count = w.buffer_count,
        .record_count = w.record_count,
    };
    rank->jobs = TAKT_SCRATCH(arena, takt_job, (uint64_t)in.job_count + w.move_count);
    rank->touches = TAKT_SCRATCH(arena, takt_touch,
                                 in.touch_count + (uint64_t)2 * w.move_count + w.lookup_count);
    rank->buffers = w.buffers = TAKT_SCRATCH(arena, takt_buffer, w.buffer_count);
    mark = arena->used;
    w.moves = TAKT_SCRATCH(arena, move, w.move_count);
    w.order = TAKT_SCRATCH(arena, takt_keyed, (uint64_t)2 * w.move_count);
    if (!rank->jobs || !rank->touches || !w.buffers || !w.moves || !w.order ||
        !prepare(&w, plan->strategy.swap_lead, arena)) {
        return takt_scratch_exhausted(arena, error);
    }
    walk_jobs(&w);
    takt_sort(w.order, w.order + w.move_count, w.move_count);
    merge(&w, rank, w.clock.readings);
    takt_arena_rewind(arena, mark);
    close_up(rank, in.jobs, arena);
    return TAKT_OK;
}
