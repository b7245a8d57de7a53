/* What takt_compile chooses, judged by the plans alone. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/strategy/strategy.h"
#include "sched/planner/patterns.h"
#include "takt_llama.h"
#include "takt_report.h"
#include "test/support/test.h"

#define MEBIBYTE ((uint64_t)1 << 20)

typedef struct job {
    takt_config config;
    takt_llama llama;
    takt_error error;
    char notice[TAKT_MESSAGE_BYTES];

    /* Of the latest plan. */
    takt_plan_summary summary;
    uint64_t arena_bytes, written_bytes, read_bytes, state_bytes;
    uint64_t written_state_bytes, rebuild_actions;
    takt_memory memory;
    uint32_t stage_start[64];
    uint32_t rank_layers[8];
} job;

static void remember_notice(void *context, takt_log_level level, const char *line)
{
    CU_ASSERT_EQUAL(level, TAKT_LOG_NOTICE);
    (void)snprintf(((job *)context)->notice, TAKT_MESSAGE_BYTES, "%s", line);
}

static job *job_for(takt_llama_shape shape, uint32_t pp, uint32_t microbatches)
{
    job *made = test_memory(sizeof *made);
    made->config = takt_config_default();
    made->config.pp = pp;
    made->config.microbatch_count = microbatches;
    made->config.log = (takt_log){remember_notice, made};
    REQUIRE_OK(takt_llama_model(&made->config.model, &made->llama, &shape, &made->error),
               &made->error);
    return made;
}

/* Its activations outweigh its state. */
static job *small_job(uint32_t layers, uint32_t pp, uint32_t microbatches)
{
    takt_llama_shape shape = {.layers = layers, .hidden = 128, .heads = 4, .ffn = 256, .vocab = 64};
    job *made = job_for(shape, pp, microbatches);
    made->config.microbatch_size = 8;
    return made;
}

static uint64_t written_state_bytes(const takt_rank_plan *rank)
{
    uint64_t bytes = 0;
    for (const takt_job *own = rank->jobs; own < rank->jobs + rank->job_count; own++) {
        if (own->kind == TAKT_JOB_SWAP_OUT) {
            const takt_buffer *buffer = &rank->buffers[rank->touches[own->first_touch].target];
            bytes += buffer->purpose <= TAKT_PURPOSE_OPTIMIZER ? buffer->bytes : 0;
        }
    }
    return bytes;
}

static void summarize(job *self, const takt_plan *plan)
{
    const takt_strategy *strategy = &plan->step.strategy;
    const takt_schedule *schedule = &strategy->schedule;
    takt_plan_summarize(plan, &self->summary);
    takt_measure_machine(plan, &self->memory);
    self->summary.schedule = plan->schedule_name;
    self->state_bytes = 4 * sizeof(float) * self->summary.parameters;
    self->arena_bytes = self->written_bytes = self->read_bytes = self->rebuild_actions = 0;
    self->written_state_bytes = 0;
    for (uint32_t rank = 0; rank < schedule->rank_count; rank++) {
        takt_usage usage;
        takt_measure(plan, rank, &usage);
        self->arena_bytes = takt_max(self->arena_bytes, usage.arena_bytes);
        self->written_bytes += plan->step.ranks[rank].swap_written_bytes;
        self->written_state_bytes += written_state_bytes(&plan->step.ranks[rank]);
        self->read_bytes += plan->step.ranks[rank].swap_read_bytes;
    }
    for (uint32_t at = 0; at < takt_schedule_action_count(schedule); at++) {
        self->rebuild_actions += schedule->actions[at].kind == TAKT_ACTION_REBUILD;
    }
    memset(self->rank_layers, 0, sizeof self->rank_layers);
    for (uint32_t stage = 0; stage < takt_schedule_stage_count(schedule); stage++) {
        const uint32_t *start = &strategy->stage_start[stage];
        CU_ASSERT(start[1] > start[0]);
        self->stage_start[stage + 1] = start[1];
        self->rank_layers[schedule->stage_rank[stage]] += start[1] - start[0];
    }
}

/* In exactly the scratch memory that takt asks for. */
static takt_status compile(job *self)
{
    size_t bytes = 0;
    REQUIRE_OK(takt_scratch_bytes(&self->config, &bytes, &self->error), &self->error);
    void *scratch = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(scratch != MAP_FAILED);
    takt_plan *plan = NULL;
    takt_status status = takt_compile(&plan, &self->config, scratch, bytes, &self->error);
    if (status == TAKT_OK) {
        summarize(self, plan);
        /* Small plans get the scratch that loading needs, which would hide a wrong bound. */
        const takt_graph *graph = &plan->description.graph;
        CU_ASSERT(plan->scratch.peak <= sizeof *plan + takt_describe_scratch_bytes(graph) +
                                            takt_strategy_scratch_bytes(&plan->config, graph));
    }
    CU_ASSERT_EQUAL(munmap(scratch, bytes), 0);
    return status;
}

static void must_compile(job *self)
{
    REQUIRE_OK(compile(self), &self->error);
    CU_ASSERT(!self->config.memory_limit_bytes ||
              self->arena_bytes <= self->config.memory_limit_bytes);
    CU_ASSERT(!self->config.total_memory_bytes ||
              self->memory.total_bytes <= self->config.total_memory_bytes);
}

static uint64_t stated_least(const job *self)
{
    static const char words[] = "the least that would do is ";
    const char *figure = strstr(self->error.message, words);
    REQUIRE(figure);
    return strtoull(figure + strlen(words), NULL, 10);
}

static uint64_t least_of(job *self, uint64_t *limit)
{
    *limit = 1;
    EXPECT_ERROR(compile(self), TAKT_NO_SPACE, &self->error, "is too little");
    return stated_least(self);
}

static uint64_t least_limit(job *self)
{
    return least_of(self, &self->config.memory_limit_bytes);
}

static void use_csv(job *self, const char *text)
{
    self->config.schedule = "mine.csv";
    self->config.schedule_csv = text;
    self->config.schedule_csv_bytes = strlen(text);
}

TEST(one_rank_without_a_limit_runs_plain_1f1b_and_swaps_nothing)
{
    job *self = small_job(4, 1, 4);
    self->config.swap_folders[0] = "swap";
    must_compile(self);
    job chosen = *self;
    CU_ASSERT_STRING_EQUAL(chosen.summary.schedule, "auto");
    CU_ASSERT_EQUAL(chosen.summary.recompute, TAKT_RECOMPUTE_NONE);
    CU_ASSERT_EQUAL(chosen.written_bytes, 0);
    self->config.schedule = "1f1b";
    must_compile(self);
    CU_ASSERT_STRING_EQUAL(self->summary.schedule, "1f1b");
    CU_ASSERT_EQUAL(self->summary.step_ns, chosen.summary.step_ns);
    CU_ASSERT_EQUAL(self->arena_bytes, chosen.arena_bytes);
}

TEST(auto_closes_most_of_the_bubble_of_1f1b)
{
    job *self = small_job(8, 4, 8);
    must_compile(self);
    uint64_t planned_ns = self->summary.step_ns;
    self->config.schedule = "1f1b";
    must_compile(self);
    CU_ASSERT(planned_ns < self->summary.step_ns / 100 * 85);
}

TEST(a_file_that_does_not_match_the_flags_is_refused_with_both_numbers)
{
    job *self = small_job(4, 2, 2);
    use_csv(self, "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n");
    must_compile(self);
    CU_ASSERT_STRING_EQUAL(self->summary.schedule, "mine.csv");
    CU_ASSERT_STRING_EQUAL(self->notice, "");
    self->config.chunks = 2;
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "--chunks is 2; use --chunks 1");
    self->config.microbatch_count = 3;
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error,
                 "mine.csv: the schedule has 2 microbatches, and --microbatches is 3");
    self->config.pp = 3;
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "--pp is 3; use --pp 2");
    use_csv(self, "0F0,0X1\n");
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "mine.csv: ");
}

TEST(weight_passes_out_of_order_earn_a_notice)
{
    job *self = small_job(2, 1, 2);
    use_csv(self, "0F0,0F1,0I0,0I1,0W1,0W0\n");
    must_compile(self);
    CU_ASSERT_PTR_NOT_NULL(strstr(self->notice, "mine.csv sums weight gradients out of"));
}

TEST(a_callers_own_rebuilds_stay_where_they_are)
{
    static const takt_action actions[] = {
        {0, 0, 'F', 0}, {0, 0, 'F', 1}, {0, 0, 'R', 0}, {0, 0, 'B', 0}, {0, 0, 'B', 1},
    };
    job *self = small_job(2, 1, 2);
    self->config.actions = actions;
    self->config.action_count = TAKT_COUNT_OF(actions);
    self->config.recompute = TAKT_RECOMPUTE_ADVANCE;
    must_compile(self);
    CU_ASSERT_STRING_EQUAL(self->summary.schedule, "custom");
    CU_ASSERT_EQUAL(self->rebuild_actions, 1);
}

TEST(more_stages_than_layers_are_refused_and_auto_stays_within_them)
{
    job *self = small_job(3, 4, 4);
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "model's 3 layers; lower --pp");
    self->config.pp = 2;
    must_compile(self);
    CU_ASSERT_EQUAL(self->summary.chunks, 1);
    self->config.schedule = "zb-v";
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "--pp 2 with 2 chunks");
    self->config.schedule = NULL;
    self->config.chunks = UINT32_MAX;
    EXPECT_ERROR(compile(self), TAKT_INVALID, &self->error, "--chunks");
}

TEST(a_heavy_head_gets_fewer_blocks_and_the_embedding_is_never_alone)
{
    /* The head costs as much as four blocks. */
    takt_llama_shape shape = {.layers = 8, .hidden = 128, .heads = 4, .ffn = 256, .vocab = 5800};
    job *self = job_for(shape, 2, 4);
    self->config.schedule = "1f1b";
    must_compile(self);
    CU_ASSERT_EQUAL(self->rank_layers[0], 1 + 6);
    self->config.schedule = "interleaved";
    must_compile(self);
    CU_ASSERT_EQUAL(self->rank_layers[0], 1 + 6);
    self->config.chunks = 4;
    must_compile(self);
    CU_ASSERT(self->stage_start[1] >= 2);
}

TEST(a_limit_moves_layers_to_the_rank_that_holds_fewer_microbatches)
{
    job *self = small_job(8, 2, 4);
    self->config.schedule = "1f1b";
    self->config.recompute = TAKT_RECOMPUTE_NONE;
    must_compile(self);
    CU_ASSERT_EQUAL(self->rank_layers[0], 5);
    self->config.memory_limit_bytes = self->arena_bytes - 1;
    must_compile(self);
    CU_ASSERT_EQUAL(self->rank_layers[0], 4);
}

TEST(rebuilding_early_is_shorter_than_rebuilding_late)
{
    job *self = small_job(8, 4, 8);
    self->config.schedule = "interleaved";
    self->config.recompute = TAKT_RECOMPUTE_FULL;
    must_compile(self);
    job full = *self;
    CU_ASSERT_EQUAL(full.summary.dropped_count,
                    (uint64_t)9 * 8); /* the embedding has nothing to rebuild */
    CU_ASSERT_EQUAL(full.rebuild_actions, 0);
    self->config.recompute = TAKT_RECOMPUTE_ADVANCE;
    must_compile(self);
    CU_ASSERT_EQUAL(self->summary.dropped_count, full.summary.dropped_count);
    CU_ASSERT(self->summary.step_ns < full.summary.step_ns);
    self->config.recompute = TAKT_RECOMPUTE_BUBBLE;
    must_compile(self);
    CU_ASSERT(self->summary.dropped_count < full.summary.dropped_count);
    CU_ASSERT(self->summary.step_ns < full.summary.step_ns);
}

TEST(a_mask_says_what_is_dropped)
{
    static const uint8_t mask[6][2] = {[1] = {1, 0}, [2] = {7, 1}};
    job *self = small_job(4, 2, 2);
    self->config.recompute_mask = mask[0];
    must_compile(self);
    CU_ASSERT(self->summary.dropped_count > 0 && self->summary.dropped_count <= 3);
    self->config.recompute = TAKT_RECOMPUTE_FULL;
    must_compile(self);
    CU_ASSERT_EQUAL(self->summary.dropped_count, 3);
}

TEST(auto_drops_more_as_the_limit_falls_and_uses_what_it_is_given)
{
    job *self = small_job(12, 1, 2);
    uint64_t least = least_limit(self);
    self->config.memory_limit_bytes = 0;
    must_compile(self);
    uint64_t most = self->arena_bytes;
    uint64_t layer_bytes = (most - least) / 11;
    for (uint64_t quarter = 0, dropped = 0; quarter < 4; quarter++) {
        self->config.memory_limit_bytes = most - quarter * (most - least) / 4;
        must_compile(self);
        CU_ASSERT(quarter ? self->summary.dropped_count > dropped : !self->summary.dropped_count);
        CU_ASSERT(self->arena_bytes + 2 * layer_bytes > self->config.memory_limit_bytes);
        dropped = self->summary.dropped_count;
    }
}

TEST(a_refusal_names_the_flags_that_would_allow_less)
{
    job *self = small_job(4, 1, 2);
    self->config.schedule = "gpipe";
    self->config.recompute = TAKT_RECOMPUTE_NONE;
    uint64_t fixed = least_limit(self);
    const char *const parts[] = {"; use --memory ", "add --swap-dir", "leave out --recompute",
                                 "leave out --schedule", "activations"};
    for (size_t i = 0; i < TAKT_COUNT_OF(parts); i++) {
        CU_ASSERT_PTR_NOT_NULL(strstr(self->error.message, parts[i]));
    }
    self->config.schedule = NULL;
    uint64_t ordered = least_limit(self);
    self->config.recompute = TAKT_RECOMPUTE_AUTO;
    uint64_t dropping = least_limit(self);
    self->config.swap_folders[0] = "swap";
    CU_ASSERT(least_limit(self) < dropping && dropping < ordered && ordered < fixed);
}

TEST(a_kind_that_is_named_swaps_whole_and_no_other_does)
{
    job *self = small_job(4, 1, 2);
    self->config.swap_folders[0] = "swap";
    self->config.swap = TAKT_SWAP_OPTIMIZER;
    must_compile(self);
    CU_ASSERT_EQUAL(self->written_bytes, self->state_bytes / 2);
    self->config.memory_limit_bytes = self->arena_bytes / 4 * 3;
    must_compile(self);
    CU_ASSERT_EQUAL(self->written_bytes, self->state_bytes / 2);
    CU_ASSERT(self->summary.dropped_count > 0);
}

static job *large_job(uint32_t pp)
{
    takt_llama_shape shape = {
        .layers = 12, .hidden = 768, .heads = 12, .kv_heads = 4, .ffn = 2048, .vocab = 256};
    job *self = job_for(shape, pp, 4);
    self->config.microbatch_size = 4;
    self->config.sequence_length = 256;
    self->config.swap_folders[0] = "swap";
    return self;
}

TEST(five_times_more_state_than_memory_is_planned_to_run_near_the_speed_of_recompute)
{
    for (uint32_t pp = 1; pp <= 2; pp++) {
        job *self = large_job(pp);
        self->config.recompute = TAKT_RECOMPUTE_FULL;
        must_compile(self);
        uint64_t in_memory_ns = self->summary.step_ns;
        self->config.memory_limit_bytes = 256 * MEBIBYTE;
        must_compile(self);
        /* Weights, moments and gradients are written once, whatever the number of microbatches. */
        CU_ASSERT(self->written_state_bytes > 0 && self->written_state_bytes <= self->state_bytes);
        self->config.recompute = TAKT_RECOMPUTE_AUTO;
        must_compile(self);
        CU_ASSERT(self->summary.step_ns < in_memory_ns / 100 * 120);
        CU_ASSERT(self->arena_bytes > 230 * MEBIBYTE);
    }
}

TEST(on_a_slow_disk_activations_are_recomputed_and_not_written)
{
    job *self = large_job(1);
    self->config.memory_limit_bytes = 256 * MEBIBYTE;
    self->config.costs_json = "{\"format\": \"takt-costs\", \"version\": 1, \"kernels\": [], "
                              "\"rates\": {\"disk_write_ns_per_mib\": 20000000}}";
    must_compile(self);
    CU_ASSERT(self->summary.dropped_count > 0);
    CU_ASSERT(self->written_bytes <= self->state_bytes);
}

TEST(a_tied_model_with_a_large_vocabulary_fits_a_quarter_of_its_state)
{
    job *self = job_for((takt_llama_shape){.layers = 30,
                                           .hidden = 576,
                                           .heads = 9,
                                           .kv_heads = 3,
                                           .ffn = 1536,
                                           .vocab = 49152,
                                           .tied = true},
                        1, 2);
    self->config.sequence_length = 512;
    self->config.swap_folders[0] = "swap";
    self->config.memory_limit_bytes = 512 * MEBIBYTE;
    must_compile(self);
    CU_ASSERT(self->state_bytes > 4 * self->config.memory_limit_bytes);
}

static job *draw_job(uint64_t *random)
{
    uint32_t pp = 1 + test_below(random, 3);
    takt_llama_shape shape = {.layers = 2 * pp + test_below(random, 2),
                              .hidden = 64 << test_below(random, 2),
                              .heads = 2,
                              .ffn = 64 + 64 * test_below(random, 8),
                              .vocab = 50 + test_below(random, 2000),
                              .tied = test_below(random, 2)};
    job *self = job_for(shape, pp, 1 + test_below(random, 3));
    self->config.microbatch_size = 1 + test_below(random, 8);
    self->config.swap_folders[0] = test_below(random, 3) ? NULL : "swap";
    return self;
}

/* The same job, with some of what it leaves open named. */
static job draw_named(const job *open, uint64_t *random)
{
    job named = *open;
    takt_config *config = &named.config;
    uint32_t which = 1 + test_below(random, config->swap_folders[0] ? 7 : 3);
    config->schedule = which & 1 ? takt_schedule_name(test_below(random, 9)) : NULL;
    config->recompute = which & 2 ? (takt_recompute)(1 + test_below(random, 4)) : 0;
    config->swap = which & 4 ? test_below(random, 16) : TAKT_SWAP_AUTO;
    return named;
}

static void check_least(job *self, uint64_t *limit, uint64_t least, uint64_t *random)
{
    *limit = least - 1 - (test_below(random, 2) ? test_below(random, (uint32_t)(least / 16)) : 0);
    EXPECT_ERROR(compile(self), TAKT_NO_SPACE, &self->error, "is too little");
    CU_ASSERT_EQUAL(stated_least(self), least);
    *limit = least;
    must_compile(self);
}

TEST(the_least_limit_is_the_least_and_no_named_choice_needs_less)
{
    uint64_t random = test_seed();
    for (unsigned round = 0; round < 8; round++) {
        job *self = draw_job(&random);
        uint64_t least = least_limit(self);
        check_least(self, &self->config.memory_limit_bytes, least, &random);
        for (unsigned choice = 0; choice < 4; choice++) {
            job named = draw_named(self, &random);
            uint64_t named_least = least_limit(&named);
            CU_ASSERT(least <= named_least);
            if (choice == 0) {
                check_least(&named, &named.config.memory_limit_bytes, named_least, &random);
            }
        }
    }
}

TEST(auto_never_loses_to_a_named_choice)
{
    uint64_t random = test_seed();
    unsigned compared = 0;
    for (unsigned round = 0; round < 10; round++) {
        job *self = draw_job(&random);
        must_compile(self);
        uint64_t most = self->arena_bytes;
        uint64_t least = least_limit(self);
        self->config.memory_limit_bytes =
            least + takt_excess(most, least) / 64 * test_below(&random, 70);
        must_compile(self);
        for (unsigned choice = 0; choice < 5; choice++) {
            job named = draw_named(self, &random);
            if (compile(&named) == TAKT_OK) {
                CU_ASSERT(self->summary.step_ns <= named.summary.step_ns);
                compared++;
            }
        }
    }
    CU_ASSERT(compared >= 10);
}

/* Llama-405B's widths, with a quarter of its pipeline. */
TEST(a_long_pipeline_that_must_drop_much_is_as_fast_as_with_full_recompute)
{
    takt_llama_shape shape = {
        .layers = 30, .hidden = 16384, .heads = 128, .kv_heads = 8, .ffn = 53248, .vocab = 128256};
    job *self = job_for(shape, 4, 64);
    self->config.sequence_length = 8192;
    self->config.microbatch_size = 1;
    self->config.threads = self->config.tp = self->config.dp = 8;
    self->config.memory_limit_bytes = MEBIBYTE * 1024 * 50;
    must_compile(self);
    uint64_t chosen_ns = self->summary.step_ns;
    CU_ASSERT(self->summary.dropped_count > 0);
    self->config.recompute = TAKT_RECOMPUTE_FULL;
    must_compile(self);
    CU_ASSERT(chosen_ns <= self->summary.step_ns);
}

TEST(a_limit_that_another_split_meets_is_met)
{
    takt_llama_shape shape = {.layers = 16, .hidden = 256, .heads = 8, .ffn = 704, .vocab = 32000};
    job *self = job_for(shape, 2, 4);
    self->config.sequence_length = 2048;
    self->config.microbatch_size = 1;
    self->config.schedule = "1f1b";
    self->config.memory_limit_bytes = 330 * MEBIBYTE;
    must_compile(self);
}

TEST(the_least_total_is_the_least_and_every_larger_one_is_met)
{
    uint64_t random = test_seed();
    for (unsigned round = 0; round < 6; round++) {
        job *self = draw_job(&random);
        self->config.dp = 1 + test_below(&random, 2);
        self->config.microbatch_count *= self->config.dp;
        must_compile(self);
        uint64_t most = self->memory.total_bytes;
        uint64_t *total = &self->config.total_memory_bytes;
        uint64_t least = least_of(self, total);
        check_least(self, total, least, &random);
        *total = least + takt_excess(most, least) / 64 * test_below(&random, 64);
        must_compile(self);
    }
}

TEST(a_total_counts_all_ranks_of_a_machine_and_changes_no_plan_that_meets_it)
{
    job *self = small_job(8, 2, 4);
    must_compile(self);
    job unlimited = *self;
    CU_ASSERT(unlimited.memory.total_bytes > unlimited.arena_bytes / 2 * 3);
    self->config.total_memory_bytes = unlimited.memory.total_bytes;
    must_compile(self);
    CU_ASSERT_EQUAL(self->summary.step_ns, unlimited.summary.step_ns);
    CU_ASSERT_EQUAL(self->arena_bytes, unlimited.arena_bytes);
    self->config.memory_limit_bytes = unlimited.arena_bytes;
    self->config.total_memory_bytes = unlimited.arena_bytes + 4 * TAKT_PROCESS_BYTES;
    must_compile(self);
    CU_ASSERT(self->arena_bytes < unlimited.arena_bytes);
    self->config.ranks_per_machine = 1;
    must_compile(self);
    CU_ASSERT(self->summary.step_ns <= unlimited.summary.step_ns);
}

TEST(without_a_limit_auto_does_not_buy_a_sliver_of_time_with_much_memory)
{
    for (uint32_t layers = 30; layers <= 40; layers += 10) {
        takt_llama_shape shape = {
            .layers = layers, .hidden = 256, .heads = 4, .kv_heads = 2, .ffn = 704, .vocab = 256};
        job *self = job_for(shape, 2, 8);
        self->config.microbatch_size = 1;
        self->config.sequence_length = 256;
        must_compile(self);
        job planned = *self;
        self->config.schedule = "zb-v";
        must_compile(self);
        CU_ASSERT(planned.summary.step_ns <= self->summary.step_ns);
        CU_ASSERT(planned.arena_bytes <= self->arena_bytes + self->arena_bytes / 4);
    }
}
