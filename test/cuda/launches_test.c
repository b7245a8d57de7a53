/* What a step asks of a GPU: few launches, as many as the plan says, and the same every time. */
#include "takt_report.h"
#include "test/cuda/rig.h"

static takt_plan_summary summary_of(const rig *job)
{
    takt_plan_summary summary;
    takt_plan_summarize(job->plan, &summary);
    return summary;
}

TEST(every_step_has_the_same_launches_and_the_plan_counts_them)
{
    float unlearnt = 0; /* so every other step ends in blank microbatches */
    for (unsigned i = 0; i < 8; i++) {
        rig *job = rig_new_tiny(i);
        job->shape.layers = i == 1 ? 9 : 2; /* more tiles than one launch takes */
        job->config.dtype = i % 4 ? TAKT_DTYPE_BF16 : TAKT_DTYPE_FP32;
        job->config.lora.rank = i % 4 == 2 ? 8 : 0;
        job->config.recompute = i < 4 ? TAKT_RECOMPUTE_NONE : TAKT_RECOMPUTE_FULL;
        job->config.swap = i % 4 == 3 ? TAKT_SWAP_OPTIMIZER | TAKT_SWAP_GRADIENTS : 0;
        job->config.recipe.dropout = i < 4 ? 0 : 0.1;
        job->config.data = (takt_data){.read = rig_read_packed, .context = &unlearnt};
        rig_start(job);
        uint64_t planned = summary_of(job).launches;
        stand_in_launches first = {0};
        for (unsigned step = 0; step < 4; step++) {
            (void)stand_in_take_launches();
            REQUIRE_OK(rig_run(job, takt_step_begin), job->errors);
            stand_in_launches seen = stand_in_take_launches();
            first = step == 0 ? seen : first;
            CU_ASSERT_EQUAL(seen.count, planned);
            CU_ASSERT_EQUAL(seen.hash, first.hash);
        }
        rig_close(job);
    }
}

static takt_plan_summary plan_benchmark(takt_dtype dtype)
{
    rig *job = rig_new_tiny(0);
    job->shape = (takt_llama_shape){.layers = 16,
                                    .hidden = 2048,
                                    .heads = 32,
                                    .kv_heads = 8,
                                    .ffn = 8192,
                                    .vocab = 32000,
                                    .norm_epsilon = 1e-5,
                                    .rope_theta = 10000};
    REQUIRE_OK(takt_llama_shape_complete(&job->shape, job->errors), job->errors);
    job->config.sequence_length = 2048;
    job->config.microbatch_count = 8;
    job->config.dtype = dtype;
    REQUIRE_OK(rig_compile(job), job->errors);
    return summary_of(job);
}

TEST(the_benchmark_takes_under_4000_launches_and_bf16_moves_fewer_bytes)
{
    takt_plan_summary narrow = plan_benchmark(TAKT_DTYPE_BF16);
    CU_ASSERT(narrow.launches < 4000 && narrow.copies_weights);
    CU_ASSERT(narrow.moved_bytes < plan_benchmark(TAKT_DTYPE_FP32).moved_bytes * 2 / 3);
}

typedef struct outcome {
    takt_statistics last;
    uint64_t digest;
} outcome;

/* Heads and rows that attention reads in place. */
static outcome train(takt_dtype dtype, takt_config layout, uint64_t seed)
{
    rig *job = rig_new_tiny(seed);
    job->shape.hidden = 24;
    job->shape.heads = job->shape.kv_heads = 2;
    job->shape.head_width = 64;
    job->shape.ffn = 48;
    job->config.sequence_length = 64;
    job->config.microbatch_count = 2;
    job->config.dtype = dtype;
    job->config.dp = takt_max32(layout.dp, 1);
    job->config.pp = takt_max32(layout.pp, 1);
    job->config.sp = takt_max32(layout.sp, 1);
    job->config.tp = takt_max32(layout.tp, 1);
    job->config.recompute = layout.recompute;
    job->config.swap = layout.swap;
    rig_start(job);
    outcome got;
    for (unsigned step = 0; step < 2; step++) {
        REQUIRE_OK(rig_run(job, takt_step_begin), job->errors);
    }
    takt_statistics_read(job->ranks[0], &got.last);
    got.digest = rig_digest(job);
    rig_close(job);
    return got;
}

TEST(bf16_follows_fp32_on_every_axis_and_keeps_its_bits_in_any_plan)
{
    const uint32_t all =
        TAKT_SWAP_ACTIVATIONS | TAKT_SWAP_OPTIMIZER | TAKT_SWAP_GRADIENTS | TAKT_SWAP_WEIGHTS;
    const takt_config layouts[] = {{.pp = 1},
                                   {.pp = 2, .recompute = TAKT_RECOMPUTE_FULL, .swap = all},
                                   {.dp = 2, .swap = all},
                                   {.tp = 2},
                                   {.sp = 2}};
    takt_statistics exact = train(TAKT_DTYPE_FP32, layouts[0], 0).last;
    outcome got[TAKT_COUNT_OF(layouts)];
    for (unsigned i = 0; i < TAKT_COUNT_OF(layouts); i++) {
        got[i] = train(TAKT_DTYPE_BF16, layouts[i], i);
        CU_ASSERT_DOUBLE_EQUAL(got[i].last.loss, exact.loss, 1e-3);
        CU_ASSERT_DOUBLE_EQUAL(got[i].last.grad_norm / exact.grad_norm, 1, 5e-3);
    }
    CU_ASSERT_EQUAL(got[1].digest, got[0].digest);
}
