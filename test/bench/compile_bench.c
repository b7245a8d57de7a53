/* CPU time of compiling for a very large job, and of packing as the number of buffers grows. */
#include <stdio.h>
#include <time.h>

#include "arena/packer.h"
#include "test/support/run.h"

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void time_large_job(const char *schedule)
{
    test_run *run = test_run_create();
    takt_config *config = &run->config;
    test_run_use_llama(run, (takt_llama_shape){.layers = 80,
                                               .hidden = 8192,
                                               .heads = 64,
                                               .kv_heads = 8,
                                               .ffn = 28672,
                                               .vocab = 32000});
    takt_layout layout = {.dp = 32, .pp = 8, .sp = 2, .tp = 8};
    REQUIRE_OK(takt_layout_complete(&layout, &run->error), &run->error);
    config->dp = layout.dp;
    config->pp = layout.pp;
    config->sp = layout.sp;
    config->tp = layout.tp;
    config->sequence_length = 4096;
    config->microbatch_count = 16 * layout.dp;
    config->schedule = schedule;

    double start = cpu_seconds();
    REQUIRE_OK(test_run_compile(run), &run->error);
    double compiled = cpu_seconds();
    uint32_t ranks = takt_rank_count(run->plan);
    uint32_t *members = test_memory(ranks * sizeof *members);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        for (takt_group_kind kind = 0; kind <= TAKT_GROUP_STAGE; kind++) {
            (void)takt_layout_group(&layout, rank, kind, members);
        }
    }
    printf("    %u ranks, 70B, %s: plan %.3f s, every rank's groups %.3f s (goal: 1 s in all)\n",
           ranks, schedule, compiled - start, cpu_seconds() - compiled);
    test_run_destroy(run);
}

TEST(compiling_for_4096_ranks)
{
    time_large_job("1f1b");
    time_large_job("zb-v");
    time_large_job("auto");
}

/* Random lives pack badly, so this is the packer at its slowest. */
TEST(packing_many_buffers)
{
    uint64_t random = test_seed();
    for (uint32_t count = 10000; count <= 1000000; count *= 10) {
        takt_lifetime *items = test_memory(count * sizeof *items);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t length = test_below(&random, 1U << test_below(&random, 12));
            items[i] = (takt_lifetime){(uint64_t)256 << test_below(&random, 12), i, i + length, 0};
        }
        takt_arena scratch = test_arena(takt_pack_scratch_bytes(count));
        takt_error error = {0};
        uint64_t total = 0;
        double start = cpu_seconds();
        REQUIRE_OK(takt_pack(items, count, 1, &scratch, &total, &error), &error);
        printf("    %7u buffers: %.3f s\n", count, cpu_seconds() - start);
    }
}
