/* The real board and the real kernels train through the stand-ins, which are sealed after the load.
 * TAKT_TEST_LONG asks for more steps, seeds and models. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/disk/filesystem.h"
#include "takt_report.h"
#include "test/cuda/rig.h"

enum {
    SWAP_ALL = TAKT_SWAP_ACTIVATIONS | TAKT_SWAP_OPTIMIZER | TAKT_SWAP_GRADIENTS | TAKT_SWAP_WEIGHTS
};

typedef struct way {
    uint32_t dp, pp, sp, tp;
    takt_recompute recompute;
    uint32_t swap;
    unsigned disk; /* in eighths of what the arena can do without */
} way;

static unsigned amount(unsigned quick, unsigned thorough)
{
    return getenv("TAKT_TEST_LONG") ? thorough : quick;
}

static int64_t checked_read(void *context, int file, void *memory, uint64_t bytes, uint64_t offset)
{
    (void)context;
    (void)stand_in_may_do_direct_io(memory, bytes, offset, 1);
    return takt_fs_read(NULL, file, memory, bytes, offset);
}

static int64_t checked_write(void *context, int file, const void *memory, uint64_t bytes,
                             uint64_t offset)
{
    (void)context;
    (void)stand_in_may_do_direct_io(memory, bytes, offset, 1);
    return takt_fs_write(NULL, file, memory, bytes, offset);
}

/* The real disk refuses what is misaligned for it. */
static const takt_filesystem checked_files = {.read = checked_read, .write = checked_write};

static uint64_t largest_arena(const rig *job)
{
    uint64_t bytes = 0;
    for (uint32_t rank = 0; rank < job->rank_count; rank++) {
        takt_usage usage;
        takt_measure(job->plan, rank, &usage);
        bytes = takt_max(bytes, usage.arena_bytes);
    }
    return bytes;
}

/* The least that a refusal names. */
static uint64_t least_limit(rig *job, uint64_t *limit)
{
    *limit = 1;
    EXPECT_ERROR(rig_compile(job), TAKT_NO_SPACE, job->errors, "would do is ");
    const char *number = strstr(job->errors->message, "would do is ");
    REQUIRE(number);
    return strtoull(number + strlen("would do is "), NULL, 10);
}

static rig *arrange(rig *job, way how)
{
    takt_config *config = &job->config;
    config->dp = takt_max32(how.dp, 1);
    config->pp = takt_max32(how.pp, 1);
    config->sp = takt_max32(how.sp, 1);
    config->tp = takt_max32(how.tp, 1);
    config->recompute = how.recompute;
    config->swap = how.swap;
    if (how.disk) {
        config->swap_folders[0] = test_folder();
        config->filesystem = &checked_files;
        REQUIRE_OK(rig_compile(job), job->errors);
        uint64_t most = largest_arena(job);
        uint64_t least = least_limit(job, &config->host_memory_limit_bytes);
        REQUIRE(least < most);
        config->host_memory_limit_bytes = most - (most - least) * how.disk / 8;
    }
    return job;
}

static void start(rig *job, way how)
{
    rig_start(arrange(job, how));
    uint64_t file_bytes = 0;
    for (uint32_t rank = 0; rank < job->rank_count; rank++) {
        takt_rank_summary summary;
        takt_rank_summarize(job->plan, rank, &summary);
        file_bytes += summary.swap_file_bytes;
    }
    CU_ASSERT_EQUAL(file_bytes > 0, how.disk > 0);
}

static void follow(const char *model, way how)
{
    for (unsigned seed = 0; seed < amount(1, 2); seed++) {
        rig *job = rig_new(model, seed);
        start(job, how);
        rig_follow_oracle(job, amount(2, 10));
        rig_close(job);
    }
}

TEST(one_rank_follows_the_oracle)
{
    follow("fixture/untied", (way){0});
    follow("awkward/wide", (way){0});
}

TEST(a_pipeline_that_recomputes_follows_the_oracle)
{
    follow(amount(0, 1) ? "fixture/tied" : "awkward/odd",
           (way){.pp = 3, .recompute = TAKT_RECOMPUTE_FULL});
}

TEST(adapters_follow_peft)
{
    rig *job = rig_new("fixture/tied", 0);
    job->start.adapter_folder = job->model = "test/data/adapters/head";
    job->config.lora = (takt_lora){3, true, 5, "k_proj,down_proj,lm_head"};
    job->config.sequence_length = 32;
    job->config.microbatch_size = 2;
    job->config.microbatch_count = 2;
    start(job, (way){.pp = amount(1, 2), .tp = 2, .recompute = TAKT_RECOMPUTE_FULL});
    rig_follow_oracle(job, amount(2, 20));
    rig_close(job);
}

TEST(replicas_follow_the_oracle)
{
    follow(amount(0, 1) ? "awkward/odd" : "awkward/wide", (way){.dp = amount(3, 5)});
}

TEST(split_layers_follow_the_oracle)
{
    follow("fixture/tied", (way){.tp = 2});
}

TEST(split_sequences_follow_the_oracle)
{
    follow("fixture/untied", (way){.sp = 2});
}

TEST(both_levels_of_swap_and_a_resume_follow_the_oracle)
{
    const char *folder = test_folder();
    const way ways[] = {{.pp = 2, .swap = SWAP_ALL}, {.swap = SWAP_ALL, .disk = 8}, {.dp = 2}};
    for (unsigned i = 0; i < TAKT_COUNT_OF(ways); i++) {
        rig *job = rig_new("fixture/untied", i);
        job->config.checkpoint_folder = folder;
        job->start.resume = true;
        start(job, ways[i]);
        rig_follow_oracle(job, amount(1, 6));
        REQUIRE_OK(rig_run(job, takt_save_begin), job->errors);
        takt_statistics statistics;
        takt_statistics_read(job->ranks[0], &statistics);
        CU_ASSERT_EQUAL(statistics.saved_step, (uint64_t)(i + 1) * amount(1, 6));
        rig_close(job);
    }
}

/* A save runs beside every step. */
static uint64_t train_tiny(rig *job, way how)
{
    job->config.recipe.dropout = 0.1;
    job->config.checkpoint_folder = test_folder();
    job->config.checkpoint_every_steps = 1;
    start(job, how);
    for (unsigned step = 0; step < 3; step++) {
        REQUIRE_OK(rig_run(job, takt_step_begin), job->errors);
    }
    uint64_t digest = rig_digest(job);
    rig_close(job);
    return digest;
}

/* Large enough that the disk saves more memory than its queue takes. */
static rig *new_wider(uint64_t seed)
{
    rig *job = rig_new_tiny(seed);
    job->shape.layers = 8;
    job->shape.hidden = 64;
    job->shape.ffn = 160;
    job->config.sequence_length = 4;
    return job;
}

TEST(no_order_of_streams_and_no_way_of_saving_memory_changes_a_bit)
{
    uint64_t plain = train_tiny(new_wider(0), (way){0});
    uint64_t random = test_seed();
    for (unsigned seed = 1; seed <= amount(8, 200); seed++) {
        way how = {.pp = 1 + test_below(&random, 2),
                   .recompute = (takt_recompute)(1 + test_below(&random, 4)),
                   .swap = seed % 2 ? SWAP_ALL : test_below(&random, SWAP_ALL + 1),
                   .disk = seed % 4 == 1 ? 1 + test_below(&random, 8) : 0};
        rig *job = new_wider(seed);
        job->config.trace = seed % 3 == 0;
        CU_ASSERT_EQUAL(train_tiny(job, how), plain);
    }
}

TEST(sums_over_ranks_repeat_whatever_the_order_of_streams)
{
    const way ways[] = {{.dp = 4}, {.tp = 4}, {.sp = 4, .swap = SWAP_ALL}, {2, 2, 2, .tp = 2}};
    for (unsigned i = 0; i < TAKT_COUNT_OF(ways); i++) {
        uint64_t first = train_tiny(rig_new_tiny(0), ways[i]);
        for (unsigned seed = 1; seed < amount(2, 20); seed++) {
            CU_ASSERT_EQUAL(train_tiny(rig_new_tiny(seed), ways[i]), first);
        }
    }
}

static takt_statistics train_packed(way how, uint64_t seed, float unlearnt)
{
    rig *job = rig_new_tiny(seed);
    job->config.sequence_length = 12;
    job->config.microbatch_size = 2;
    job->config.microbatch_count = 4;
    job->config.data = (takt_data){.read = rig_read_packed, .context = &unlearnt};
    start(job, how);
    for (unsigned step = 0; step < 3; step++) {
        REQUIRE_OK(rig_run(job, takt_step_begin), job->errors);
    }
    takt_statistics statistics;
    takt_statistics_read(job->ranks[0], &statistics);
    rig_close(job);
    return statistics;
}

TEST(rows_that_are_not_learnt_are_left_out_without_a_new_shape_or_a_stale_count)
{
    takt_statistics whole = train_packed((way){0}, 0, 1e-20F);
    const way ways[] = {{0},
                        {.pp = 2, .swap = SWAP_ALL},
                        {.tp = 2, .recompute = TAKT_RECOMPUTE_FULL},
                        {.dp = 2, .sp = 2}};
    for (unsigned i = 0; i < TAKT_COUNT_OF(ways); i++) {
        takt_statistics masked = train_packed(ways[i], i, 0);
        CU_ASSERT(masked.learnt_tokens < whole.learnt_tokens * 3 / 4);
        CU_ASSERT_DOUBLE_EQUAL(masked.loss, whole.loss, 2e-6);
        CU_ASSERT_DOUBLE_EQUAL(masked.grad_norm / whole.grad_norm, 1, 2e-5);
    }
}

TEST(ranks_that_meet_at_an_address_get_the_same_bits)
{
    way how = {.dp = 2, .pp = 2};
    uint64_t shared = train_tiny(rig_new_tiny(0), how);
    rig *job = rig_new_tiny(1);
    job->address = rig_free_address();
    CU_ASSERT_EQUAL(train_tiny(job, how), shared);
}

TEST(the_two_limits_bound_the_device_and_the_arena)
{
    rig *job = rig_new("awkward/odd", 0);
    REQUIRE_OK(rig_compile(job), job->errors);
    takt_usage roomy;
    takt_measure(job->plan, 0, &roomy);
    uint64_t least = least_limit(job, &job->config.memory_limit_bytes);
    job->config.memory_limit_bytes = least;
    REQUIRE_OK(rig_compile(job), job->errors);
    takt_usage tight;
    takt_measure(job->plan, 0, &tight);
    CU_ASSERT(tight.device_bytes <= least && least < roomy.device_bytes);
    CU_ASSERT(tight.purpose_bytes[TAKT_PURPOSE_SWAP] > 0 && tight.arena_bytes > roomy.arena_bytes);
    uint64_t sum = 0;
    for (unsigned purpose = 0; purpose < TAKT_PURPOSE_CAPACITY; purpose++) {
        sum += tight.purpose_bytes[purpose];
    }
    CU_ASSERT_EQUAL(sum, tight.arena_bytes + tight.device_bytes);

    job->config.host_memory_limit_bytes = tight.arena_bytes - 1;
    EXPECT_ERROR(rig_compile(job), TAKT_NO_SPACE, job->errors, "or add --swap-dir");
    rig_close(job);
}

static rig *with_adapters(uint64_t seed, bool maps)
{
    rig *job = rig_new("fixture/untied", seed);
    job->config.lora.rank = 2;
    job->config.sequence_length = 8;
    job->config.microbatch_size = 1;
    job->config.microbatch_count = 2;
    REQUIRE_OK(takt_llama_model(&job->config.model, &job->llama, &job->shape, job->errors),
               job->errors);
    if (maps) {
        REQUIRE_OK(takt_weight_map_read(&job->config, job->model, TAKT_WEIGHTS_REQUIRED,
                                        test_memory(1 << 16), 1 << 16,
                                        test_memory(TAKT_FILE_SCRATCH_BYTES),
                                        TAKT_FILE_SCRATCH_BYTES, job->errors),
                   job->errors);
    }
    return job;
}

TEST(frozen_weights_stream_through_both_levels_to_the_same_bits)
{
    uint64_t digests[3];
    for (unsigned i = 0; i < TAKT_COUNT_OF(digests); i++) {
        rig *job = with_adapters(i, i > 0);
        if (i == 2) {
            job->config.swap = TAKT_SWAP_WEIGHTS;
            job->config.filesystem = &checked_files;
            job->config.host_memory_limit_bytes =
                least_limit(job, &job->config.host_memory_limit_bytes);
        }
        rig_start(job);
        REQUIRE_OK(rig_run(job, takt_step_begin), job->errors);
        takt_statistics statistics;
        takt_statistics_read(job->ranks[0], &statistics);
        CU_ASSERT_EQUAL(statistics.stream.read_bytes > 0, i == 2);
        digests[i] = rig_digest(job);
        CU_ASSERT_EQUAL(digests[i], digests[0]);
        rig_close(job);
    }
}

TEST(what_the_planner_chooses_for_both_limits_follows_the_oracle)
{
    rig *job = rig_new("fixture/untied", 0);
    job->config.memory_limit_bytes = least_limit(job, &job->config.memory_limit_bytes) + (1 << 19);
    start(job, (way){.swap = TAKT_SWAP_AUTO, .disk = 4});
    takt_usage usage;
    takt_measure(job->plan, 0, &usage);
    CU_ASSERT(usage.device_bytes <= job->config.memory_limit_bytes &&
              usage.arena_bytes <= job->config.host_memory_limit_bytes);
    rig_follow_oracle(job, amount(2, 10));
    rig_close(job);
}
