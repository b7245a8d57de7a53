/* Belady's rule, with the whole step known: walk the ticks, and whenever more than the budget is
 * live, send away the idle buffer that is needed last. It leaves for its whole gap. */
#include "sched/compiler/swap_gaps.h"

typedef struct gap {
    uint32_t from, to; /* the ticks in which leaving frees the bytes; `to` is not one of them */
    uint32_t touch;    /* that ends it */
} gap;

typedef struct survey {
    const takt_rank_plan *rank;
    const takt_swap_clock *clock;
    uint64_t *changes; /* [jobs + 1]: in live bytes, at each tick */
    uint32_t *retired; /* by buffer: the tick after its latest use, or 0 before its first */
    gap *gaps;
    takt_keyed *by_start;
    takt_keyed *heap; /* the gaps that have begun, with the greatest key on top */
    uint32_t gap_count, heap_count;
    uint32_t product; /* for takt_swap_early */
} survey;

bool takt_swap_clock_build(takt_swap_clock *clock, const takt_rank_plan *rank, uint32_t lead,
                           takt_arena *arena)
{
    clock->job_count = rank->job_count;
    clock->readings = TAKT_SCRATCH(arena, uint64_t, (uint64_t)rank->job_count + 1);
    if (!clock->readings) {
        return false;
    }
    uint64_t largest = 0;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        uint64_t bytes = 0;
        for (uint32_t i = 0; job->kind != TAKT_JOB_STORE && i < job->touch_count; i++) {
            bytes += rank->touches[job->first_touch + i].bytes;
        }
        largest = takt_max(largest, bytes);
        clock->readings[tick + 1] = clock->readings[tick] + bytes;
    }
    clock->window = largest * lead / 4;
    return true;
}

/* The first tick at which the clock has reached `reading`; the job count if none has. */
static uint32_t tick_at(const takt_swap_clock *clock, uint64_t reading)
{
    uint32_t low = 0;
    uint32_t high = clock->job_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (clock->readings[middle] < reading) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Only a product lasts long enough to hide a weight's read, so that starts with the one before. */
uint32_t takt_swap_early(const takt_swap_clock *clock, const takt_buffer *buffer, uint32_t tick,
                         uint32_t product)
{
    uint64_t reading = takt_excess(clock->readings[tick], clock->window);
    if (buffer->weight > 0) {
        uint64_t farthest = takt_excess(reading, 2 * clock->window);
        reading = takt_min(reading, takt_max(clock->readings[product], farthest));
    }
    return takt_max32(tick_at(clock, reading), tick_at(clock, 1) - 1);
}

uint32_t takt_swap_late(const takt_swap_clock *clock, uint32_t tick)
{
    return tick_at(clock, clock->readings[tick] + clock->window);
}

static void note_use(survey *self, uint32_t touch, uint32_t tick)
{
    uint32_t index = self->rank->touches[touch].target;
    const takt_buffer *buffer = &self->rank->buffers[index];
    uint32_t retired = self->retired[index];
    uint32_t product = self->product;
    self->product = buffer->weight > 0 && buffer->swaps ? tick : product;
    if (retired == 0 && (buffer->swaps || !buffer->persistent)) {
        uint32_t first =
            buffer->persistent ? takt_swap_early(self->clock, buffer, tick, product) : tick;
        self->changes[first] += buffer->bytes;
    }
    if (retired > 0 && buffer->swaps && takt_swap_is_long(self->clock, retired - 1, tick)) {
        /* State is not written before its update, so until then it leaves without a write. */
        uint32_t from = buffer->persistent ? retired : takt_swap_late(self->clock, retired);
        self->gaps[self->gap_count] =
            (gap){from, takt_swap_early(self->clock, buffer, tick, product), touch};
        self->by_start[self->gap_count] = (takt_keyed){from, self->gap_count};
        self->gap_count++;
    }
    self->retired[index] = takt_max32(retired, self->rank->jobs[tick].retire + 1);
}

static void find_gaps(survey *self)
{
    const takt_rank_plan *rank = self->rank;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        for (uint32_t i = 0; job->kind != TAKT_JOB_STORE && i < job->touch_count; i++) {
            note_use(self, job->first_touch + i, tick);
        }
    }
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        const takt_buffer *buffer = &rank->buffers[i];
        uint32_t end = self->retired[i];
        if (buffer->persistent && !buffer->swaps) {
            self->changes[0] += buffer->bytes;
        } else if (end > 0) {
            bool is_written = buffer->persistent && buffer->weight == 0;
            self->changes[is_written ? takt_swap_late(self->clock, end) : end] -= buffer->bytes;
        }
    }
    takt_sort(self->by_start, self->heap, self->gap_count);
}

static void offer(survey *self, takt_keyed entry)
{
    uint32_t hole = self->heap_count++;
    while (hole > 0 && self->heap[(hole - 1) / 2].key < entry.key) {
        self->heap[hole] = self->heap[(hole - 1) / 2];
        hole = (hole - 1) / 2;
    }
    self->heap[hole] = entry;
}

/* The hole sinks to the bottom, and the last entry rises from there. */
static const gap *take_best(survey *self)
{
    const gap *best = &self->gaps[self->heap[0].index];
    uint32_t count = self->heap_count - 1;
    takt_keyed last = self->heap[count];
    uint32_t hole = 0;
    for (uint32_t left = 1; left < count; left = 2 * hole + 1) {
        uint32_t greater =
            left + 1 < count && self->heap[left + 1].key > self->heap[left].key ? left + 1 : left;
        self->heap[hole] = self->heap[greater];
        hole = greater;
    }
    self->heap_count = hole;
    offer(self, last);
    self->heap_count = count;
    return best;
}

static const takt_buffer *buffer_of(const survey *self, const gap *idle)
{
    return &self->rank->buffers[self->rank->touches[idle->touch].target];
}

/* A buffer that leaves without a write costs half as much, so its gap counts double. */
static uint64_t merit_of(const survey *self, const gap *idle)
{
    const uint64_t *readings = self->clock->readings;
    uint64_t length = takt_excess(readings[idle->to], readings[idle->from]);
    return readings[idle->to] + (buffer_of(self, idle)->persistent ? length : 0);
}

bool takt_swap_choose_gaps(const takt_rank_plan *rank, const takt_swap_clock *clock,
                           uint64_t budget, uint8_t *stays, takt_arena *scratch)
{
    uint64_t mark = scratch->used;
    survey self = {.rank = rank, .clock = clock};
    self.changes = TAKT_SCRATCH(scratch, uint64_t, (uint64_t)rank->job_count + 1);
    self.retired = TAKT_SCRATCH(scratch, uint32_t, rank->buffer_count);
    self.gaps = TAKT_SCRATCH(scratch, gap, rank->touch_count);
    self.by_start = TAKT_SCRATCH(scratch, takt_keyed, rank->touch_count);
    self.heap = TAKT_SCRATCH(scratch, takt_keyed, rank->touch_count);
    if (!self.changes || !self.retired || !self.gaps || !self.by_start || !self.heap) {
        return false;
    }
    find_gaps(&self);
    for (uint32_t i = 0; i < self.gap_count; i++) {
        stays[self.gaps[i].touch] = 1;
    }
    uint64_t live = 0;
    for (uint32_t tick = 0, next = 0; tick < rank->job_count; tick++) {
        live += self.changes[tick];
        for (; next < self.gap_count && self.by_start[next].key <= tick; next++) {
            uint32_t index = self.by_start[next].index;
            offer(&self, (takt_keyed){merit_of(&self, &self.gaps[index]), index});
        }
        while (live > budget && self.heap_count > 0) {
            const gap *idle = take_best(&self);
            if (idle->to > tick) {
                stays[idle->touch] = 0;
                live -= buffer_of(&self, idle)->bytes;
                self.changes[idle->to] += buffer_of(&self, idle)->bytes;
            }
        }
    }
    takt_arena_rewind(scratch, mark);
    return true;
}
