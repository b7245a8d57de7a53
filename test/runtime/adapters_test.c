/* What adapters leave out of a plan, and adapters on a model of one's own. */
#include <stdio.h>
#include <string.h>

#include "runtime/strategy/plan.h"
#include "test/support/run.h"

static uint64_t peak_bytes(const test_run *run, uint32_t rank, takt_purpose purpose)
{
    return run->plan->step.ranks[rank].peak_purpose_bytes[purpose];
}

TEST(frozen_weights_have_no_gradient_no_moments_and_no_pass_and_keep_no_activations)
{
    test_run *run = test_run_create();
    REQUIRE_OK(test_run_compile(run), &run->error);
    takt_graph_layer whole = run->plan->description.graph.layers[2];
    run->config.lora = (takt_lora){.rank = 1, .targets = "q_proj"};
    REQUIRE_OK(test_run_compile(run), &run->error);
    const takt_graph *graph = &run->plan->description.graph;
    const takt_llama_shape *shape = &run->llama.shape;
    uint64_t rows = (uint64_t)run->config.sequence_length * run->config.microbatch_size;
    uint64_t queries = (uint64_t)shape->heads * shape->head_width;
    uint64_t trained = shape->layers * (shape->hidden + queries) * sizeof(float);
    CU_ASSERT_EQUAL(peak_bytes(run, 0, TAKT_PURPOSE_GRADIENTS), trained);
    CU_ASSERT_EQUAL(peak_bytes(run, 0, TAKT_PURPOSE_OPTIMIZER), 2 * trained);
    /* The inputs of the MLP's three maps go, and the adapter's one column comes. */
    CU_ASSERT_EQUAL(graph->layers[2].kept_bytes,
                    whole.kept_bytes - rows * (shape->hidden + shape->ffn - 1) * sizeof(float));
    CU_ASSERT(whole.pass_cost[TAKT_WEIGHT] > 0);
    for (uint32_t i = 0; i < graph->layer_count; i++) {
        CU_ASSERT(graph->layers[i].pass_cost[TAKT_WEIGHT] == 0 && !graph->layers[i].deferred_bytes);
    }
    test_run_destroy(run);
}

TEST(the_backward_pass_stops_at_the_first_adapter)
{
    test_run *run = test_run_create();
    run->config.pp = 2;
    run->config.lora = (takt_lora){.rank = 2, .targets = "3.mlp.down_proj"};
    CU_ASSERT(test_run_result(run, 2).grad_norm > 0);
    REQUIRE(test_run_close(run));
    REQUIRE_OK(test_run_compile(run), &run->error);
    const takt_rank_plan *first = &run->plan->step.ranks[0];
    for (const takt_job *job = first->jobs; job < first->jobs + first->job_count; job++) {
        CU_ASSERT(job->action == 0 || job->action == TAKT_ACTION_FORWARD);
    }
    test_run_destroy(run);
}

enum {
    ROWS = 3,
    WIDTH = 5,
    CELLS = ROWS * WIDTH
};

/* Two maps in a row, from a fixed input, which learn to give all ones. */
typedef struct own_model {
    bool first_goes_back; /* though nothing needs its input's gradient */
    takt_custom_kernel loss;
} own_model;

static void fill_input(const void *context, void *table, uint64_t bytes)
{
    (void)context;
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        ((float *)table)[i] = (float)(i * i % 7) - 3;
    }
}

static void run_loss(const void *context, const takt_kernel_call *call)
{
    (void)context;
    for (size_t i = 0; i < CELLS; i++) {
        float miss = ((const float *)call->operands[2])[i] - 1;
        *(double *)call->operands[0] += (double)(miss * miss) / 2;
        ((float *)call->operands[1])[i] = miss;
    }
}

static void describe_own(const void *context, takt_layer *layer, const takt_layer_info *info)
{
    const own_model *model = context;
    const takt_tensor none = {0};
    const uint64_t bytes = CELLS * sizeof(float);
    bool is_first = info->index == 0;
    takt_linear_spec spec = {
        .weight = {is_first ? "net.in" : "net.out.weight", WIDTH, WIDTH, .deviation = 0.3F}};
    takt_linear map = takt_layer_linear(layer, &spec);
    takt_flow own = {takt_layer_buffer(layer, bytes), takt_layer_buffer(layer, bytes)};
    takt_flow x = is_first ? own : takt_layer_input(layer);
    takt_flow y = is_first ? takt_layer_output(layer, bytes) : own;
    x.value = is_first ? takt_layer_constant(layer, "input", bytes, fill_input) : x.value;
    takt_linear_forward(layer, TAKT_PASS_FORWARD, &map, ROWS, y.value, x.value, none);
    if (!is_first) {
        takt_layer_add(layer, TAKT_PASS_INPUT,
                       &(takt_operation){{TAKT_KERNEL_CUSTOM, .custom = &model->loss},
                                         {takt_layer_loss(layer), y.gradient, y.value}});
    }
    if (!is_first || model->first_goes_back) {
        takt_linear_backward(layer, &map, x.gradient, y.gradient, none);
    }
    takt_linear_learn(layer, TAKT_PASS_WEIGHT, &map, y.gradient);
}

static test_run *create_own(own_model *model, takt_lora lora)
{
    test_run *run = test_run_create();
    model->loss = (takt_custom_kernel){"loss", run_loss,
                                       .uses = {{TAKT_ACCESS_UPDATE, sizeof(double)},
                                                {TAKT_ACCESS_WRITE, CELLS * sizeof(float)},
                                                {TAKT_ACCESS_READ, CELLS * sizeof(float)}}};
    run->config.model = (takt_model){.layer_count = 2, .describe = describe_own, .context = model};
    run->config.lora = lora;
    run->config.recipe.learning_rate = 0.03;
    run->config.recipe.dropout = 0;
    return run;
}

static test_result train_own(own_model model, takt_lora lora, uint32_t pp, uint64_t steps)
{
    test_run *run = create_own(&model, lora);
    run->config.pp = pp;
    test_result result = test_run_result(run, steps);
    test_run_destroy(run);
    return result;
}

TEST(a_model_of_ones_own_learns_with_adapters_whichever_pass_gives_their_gradients)
{
    const own_model plain = {0};
    const own_model going_back = {.first_goes_back = true};
    const takt_lora all = {.rank = 2};
    double start = train_own(plain, (takt_lora){0}, 1, 1).loss;
    CU_ASSERT_EQUAL(train_own(plain, all, 1, 1).loss, start);
    CU_ASSERT(train_own(plain, (takt_lora){0}, 1, 40).loss < start / 10);
    CU_ASSERT(train_own(plain, (takt_lora){2, .targets = "in"}, 1, 40).loss < start / 2);
    test_result expected = train_own(plain, all, 1, 40);
    CU_ASSERT(expected.loss < start / 10);
    CU_ASSERT(test_same_result(train_own(going_back, all, 2, 40), expected));

    own_model model = {0};
    test_run *run = create_own(&model, (takt_lora){2, .targets = "q_proj"});
    EXPECT_ERROR(test_run_compile(run), TAKT_INVALID, &run->error, "some of in,out");
    test_run_destroy(run);
}

TEST(its_adapters_go_to_a_peft_folder_and_come_back)
{
    char saved[256];
    char out[256];
    (void)snprintf(saved, sizeof saved, "%s/saved", test_folder());
    (void)snprintf(out, sizeof out, "%s/out", test_folder());
    own_model model = {0};
    test_run *run = create_own(&model, (takt_lora){.rank = 2, .alpha = 3});
    run->config.checkpoint_folder = saved;
    uint64_t digest = test_run_result(run, 3).digest;
    REQUIRE_OK(test_run_do(run, takt_save_begin), &run->error);
    double loss = test_run_result(run, 4).loss;
    REQUIRE(test_run_close(run));

    void *scratch = test_memory(TAKT_FILE_SCRATCH_BYTES);
    takt_lora_record record;
    REQUIRE_OK(takt_checkpoint_export(saved, out, NULL, scratch, TAKT_FILE_SCRATCH_BYTES, NULL,
                                      &run->error),
               &run->error);
    REQUIRE_OK(takt_lora_read(out, true, scratch, TAKT_FILE_SCRATCH_BYTES, &record, &run->error),
               &run->error);
    CU_ASSERT_STRING_EQUAL(record.targets, "in,out");
    run->config.checkpoint_folder = NULL;
    run->config.lora = (takt_lora){0};
    run->start.adapter_folder = out;
    EXPECT_ERROR(test_run_train(run, 0), TAKT_INVALID, &run->error, "--lora 2");
    REQUIRE(test_run_close(run));
    run->config.lora = takt_lora_of(&record);
    CU_ASSERT_EQUAL(test_run_result(run, 0).digest, digest);
    CU_ASSERT_EQUAL(test_run_result(run, 1).loss, loss);
    test_run_destroy(run);
}
