/* Packed examples and loss weights, on the stand-in board, whose dead memory is NaN. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "takt_json.h"
#include "test/runtime/stand_in_board.h"
#include "test/support/random_run.h"

/* Made by `test/reference/oracle.py examples untied text.txt` in that folder. */
#define FIXTURE "test/data/fixture/"
#define TOLERANCE 2e-5

enum {
    MOST_CELLS = 1 << 14,
    TEXT_BYTES = MOST_CELLS
};

/* A piece of the text: `length` predictions, of which the first `prompt` are not learnt. */
typedef struct example {
    uint32_t first, length, prompt;
} example;

/* Rows of the run's length, back to back. The cursor counts them. */
static struct {
    uint32_t tokens[MOST_CELLS], targets[MOST_CELLS], positions[MOST_CELLS];
    float weights[MOST_CELLS];
    uint32_t length, used;
} rows;

static unsigned char text[TEXT_BYTES];

static void copy_plane(const takt_batch *batch, const char *name, const void *from, uint64_t row)
{
    size_t bytes = batch->length * sizeof(uint32_t);
    void *plane = takt_batch_plane(batch, name, bytes);
    if (plane) {
        memcpy(plane, (const char *)from + row * bytes, batch->sequences * bytes);
    }
}

static takt_status read_rows(void *context, const takt_batch *batch, takt_error *error)
{
    (void)context, (void)error;
    uint64_t row = 0;
    memcpy(&row, batch->cursor, sizeof row);
    uint64_t next = row + batch->sequences;
    if (next * batch->length > rows.used) {
        return TAKT_END;
    }
    copy_plane(batch, "tokens", rows.tokens, row);
    copy_plane(batch, "targets", rows.targets, row);
    copy_plane(batch, "positions", rows.positions, row);
    copy_plane(batch, "loss_weights", rows.weights, row);
    memcpy(batch->cursor, &next, sizeof next);
    return TAKT_OK;
}

static void clear_rows(test_run *run, uint32_t length)
{
    REQUIRE(test_run_close(run));
    memset(&rows, 0, sizeof rows);
    rows.length = run->config.sequence_length = length;
    run->config.data = run->config.evaluation = (takt_data){read_rows, .name = "the rows"};
}

static void pad_to(uint64_t multiple)
{
    rows.used = (uint32_t)takt_round_up(rows.used, multiple);
    REQUIRE(rows.used <= MOST_CELLS);
}

static void pack(example piece, float weight)
{
    if (rows.used % rows.length + piece.length > rows.length) {
        pad_to(rows.length);
    }
    REQUIRE(rows.used + piece.length <= MOST_CELLS);
    for (uint32_t i = 0; i < piece.length; i++, rows.used++) {
        rows.tokens[rows.used] = text[piece.first + i];
        rows.targets[rows.used] = text[piece.first + i + 1];
        rows.positions[rows.used] = i;
        rows.weights[rows.used] = i < piece.prompt ? 0 : weight;
    }
}

static uint32_t batch_cells(const test_run *run)
{
    return rows.length * run->config.microbatch_size * run->config.microbatch_count;
}

static uint64_t no_stamp(const void *context, uint32_t rank, uint64_t number)
{
    (void)context, (void)rank, (void)number;
    return 0;
}

static uint64_t advance(test_run *run)
{
    (void)run;
    return stand_in_advance();
}

static void start(test_run *run)
{
    run->wait = advance;
    REQUIRE(test_run_close(run));
    REQUIRE_OK(test_run_open(run), &run->error);
    stand_in_begin(test_seed(), no_stamp, NULL);
    REQUIRE_OK(test_run_load(run), &run->error);
}

static takt_statistics step(test_run *run)
{
    REQUIRE_OK(test_run_do(run, takt_step_begin), &run->error);
    return test_run_statistics(run, run->rank_count - 1);
}

static void begin_evaluation(takt_runtime *runtime)
{
    takt_evaluate_begin(runtime, UINT64_MAX);
}

static takt_statistics evaluate(test_run *run)
{
    REQUIRE_OK(test_run_do(run, begin_evaluation), &run->error);
    return test_run_statistics(run, run->rank_count - 1);
}

static void draw_text(uint32_t vocabulary, uint64_t *random)
{
    for (size_t i = 0; i < MOST_CELLS; i++) {
        text[i] = (unsigned char)test_below(random, takt_min32(vocabulary, 256));
    }
}

static example draw_example(uint32_t longest, uint64_t *random)
{
    example piece = {.length = 1 + test_below(random, longest)};
    piece.first = test_below(random, MOST_CELLS - longest);
    piece.prompt = test_below(random, piece.length);
    return piece;
}

typedef struct axes {
    uint32_t dp, pp, sp, tp, size, count;
} axes;

static void use_axes(test_run *run, axes by)
{
    REQUIRE(test_run_close(run));
    run->config.dp = by.dp;
    run->config.pp = by.pp;
    run->config.sp = by.sp;
    run->config.tp = by.tp;
    run->config.microbatch_size = by.size;
    run->config.microbatch_count = by.count;
}

/* Packs one step's examples, and gives what PyTorch made of them. */
static takt_statistics pack_line(test_run *run, const char *line)
{
    takt_json root = {0};
    REQUIRE_OK(takt_json_read(line, run->scratch, TAKT_FILE_SCRATCH_BYTES, &root, &run->error),
               &run->error);
    takt_json item = takt_json_first(takt_json_member(root, "examples"));
    for (; item.kind == TAKT_JSON_ARRAY; item = takt_json_next(item)) {
        uint32_t numbers[3] = {0};
        takt_json number = takt_json_first(item);
        for (size_t i = 0; i < TAKT_COUNT_OF(numbers); i++, number = takt_json_next(number)) {
            REQUIRE(takt_json_unsigned32(number, &numbers[i]));
        }
        pack((example){numbers[0], numbers[1], numbers[2]}, 1);
    }
    pad_to(batch_cells(run));
    takt_statistics wanted = {0};
    REQUIRE(takt_json_double(takt_json_member(root, "loss"), &wanted.loss) &&
            takt_json_double(takt_json_member(root, "grad_norm"), &wanted.grad_norm) &&
            takt_json_unsigned(takt_json_member(root, "learnt_tokens"), &wanted.learnt_tokens));
    return wanted;
}

TEST(twenty_packed_steps_follow_pytorch_on_one_example_at_a_time_on_every_axis)
{
    static const axes layouts[] = {
        {1, 1, 1, 1, 1, 4}, {2, 2, 1, 1, 1, 4}, {1, 1, 2, 1, 2, 2}, {2, 1, 2, 2, 1, 4}};
    test_run *run = test_run_create();
    takt_llama_shape shape;
    run->start.model_folder = FIXTURE "untied";
    REQUIRE_OK(takt_llama_shape_read(run->start.model_folder, run->scratch, TAKT_FILE_SCRATCH_BYTES,
                                     &shape, &run->error),
               &run->error);
    test_run_use_llama(run, shape);
    run->config.recipe.learning_rate = 1e-3;
    clear_rows(run, 64);

    FILE *file = fopen(FIXTURE "text.txt", "rb");
    REQUIRE(file && fread(text, 1, sizeof text, file) > 0 && fclose(file) == 0);
    file = fopen(FIXTURE "examples.jsonl", "r");
    takt_statistics wanted[20];
    for (size_t i = 0; i < TAKT_COUNT_OF(wanted); i++) {
        char line[1024];
        REQUIRE(file && fgets(line, sizeof line, file));
        wanted[i] = pack_line(run, line);
    }
    REQUIRE(fclose(file) == 0);

    for (size_t layout = 0; layout < TAKT_COUNT_OF(layouts); layout++) {
        use_axes(run, layouts[layout]);
        start(run);
        for (size_t i = 0; i < TAKT_COUNT_OF(wanted); i++) {
            takt_statistics got = step(run);
            CU_ASSERT_EQUAL(got.learnt_tokens, wanted[i].learnt_tokens);
            CU_ASSERT_DOUBLE_EQUAL(got.loss, wanted[i].loss, TOLERANCE);
            CU_ASSERT_DOUBLE_EQUAL(got.grad_norm / wanted[i].grad_norm, 1, TOLERANCE);
        }
    }
    test_run_destroy(run);
}

/* With this vocabulary the head takes 256 rows at a time. So of the microbatch of 600, the learnt
 * rows fill one run and a part of the next, and the last is empty. */
static void compare_packed_and_alone(takt_lora lora)
{
    enum {
        COUNT = 12
    };
    static const axes layouts[] = {{1, 1, 1, 1, 2, 1}, {2, 2, 2, 1, 1, 4}, {1, 1, 1, 2, 3, 1}};
    uint64_t random = test_seed();
    test_run *run = test_run_create();
    test_run_use_llama(
        run, (takt_llama_shape){
                 .layers = 2, .hidden = 8, .heads = 2, .kv_heads = 2, .ffn = 8, .vocab = 33000});
    run->config.lora = lora;
    draw_text(256, &random);
    example pieces[COUNT];
    uint64_t learnt = 0;
    use_axes(run, (axes){1, 1, 1, 1, 1, COUNT});
    clear_rows(run, 50);
    for (uint32_t i = 0; i < COUNT; i++) {
        pieces[i] = (example){100 * i, 30 + test_below(&random, 21), i};
        learnt += pieces[i].length - i;
        pack(pieces[i], 1);
        pad_to(rows.length);
    }
    start(run);
    takt_statistics alone = step(run);
    CU_ASSERT_EQUAL(alone.learnt_tokens, learnt);

    for (size_t layout = 0; layout < TAKT_COUNT_OF(layouts); layout++) {
        use_axes(run, layouts[layout]);
        clear_rows(run, 300);
        for (size_t i = 0; i < COUNT; i++) {
            pack(pieces[i], 1);
        }
        pad_to(batch_cells(run));
        start(run);
        takt_statistics before = evaluate(run);
        takt_statistics packed = step(run);
        CU_ASSERT(packed.learnt_tokens == learnt && before.evaluation.tokens == learnt);
        CU_ASSERT_DOUBLE_EQUAL(before.evaluation.loss, packed.loss, 1e-12);
        CU_ASSERT_DOUBLE_EQUAL(packed.loss, alone.loss, 1e-7);
        CU_ASSERT_DOUBLE_EQUAL(packed.grad_norm / alone.grad_norm, 1, 1e-6);
    }
    test_run_destroy(run);
}

TEST(examples_have_the_same_loss_and_gradient_packed_and_alone)
{
    compare_packed_and_alone((takt_lora){0});
    compare_packed_and_alone((takt_lora){.rank = 2, .targets = "lm_head,v_proj"});
}

TEST(a_weight_of_two_counts_as_the_example_twice)
{
    uint64_t random = test_seed();
    test_run *run = test_run_create();
    draw_text(run->llama.shape.vocab, &random);
    takt_statistics results[2];
    for (int twice = 0; twice < 2; twice++) {
        clear_rows(run, 8);
        pack((example){0, 7, 2}, 0.25F);
        for (int i = 0; i <= twice; i++) {
            pack((example){20, 5, 1}, twice ? 0.25F : 0.5F);
        }
        pad_to(batch_cells(run));
        start(run);
        double before = evaluate(run).evaluation.loss;
        results[twice] = step(run);
        CU_ASSERT_DOUBLE_EQUAL(before, results[twice].loss, 1e-12);
    }
    CU_ASSERT(results[0].learnt_tokens == 9 && results[1].learnt_tokens == 13);
    CU_ASSERT_DOUBLE_EQUAL(results[0].loss, results[1].loss, 1e-7);
    CU_ASSERT_DOUBLE_EQUAL(results[0].grad_norm / results[1].grad_norm, 1, 1e-6);
    test_run_destroy(run);
}

TEST(packed_steps_have_the_same_bits_on_any_schedule_recompute_swap_threads_and_instructions)
{
    enum {
        STEPS = 2
    };
    static test_layout layout;
    test_run *run = test_run_create();
    uint64_t first = test_seed();
    for (uint64_t seed = first; seed < first + test_count_of("TAKT_TEST_SEEDS", 30); seed++) {
        test_set_seed(seed);
        uint64_t random = takt_mix(seed);
        test_run_reset(run);
        test_draw_training(run, &random);
        if (seed % 3 == 0) {
            test_draw_axes(run, &random);
        }
        draw_text(run->llama.shape.vocab, &random);
        clear_rows(run, run->config.sequence_length);
        for (uint32_t done = 0; done < STEPS * batch_cells(run); done = rows.used) {
            uint32_t end =
                done + rows.length * (1 + test_below(&random, batch_cells(run) / rows.length));
            while (rows.used + rows.length <= end) {
                pack(draw_example(rows.length, &random), 1);
            }
            pad_to(batch_cells(run));
        }
        start(run);
        test_result expected = test_run_result(run, STEPS);
        double loss = evaluate(run).evaluation.loss;

        REQUIRE(test_run_close(run));
        test_run_use_disk(run, sim_disk_create(seed));
        test_draw_layout(run, &layout, &random);
        run->config.threads = 1 + seed % 2;
        run->config.isa = seed % 4 < 2 ? "portable" : NULL;
        start(run);
        REQUIRE(test_same_result(test_run_result(run, STEPS), expected));
        REQUIRE(evaluate(run).evaluation.loss == loss);
    }
    test_set_seed(first);
    test_run_destroy(run);
}

TEST(a_batch_with_nothing_to_learn_makes_no_step_and_only_such_batches_are_refused)
{
    uint64_t random = test_seed();
    test_run *run = test_run_create();
    draw_text(run->llama.shape.vocab, &random);
    run->config.dp = 2;
    test_result results[2];
    for (int gaps = 0; gaps < 2; gaps++) {
        clear_rows(run, 4);
        for (uint32_t i = 0; i < 2; i++) {
            pack((example){10 * i, 4, 1}, 1);
            pad_to(batch_cells(run));
            rows.used += gaps ? 2 * batch_cells(run) : 0;
        }
        start(run);
        results[gaps] = test_run_result(run, 2);
    }
    CU_ASSERT(test_same_result(results[0], results[1]));
    CU_ASSERT_PTR_NOT_NULL(strstr(run->log, "nothing to learn, before step 2"));
    CU_ASSERT_EQUAL(test_run_do(run, takt_step_begin), TAKT_END);

    clear_rows(run, 4);
    rows.used = MOST_CELLS;
    start(run);
    CU_ASSERT_EQUAL(test_run_do(run, begin_evaluation), TAKT_END);
    EXPECT_ERROR(test_run_do(run, takt_step_begin), TAKT_INVALID, &run->error,
                 "the rows has nothing to learn in 1000 batches");
    test_run_destroy(run);
}

TEST(a_wrong_position_or_weight_is_named)
{
    static const struct {
        uint32_t cell, position;
        float weight;
        const char *text;
    } cases[] = {
        {4, 4, 1, "4 in the plane positions, at position 0 of sequence 1"},
        {2, 1, 1, "1 in the plane positions, at position 2 of sequence 0"},
        {7, UINT32_MAX, 1, "at position 3 of sequence 1"},
        {9, 0, -1, "the loss weight -1, at position 1 of sequence 2"},
        {9, 0, NAN, "the loss weight nan"},
        {9, 0, INFINITY, "the loss weight inf"},
    };
    test_run *run = test_run_create();
    memset(text, 0, MOST_CELLS);
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        clear_rows(run, 4);
        pack((example){0, 4, 0}, 1);
        pad_to(batch_cells(run));
        rows.positions[cases[i].cell] = cases[i].position;
        rows.weights[cases[i].cell] = cases[i].weight;
        start(run);
        EXPECT_ERROR(test_run_do(run, takt_step_begin), TAKT_INVALID, &run->error, cases[i].text);
    }
    test_run_destroy(run);
}

static unsigned calls;

/* The weighted mean of the positions. */
static void run_mean(const void *context, const takt_kernel_call *call)
{
    (void)context;
    const uint32_t *positions = call->operands[1];
    const float *weights = call->operands[2];
    for (size_t i = 0; i < rows.length; i++) {
        *(double *)call->operands[0] += (double)weights[i] * positions[i] / call->learnt_tokens;
    }
    calls++;
}

static void describe_mean(const void *context, takt_layer *layer, const takt_layer_info *info)
{
    (void)info;
    (void)takt_layer_weight(layer, &(takt_weight_spec){"w", .columns = 1});
    takt_operation mean = {.kernel = {TAKT_KERNEL_CUSTOM, .custom = context}};
    mean.operands[0] = takt_layer_loss(layer);
    mean.operands[1] = takt_layer_positions(layer);
    mean.operands[2] = takt_layer_loss_weights(layer);
    takt_layer_add(layer, TAKT_PASS_FORWARD, &mean);
}

TEST(a_model_of_ones_own_gets_the_count_and_blank_microbatches_are_skipped)
{
    static const takt_custom_kernel mean = {
        "mean", run_mean,
        .uses = {{TAKT_ACCESS_UPDATE, 8}, {TAKT_ACCESS_READ, 16}, {TAKT_ACCESS_READ, 16}}};
    test_run *run = test_run_create();
    run->config.model = (takt_model){.layer_count = 1, .describe = describe_mean, .context = &mean};
    /* In the second turn both replicas get the first batch of four. */
    for (uint32_t replicas = 1; replicas <= 2; replicas++) {
        use_axes(run, (axes){replicas, 1, 1, 1, 1, 4 * replicas});
        run->config.sync_input = replicas;
        clear_rows(run, 4);
        pack((example){0, 4, 3}, 1);
        pack((example){0, 3, 0}, 1);
        pad_to(16);
        start(run);
        CU_ASSERT_EQUAL(evaluate(run).evaluation.loss, (3 + 0 + 1 + 2) / 4.0);
        calls = 0;
        takt_statistics got = step(run);
        CU_ASSERT(got.loss == (3 + 0 + 1 + 2) / 4.0 && got.learnt_tokens == 4);
        CU_ASSERT_EQUAL(calls, 2 * replicas);
    }
    test_run_destroy(run);
}
