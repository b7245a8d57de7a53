/* The compiler's events and its verifier, on plans drawn from seeds. */
#include <string.h>
#include <sys/mman.h>

#include "arena/mix.h"
#include "runtime/strategy/plan.h"
#include "test/support/random_run.h"

enum {
    SEEDS = 60,
    TRIES = 100000,
    SMALL_PLAN_JOBS = 1500
};

typedef struct subject {
    test_run *run;
    test_layout layout;
    uint64_t random;
    takt_arena scratch;
    takt_step_plan *plan;
    takt_rank_plan *rank; /* one of the plan's, drawn at random */
} subject;

static void draw_plan(subject *s)
{
    test_run *run = s->run;
    test_run_reset(run);
    test_draw_training(run, &s->random);
    if (test_below(&s->random, 3) == 0) {
        test_draw_axes(run, &s->random);
    }
    run->config.swap_folders[0] = "swap";
    test_draw_layout(run, &s->layout, &s->random);
    REQUIRE_OK(test_run_compile(run), &run->error);
    s->plan = &run->plan->step;
    s->rank = &s->plan->ranks[test_below(&s->random, run->config.pp)];
    takt_arena_rewind(&s->scratch, 0);
}

/* `check` returns false for a plan that it cannot use; most must be of use. */
static void for_each_plan(uint32_t count, bool (*check)(subject *s))
{
    subject s = {.run = test_run_create(), .scratch = test_arena(256 << 20)};
    uint64_t first = test_seed();
    uint64_t seed = first;
    for (uint32_t used = 0; used < count; seed++) {
        REQUIRE(seed < first + (uint64_t)10 * count);
        test_set_seed(seed);
        s.random = takt_mix(seed);
        draw_plan(&s);
        used += check(&s);
    }
    test_set_seed(first);
    test_run_destroy(s.run);
}

static bool is_refused(subject *s, const char *text)
{
    takt_error error = {0};
    takt_status status = takt_plan_verify(s->plan, &s->scratch, &error);
    REQUIRE(test_failed_with(status, TAKT_INTERNAL, &error, text));
    return true;
}

static takt_job *draw_job(subject *s)
{
    return &s->rank->jobs[test_below(&s->random, s->rank->job_count)];
}

static takt_job *draw_job_of(subject *s, takt_job_kind kind)
{
    for (int i = 0; i < TRIES; i++) {
        takt_job *job = draw_job(s);
        if (job->kind == kind) {
            return job;
        }
    }
    return NULL;
}

static takt_buffer *buffer_of(const takt_rank_plan *rank, const takt_job *job, uint32_t operand)
{
    return &rank->buffers[rank->touches[job->first_touch + operand].target];
}

/* Events, checked without the compiler's own tables */

static bool conflict(const takt_rank_plan *rank, const takt_job *a, const takt_job *b)
{
    for (uint32_t i = 0; i < a->touch_count; i++) {
        for (uint32_t j = 0; j < b->touch_count; j++) {
            const takt_touch *x = &rank->touches[a->first_touch + i];
            const takt_touch *y = &rank->touches[b->first_touch + j];
            uint64_t x_start = buffer_of(rank, a, i)->offset + x->offset;
            uint64_t y_start = buffer_of(rank, b, j)->offset + y->offset;
            if ((x->mode | y->mode) & TAKT_WRITES &&
                buffer_of(rank, a, i)->region == buffer_of(rank, b, j)->region &&
                x_start < y_start + y->bytes && y_start < x_start + x->bytes) {
                return true;
            }
        }
    }
    return false;
}

/* Whether, of every two jobs that conflict, the later is sure to start after the earlier has ended.
 * Each job's clock holds how many jobs of each lane have ended by its own end. */
static bool orders_all_conflicts(const takt_rank_plan *rank, takt_arena scratch)
{
    typedef struct clock {
        uint32_t ended[TAKT_LANE_COUNT];
    } clock;
    size_t row = rank->job_count + 1;
    clock *clocks = TAKT_SCRATCH(&scratch, clock, TAKT_LANE_COUNT * row);
    uint32_t *numbers = TAKT_SCRATCH(&scratch, uint32_t, row);
    REQUIRE(clocks && numbers);
    uint32_t counts[TAKT_LANE_COUNT] = {0};
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        numbers[tick] = ++counts[job->lane];
        clock *own = &clocks[job->lane * row + numbers[tick]];
        *own = own[-1];
        for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
            const clock *awaited = &clocks[lane * row + job->after[lane]];
            for (unsigned i = 0; i < TAKT_LANE_COUNT; i++) {
                own->ended[i] = takt_max32(own->ended[i], awaited->ended[i]);
            }
        }
        own->ended[job->lane] = numbers[tick];
        for (uint32_t earlier = 0; earlier < tick; earlier++) {
            if (own->ended[rank->jobs[earlier].lane] < numbers[earlier] &&
                conflict(rank, &rank->jobs[earlier], job)) {
                return false;
            }
        }
    }
    return true;
}

static bool check_events(subject *s)
{
    if (s->rank->job_count > SMALL_PLAN_JOBS) {
        return false;
    }
    REQUIRE(orders_all_conflicts(s->rank, s->scratch));
    bool updates = false;
    for (uint32_t tick = 0; tick < s->rank->job_count; tick++) {
        s->rank->jobs[tick].after[TAKT_LANE_STORE] = 0;
        updates |= s->rank->jobs[tick].kind == TAKT_JOB_UPDATE;
    }
    REQUIRE(!updates || !orders_all_conflicts(s->rank, s->scratch));
    return true;
}

TEST(derived_events_order_every_two_jobs_that_conflict)
{
    for_each_plan(3 * SEEDS, check_events);
}

/* Planted faults */

static bool drop_an_event(subject *s)
{
    for (int i = 0; i < TRIES; i++) {
        uint32_t *event = &draw_job(s)->after[test_below(&s->random, TAKT_LANE_COUNT)];
        if (*event > 0) {
            *event = test_below(&s->random, 2) ? *event - 1 : 0;
            return is_refused(s, "lacks the event");
        }
    }
    return false;
}

TEST(a_dropped_or_early_event_is_caught)
{
    for_each_plan(SEEDS, drop_an_event);
}

static bool await_a_later_job(subject *s)
{
    takt_job *job = draw_job_of(s, TAKT_JOB_OPERATION);
    REQUIRE(job);
    job->after[TAKT_LANE_COPY] = s->rank->lane_job_counts[TAKT_LANE_COPY];
    return is_refused(s, "deadlock");
}

TEST(an_event_that_can_never_come_is_caught)
{
    for_each_plan(SEEDS, await_a_later_job);
}

/* Only what the two mean changes places, so that nothing but the order of the link is wrong. */
static bool swap_two_sends(subject *s)
{
    takt_job *one = draw_job_of(s, TAKT_JOB_SEND);
    takt_job *other = draw_job_of(s, TAKT_JOB_SEND);
    if (one == other || !one || !other) {
        return false;
    }
    /* Two peers need not wait for each other where no gradient comes back, or for a weight. */
    bool is_free = s->run->config.fixed_layers > 0 || s->run->config.lora.rank > 0 ||
                   one->action == 0 || other->action == 0;
    if (is_free && one->subject != other->subject) {
        return false;
    }
    takt_job held = *one;
    one->subject = other->subject;
    one->part = other->part;
    other->subject = held.subject;
    other->part = held.part;
    return is_refused(s, "deadlock");
}

TEST(two_swapped_sends_are_caught)
{
    for_each_plan(SEEDS, swap_two_sends);
}

/* By as little as one byte, from above or from below. */
static bool overlap_two_buffers(subject *s)
{
    takt_rank_plan *rank = s->rank;
    for (int i = 0; i < TRIES; i++) {
        takt_buffer *a = &rank->buffers[test_below(&s->random, rank->buffer_count)];
        takt_buffer *b = &rank->buffers[test_below(&s->random, rank->buffer_count)];
        uint64_t offset =
            b->offset + 1 - a->bytes + test_below(&s->random, 2) * (a->bytes + b->bytes - 2);
        if (a != b && a->region == b->region && a->first <= b->last && b->first <= a->last &&
            offset <= rank->region_bytes[a->region] - a->bytes) {
            a->offset = offset;
            return is_refused(s, "overlaps a live one");
        }
    }
    return false;
}

TEST(overlapping_buffers_are_caught)
{
    for_each_plan(SEEDS, overlap_two_buffers);
}

static takt_job *draw_counted_job(subject *s)
{
    static const takt_job_kind kinds[] = {TAKT_JOB_OPERATION, TAKT_JOB_OPERATION, TAKT_JOB_UPDATE,
                                          TAKT_JOB_SUM_SQUARES, TAKT_JOB_STORE};
    return draw_job_of(s, kinds[test_below(&s->random, TAKT_COUNT_OF(kinds))]);
}

static bool lose_or_double_a_job(subject *s)
{
    takt_rank_plan *rank = s->rank;
    const takt_job *job = draw_counted_job(s);
    if (!job) {
        return false;
    }
    size_t tick = (size_t)(job - rank->jobs);
    size_t copies = test_below(&s->random, 2) ? 2 : 0;
    takt_job *jobs = TAKT_SCRATCH(&s->scratch, takt_job, rank->job_count + 1);
    REQUIRE(jobs);
    memcpy(jobs, rank->jobs, (tick + 1) * sizeof *jobs);
    jobs[tick + 1] = *job;
    memcpy(jobs + tick + copies, job + 1, (rank->job_count - tick - 1) * sizeof *jobs);
    rank->job_count += (uint32_t)copies - 1;
    rank->jobs = jobs;
    return is_refused(s, "is not there once");
}

TEST(a_missing_or_doubled_job_is_caught)
{
    for_each_plan(SEEDS, lose_or_double_a_job);
}

/* The two jobs change only their meaning, so that each is still there once. */
static bool misplace_a_rebuild(subject *s)
{
    takt_job *rebuild = NULL;
    for (int i = 0; i < 100 && !(rebuild && rebuild->flags & TAKT_JOB_REBUILDS); i++) {
        rebuild = draw_job_of(s, TAKT_JOB_OPERATION);
    }
    if (!rebuild || !(rebuild->flags & TAKT_JOB_REBUILDS)) {
        return false;
    }
    int direction = test_below(&s->random, 2) ? 1 : -1;
    takt_job *other = rebuild;
    while (other->kind != TAKT_JOB_OPERATION || other->flags & TAKT_JOB_REBUILDS ||
           other->layer != rebuild->layer || other->microbatch != rebuild->microbatch) {
        other += direction;
    }
    uint32_t operation = other->subject;
    other->subject = rebuild->subject;
    rebuild->subject = operation;
    other->flags ^= TAKT_JOB_REBUILDS;
    rebuild->flags ^= TAKT_JOB_REBUILDS;
    return is_refused(s, "out of its layer's order");
}

TEST(a_rebuild_before_its_forward_pass_or_after_its_use_is_caught)
{
    for_each_plan(SEEDS / 2, misplace_a_rebuild);
}

static bool shorten_a_life(subject *s)
{
    takt_buffer *buffer = buffer_of(s->rank, draw_job(s), 0);
    if (buffer->persistent) {
        return false;
    }
    if (buffer->last == 0 || test_below(&s->random, 2)) {
        buffer->first++;
    } else {
        buffer->last--;
    }
    return is_refused(s, "outside its lifetime");
}

TEST(a_use_outside_a_lifetime_is_caught)
{
    for_each_plan(SEEDS, shorten_a_life);
}

static bool reach_past_the_end(subject *s)
{
    const takt_job *job = draw_job(s);
    takt_touch *touch = &s->rank->touches[job->first_touch];
    touch->offset = buffer_of(s->rank, job, 0)->bytes - touch->bytes + 1;
    return is_refused(s, "outside a buffer's bytes");
}

TEST(a_use_past_the_end_of_a_buffer_is_caught)
{
    for_each_plan(SEEDS, reach_past_the_end);
}

static bool read_before_writing(subject *s)
{
    const takt_job *job = draw_job_of(s, TAKT_JOB_ZERO);
    REQUIRE(job);
    s->rank->touches[job->first_touch].mode |= TAKT_READS;
    return is_refused(s, "nothing has written");
}

TEST(a_read_of_unwritten_memory_is_caught)
{
    for_each_plan(SEEDS, read_before_writing);
}

/* Scratch memory. Every plan above is compiled in exactly takt_scratch_bytes. */

static uint64_t hash_of(const takt_plan *plan)
{
    uint64_t hash = plan->step.makespan;
    for (uint32_t rank = 0; rank < takt_rank_count(plan); rank++) {
        takt_usage usage;
        takt_measure(plan, rank, &usage);
        hash = takt_mix_at(hash, usage.arena_bytes);
    }
    return hash;
}

/* The scratch ends at a page that faults. Less of it may fail, but never give another plan. */
static bool starve(subject *s)
{
    enum {
        PAGE = 4096,
        SIZES = 150
    };
    uint64_t needed = takt_round_up(s->run->plan->scratch.peak, PAGE);
    uint64_t expected = hash_of(s->run->plan);
    if (needed > 1 << 20) {
        return false;
    }
    unsigned char *end = (unsigned char *)test_memory(needed + PAGE) + needed;
    REQUIRE(mprotect(end, PAGE, PROT_NONE) == 0);
    for (uint64_t i = 0; i <= SIZES; i++) {
        uint64_t bytes = needed * i / SIZES / TAKT_CACHE_LINE * TAKT_CACHE_LINE;
        takt_plan *plan = NULL;
        takt_error error = {0};
        memset(end - bytes, (int)i, bytes);
        takt_status status = takt_compile(&plan, &s->run->config, end - bytes, bytes, &error);
        if (status == TAKT_OK || i == SIZES) {
            REQUIRE_OK(status, &error);
            REQUIRE(hash_of(plan) == expected);
        } else {
            REQUIRE(test_failed_with(status, TAKT_NO_SPACE, &error, "hand takt a larger block") &&
                    !plan);
        }
    }
    return true;
}

TEST(too_little_scratch_is_a_clean_error_at_every_size)
{
    for_each_plan(12, starve);
}

/* Small plans fit in the scratch that reading files needs anyway, so these are large. */
TEST(the_bound_on_scratch_holds_for_large_plans)
{
    static const char *const schedules[] = {"gpipe", "1f1b", "interleaved", "zb-v"};
    test_run *run = test_run_create();
    takt_config *config = &run->config;
    uint64_t random = test_seed();
    for (uint32_t i = 0; i < 8; i++) {
        takt_llama_shape shape = {.layers = 16, .heads = 2, .ffn = 64, .tied = i % 3 == 0};
        shape.hidden = 64U << test_below(&random, 6);
        shape.vocab = 1 + test_below(&random, 100000);
        test_run_use_llama(run, shape);
        config->pp = 1 + test_below(&random, 8);
        config->microbatch_count = 16 + test_below(&random, 16);
        config->schedule = schedules[i % 4];
        config->recompute = (takt_recompute)test_below(&random, TAKT_RECOMPUTE_BUBBLE + 1);
        config->swap = i < 4 ? 0 : 1 + test_below(&random, 2 * TAKT_SWAP_WEIGHTS - 1);
        config->swap_folders[0] = config->swap ? "swap" : NULL;
        REQUIRE_OK(test_run_compile(run), &run->error);
        CU_ASSERT(run->plan->scratch.capacity > TAKT_FILE_SCRATCH_BYTES);
    }
    test_run_destroy(run);
}
