#include <math.h>
#include <string.h>

#include "arena/size.h"
#include "test/cuda/shim.h"
#include "test/cuda/shim_samples.h"
#include "test/support/test.h"

enum {
    COUNT = SAMPLE_BLOCKS * SAMPLE_THREADS,
    SEEDS = 20
};

typedef struct outcome {
    const char *breach;
    float *y;
} outcome;

static shim_launch launch_of(shim_sample sample, float *y)
{
    union {
        void (*function)(takt_cuda_arguments arguments);
        const void *address;
    } kernel = {shim_run_sample};
    shim_launch launch = {kernel.address,
                          {SAMPLE_BLOCKS, 1, 1},
                          {SAMPLE_THREADS, 1, 1},
                          SAMPLE_THREADS * sizeof(float),
                          {0}};
    takt_cuda_arguments arguments = {.operands = {y}, .count = sample};
    memcpy(launch.argument, &arguments, sizeof arguments);
    return launch;
}

static outcome run(shim_sample sample, uint64_t seed)
{
    float *y = test_memory((COUNT + 1) * sizeof *y);
    y[0] = 7;
    shim_launch launch = launch_of(sample, y);
    return (outcome){shim_run(&launch, test_seed() + seed), y};
}

/* Also shows that a breach leaves the shim fit for the next launch. */
static void expect_breach(shim_sample sample, const char *text)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const char *breach = run(sample, seed).breach;
        CU_ASSERT(breach && strstr(breach, text));
        CU_ASSERT_PTR_NULL(run(SAMPLE_MIRROR, seed).breach);
    }
}

static unsigned place_of(const float *y, float turn)
{
    unsigned thread = 0;
    while (thread < COUNT && y[thread] != turn) {
        thread++;
    }
    return thread;
}

TEST(every_thread_runs_once_in_an_order_that_follows_the_seed)
{
    unsigned first = place_of(run(SAMPLE_ORDER, 0).y, 0);
    bool other_block = false, other_warp = false, other_lane = false;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const float *y = run(SAMPLE_ORDER, seed).y;
        CU_ASSERT_EQUAL(y[COUNT], COUNT);
        for (unsigned turn = 0; turn < COUNT; turn++) {
            CU_ASSERT(place_of(y, (float)turn) < COUNT);
        }
        unsigned leader = place_of(y, 0);
        CU_ASSERT_EQUAL(leader, place_of(run(SAMPLE_ORDER, seed).y, 0));
        other_block |= leader / SAMPLE_THREADS != first / SAMPLE_THREADS;
        other_warp |= leader / CUDA_WARP % 2 != first / CUDA_WARP % 2;
        other_lane |= leader % CUDA_WARP != first % CUDA_WARP;
    }
    CU_ASSERT(other_block && other_warp && other_lane);
}

TEST(a_missing_barrier_reads_poison_in_every_block)
{
    const float *right = run(SAMPLE_MIRROR, 0).y;
    const float *wrong = run(SAMPLE_MIRROR_WITHOUT_BARRIER, 0).y;
    unsigned spoilt = 0;
    for (unsigned i = 0; i < COUNT; i++) {
        CU_ASSERT_EQUAL(right[i], (float)(SAMPLE_THREADS - 1 - i % SAMPLE_THREADS));
        spoilt += isnan(wrong[i]) != 0;
    }
    CU_ASSERT_EQUAL(spoilt, COUNT / 2);
}

TEST(a_copy_arrives_only_when_it_is_waited_for)
{
    CU_ASSERT_EQUAL(run(SAMPLE_COPY, 0).y[CUDA_QUAD], 7);
    CU_ASSERT(isnan(run(SAMPLE_COPY_WITHOUT_WAIT, 0).y[CUDA_QUAD]));
    expect_breach(SAMPLE_COPY_LEFT_IN_FLIGHT, "ended before its copies");
}

TEST(divergent_barriers_and_shuffles_are_caught)
{
    expect_breach(SAMPLE_SKIPPED_BARRIER, "never reach");
    expect_breach(SAMPLE_TWO_BARRIERS, "different barriers");
    expect_breach(SAMPLE_SKIPPED_SHUFFLE, "never reach");
    expect_breach(SAMPLE_TWO_SHUFFLES, "different barriers or warp instructions");
    expect_breach(SAMPLE_PARTIAL_MASK, "leaves out some lanes");
}

TEST(misaligned_vectors_are_caught)
{
    expect_breach(SAMPLE_MISALIGNED_LOAD, "misaligned");
    expect_breach(SAMPLE_MISALIGNED_STORE, "misaligned");
}

TEST(shared_memory_ends_where_the_launch_says)
{
    expect_breach(SAMPLE_LARGE_SHARED, "more shared memory");
    expect_breach(SAMPLE_SHARED_OVERRUN, "past its shared memory");
    expect_breach(SAMPLE_MATRIX_OUTSIDE_SHARED, "outside shared memory");
}

TEST(launches_that_a_gpu_refuses_are_refused)
{
    const shim_launch largest = {.grid = {INT32_MAX, 65535, 65535},
                                 .block = {1024, 1, 1},
                                 .shared_bytes = SHIM_MOST_SHARED_BYTES};
    CU_ASSERT_PTR_NULL(shim_refusal(&largest));
    const shim_launch refused[] = {
        {.grid = {0, 1, 1}, .block = {1, 1, 1}},
        {.grid = {1U << 31, 1, 1}, .block = {1, 1, 1}},
        {.grid = {1, 65536, 1}, .block = {1, 1, 1}},
        {.grid = {1, 1, 65536}, .block = {1, 1, 1}},
        {.grid = {1, 1, 1}, .block = {0, 1, 1}},
        {.grid = {1, 1, 1}, .block = {1025, 1, 1}},
        {.grid = {1, 1, 1}, .block = {33, 32, 1}},
        {.grid = {1, 1, 1}, .block = {1, 1, 65}},
        {.grid = {1, 1, 1}, .block = {1, 1, 1}, .shared_bytes = SHIM_MOST_SHARED_BYTES + 1},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(refused); i++) {
        CU_ASSERT_PTR_NOT_NULL(shim_run(&refused[i], 0));
    }
}
