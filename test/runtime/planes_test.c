/* Inputs as planes, through a model whose loss is the sum of one of them. */
#include <string.h>

#include "test/support/run.h"

enum {
    LENGTH = 3,
    SEQUENCES = 3,
    MICROBATCHES = 4,
    BATCH = SEQUENCES * MICROBATCHES
};

typedef struct reader {
    const char *name;
    uint32_t element_bytes;
    bool is_float;
    takt_custom_kernel kernel;
} reader;

typedef struct source {
    const char *name; /* of the one plane that it fills, or null */
    uint32_t element_bytes;
    uint64_t available; /* sequences */
} source;

static void run_sum(const void *context, const takt_kernel_call *call)
{
    const reader *r = context;
    const void *plane = call->operands[1];
    double sum = 0;
    for (int i = 0; i < SEQUENCES * LENGTH; i++) {
        sum += r->element_bytes == 1   ? ((const uint8_t *)plane)[i]
               : r->element_bytes == 8 ? ((const double *)plane)[i]
               : r->is_float           ? (double)((const float *)plane)[i]
                                       : (double)((const uint32_t *)plane)[i];
    }
    *(double *)call->operands[0] += sum;
}

/* The tokens are an odd number of words, so the plane after them has to be aligned. */
static void describe(const void *context, takt_layer *layer, const takt_layer_info *info)
{
    const reader *r = context;
    if (info->index == 0) {
        (void)takt_layer_weight(layer, &(takt_weight_spec){"w", .columns = 1});
        (void)takt_layer_tokens(layer);
        takt_layer_add(layer, TAKT_PASS_FORWARD,
                       &(takt_operation){{TAKT_KERNEL_ZERO, .vector = {1}},
                                         {takt_layer_output(layer, 4).value}});
        return;
    }
    takt_tensor plane = takt_layer_plane(layer, r->name, (uint64_t)LENGTH * r->element_bytes);
    takt_layer_add(layer, TAKT_PASS_FORWARD,
                   &(takt_operation){{TAKT_KERNEL_CUSTOM, .custom = &r->kernel},
                                     {takt_layer_loss(layer), plane}});
    takt_layer_add(
        layer, TAKT_PASS_INPUT,
        &(takt_operation){{TAKT_KERNEL_ZERO, .vector = {1}}, {takt_layer_input(layer).gradient}});
}

/* Tokens are 1 to 4 in every sequence, and each value of its own plane is its sequence's number. It
 * writes before it looks whether the data has ended. */
static takt_status read_batch(void *context, const takt_batch *batch, takt_error *error)
{
    (void)error;
    const source *s = context;
    uint64_t first = 0;
    memcpy(&first, batch->cursor, sizeof first);
    for (uint32_t i = 0; i < batch->sequences * (LENGTH + 1); i++) {
        batch->tokens[i] = 1 + i % (LENGTH + 1);
    }
    void *plane =
        s->name ? takt_batch_plane(batch, s->name, (uint64_t)LENGTH * s->element_bytes) : NULL;
    for (uint32_t i = 0; plane && i < batch->sequences * LENGTH; i++) {
        uint32_t number = (uint32_t)first + i / LENGTH;
        if (s->element_bytes == 1) {
            ((uint8_t *)plane)[i] = (uint8_t)number;
        } else if (s->element_bytes == 8) {
            ((double *)plane)[i] = number;
        } else {
            ((uint32_t *)plane)[i] = number;
        }
    }
    first += batch->sequences;
    memcpy(batch->cursor, &first, sizeof first);
    return first > s->available ? TAKT_END : TAKT_OK;
}

static test_run *run_of(reader *r, source *s)
{
    r->kernel = (takt_custom_kernel){
        "sum", run_sum, r,
        .uses = {{TAKT_ACCESS_UPDATE, sizeof(double)},
                 {TAKT_ACCESS_READ, (uint64_t)SEQUENCES * LENGTH * r->element_bytes}}};
    test_run *run = test_run_create();
    run->config.model = (takt_model){.layer_count = 2, .describe = describe, .context = r};
    run->config.sequence_length = LENGTH;
    run->config.microbatch_size = SEQUENCES;
    run->config.microbatch_count = MICROBATCHES;
    run->config.data = run->config.evaluation = (takt_data){read_batch, s, .name = "the source"};
    return run;
}

TEST(a_callback_that_fills_only_tokens_gives_every_standard_plane)
{
    static const struct {
        const char *name;
        int sum; /* over one sequence */
    } planes[] = {{"tokens", 6}, {"targets", 9}, {"loss_weights", 3}, {"positions", 3}};
    for (size_t i = 0; i < TAKT_COUNT_OF(planes); i++) {
        reader r = {planes[i].name, 4, .is_float = i == 2};
        source s = {.available = BATCH};
        test_run *run = run_of(&r, &s);
        CU_ASSERT_EQUAL(test_run_result(run, 1).loss, BATCH * planes[i].sum);
        test_run_destroy(run);
    }
}

TEST(planes_of_any_type_reach_every_stage_and_replica_and_may_replace_standard_ones)
{
    for (uint32_t i = 0; i < 12; i++) {
        reader r = {i % 3 ? "own" : "targets", .element_bytes = i % 3 == 0   ? 4
                                                                : i % 3 == 1 ? 1
                                                                             : 8};
        source s = {r.name, r.element_bytes, BATCH};
        test_run *run = run_of(&r, &s);
        run->config.pp = 1 + i / 3 % 2;
        run->config.dp = 1 + i / 6;
        CU_ASSERT_EQUAL(test_run_result(run, 1).loss, LENGTH * (BATCH - 1) * (BATCH / 2.0));
        test_run_destroy(run);
    }
}

TEST(an_evaluation_counts_nothing_that_was_written_past_the_end_of_its_data)
{
    reader r = {"own", .element_bytes = 8};
    source s = {"own", 8, .available = 4};
    test_run *run = run_of(&r, &s);
    REQUIRE_OK(test_run_train(run, 0), &run->error);
    REQUIRE_OK(takt_evaluate(run->ranks[0].runtime, 100, &run->error), &run->error);
    takt_statistics figures = test_run_statistics(run, 0);
    CU_ASSERT_EQUAL(figures.evaluation.sequences, 4);
    CU_ASSERT_EQUAL(figures.evaluation.loss, LENGTH * (0 + 1 + 2 + 3) * (BATCH / 4.0));
    test_run_destroy(run);
}

TEST(a_plane_that_is_missing_or_of_another_size_or_outside_the_vocabulary_is_named)
{
    static const struct {
        reader reader;
        source source;
        const char *text;
    } cases[] = {
        {{"own", .element_bytes = 8},
         {NULL, 8, BATCH},
         "the source lacks the model's plane own, of 24 bytes"},
        {{"own", .element_bytes = 1}, {"own", 8, BATCH}, "lacks the model's plane own, of 3 bytes"},
        {{"targets", .element_bytes = 8},
         {NULL, 4, BATCH},
         "has 12 bytes for each sequence, not 24"},
        {{"targets", .element_bytes = 4},
         {"targets", 4, BATCH},
         "the token 7, at position 1 of sequence 7"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        reader r = cases[i].reader;
        source s = cases[i].source;
        test_run *run = run_of(&r, &s);
        run->config.model.vocabulary = 7;
        EXPECT_ERROR(test_run_train(run, 1), TAKT_INVALID, &run->error, cases[i].text);
        test_run_destroy(run);
    }
}
