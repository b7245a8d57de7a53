#include <stdlib.h>
#include <string.h>

#include "io/examples/draft.h"
#include "takt_rows.h"
#include "test/support/test.h"

/* Each token's id is one more than its place among all tokens, so a row says where it is from. */
typedef struct corpus {
    takt_examples examples;
    uint32_t *tokens;
    uint32_t count;
} corpus;

enum {
    MOST_TOKENS = 1 << 19
};

static corpus *corpus_begin(void)
{
    corpus *self = test_memory(sizeof *self);
    self->tokens = test_memory(MOST_TOKENS * sizeof *self->tokens);
    return self;
}

static void add(corpus *self, uint32_t count, uint32_t marks, uint32_t last_marks)
{
    REQUIRE(self->count + count <= MOST_TOKENS);
    for (uint32_t i = 0; i < count; i++, self->count++) {
        self->tokens[self->count] = (self->count + 1) | marks | (i + 1 == count ? last_marks : 0);
    }
}

static void add_exchange(corpus *self, uint32_t question, uint32_t answer, bool is_last)
{
    add(self, question, 0, TAKT_TOKEN_ENDS_TURN);
    add(self, answer, TAKT_TOKEN_LEARNT, TAKT_TOKEN_ENDS_TURN | (is_last ? TAKT_TOKEN_LAST : 0));
}

static void add_document(corpus *self, uint32_t count)
{
    add(self, 1, TAKT_TOKEN_DOCUMENT, 0);
    add(self, count - 1, TAKT_TOKEN_DOCUMENT | TAKT_TOKEN_LEARNT, TAKT_TOKEN_LAST);
}

static void corpus_end(corpus *self)
{
    takt_draft *draft = test_memory(sizeof *draft);
    takt_error error;
    draft->folder = test_folder();
    REQUIRE_OK(takt_draft_open(draft, &error), &error);
    for (uint32_t i = 0; i < self->count; i++) {
        REQUIRE(takt_draft_add(draft, self->tokens[i], &error) == TAKT_OK);
    }
    REQUIRE_OK(takt_draft_finish(draft, &(takt_prepared_section){0}, &error), &error);
    self->examples = (takt_examples){.name = "corpus", .file = draft->file};
    REQUIRE_OK(takt_prepared_adopt(&self->examples, &draft->header, &error), &error);
}

static corpus *short_chats(uint32_t count, uint32_t least, uint32_t most)
{
    uint64_t random = test_seed();
    corpus *self = corpus_begin();
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tokens = least + test_below(&random, most - least + 1);
        add_exchange(self, tokens / 2, tokens - tokens / 2, true);
    }
    corpus_end(self);
    return self;
}

static takt_status open_rows(takt_rows *rows, corpus *data, takt_rows_settings settings,
                             takt_error *error)
{
    settings.examples = &data->examples;
    settings.folder = test_folder();
    return takt_rows_open(rows, &settings, test_memory(TAKT_ROWS_SCRATCH_BYTES),
                          TAKT_ROWS_SCRATCH_BYTES, error);
}

static takt_row new_row(uint32_t length)
{
    size_t bytes = length * sizeof(uint32_t);
    return (takt_row){test_memory(bytes), test_memory(bytes), test_memory(bytes),
                      test_memory(bytes), .anchors = NULL};
}

/* Checks every plane of an epoch, and gives how often each token was learnt, by its place. */
static uint8_t *tally_epoch(const takt_rows *rows, const corpus *data, uint64_t epoch)
{
    uint32_t length = rows->settings.length;
    uint8_t *learnt = test_memory(data->count);
    takt_row row = new_row(length);
    takt_error error;
    uint64_t wrong = 0;
    uint64_t used = 0;
    for (uint64_t number = 0; number <= rows->count; number++) {
        REQUIRE_OK(takt_rows_read(rows, epoch, number, &row, &error), &error);
        wrong += (row.tokens[0] != 0) != (number < rows->count);
        for (uint32_t i = 0; i < length; i++) {
            uint32_t id = row.tokens[i];
            if (id == 0) {
                wrong += row.targets[i] != 0 || row.loss_weights[i] != 0 || row.positions[i] != 0;
                continue;
            }
            bool starts = id == 1 || (data->tokens[id - 2] & TAKT_TOKEN_LAST);
            bool may_start = starts || (data->tokens[id - 1] & TAKT_TOKEN_DOCUMENT);
            bool follows = i > 0 && id == row.tokens[i - 1] + 1 && !starts &&
                           row.positions[i] == row.positions[i - 1] + 1;
            wrong += !(row.positions[i] == 0 ? may_start : follows);
            wrong += row.targets[i] != id + 1 || (data->tokens[id - 1] & TAKT_TOKEN_LAST);
            wrong += row.loss_weights[i] != (data->tokens[id] & TAKT_TOKEN_LEARNT ? 1.0F : 0.0F);
            learnt[id] = (uint8_t)(learnt[id] + (row.loss_weights[i] != 0));
            used++;
        }
    }
    CU_ASSERT_EQUAL(wrong, 0);
    CU_ASSERT_EQUAL(used, rows->position_count);
    return learnt;
}

TEST(each_epoch_learns_every_token_once_that_lies_in_a_turn_that_fits)
{
    uint64_t random = test_seed();
    for (uint32_t round = 0; round < 24; round++) {
        uint32_t length = 24 + test_below(&random, round % 8 == 0 ? 3000 : 100);
        corpus *data = corpus_begin();
        add_document(data, 60 * length);
        add_document(data, length + 1 + round % 2);
        for (uint32_t left = 1 + test_below(&random, 30000 / length); left > 0; left--) {
            if (test_below(&random, 8) == 0) {
                add_document(data, 2 + test_below(&random, 3 * length));
            }
            uint32_t most = test_below(&random, 40) == 0 ? length * 2 / 3 : length / 6;
            for (uint32_t turns = 1 + test_below(&random, 3); turns > 0; turns--) {
                add_exchange(data, 1 + test_below(&random, most), 1 + test_below(&random, most),
                             turns == 1);
            }
        }
        corpus_end(data);
        takt_rows rows;
        takt_error error;
        takt_rows_settings settings = {.length = length, .order = round % 3, .seed = round};
        REQUIRE_OK(open_rows(&rows, data, settings, &error), &error);
        const uint8_t *learnt = tally_epoch(&rows, data, round % 5);
        uint64_t wrong = 0;
        uint64_t lost = 0;
        for (uint32_t i = 0, start = 0; i < data->count; i++) {
            uint32_t end = i;
            while (!(data->tokens[end] & (TAKT_TOKEN_DOCUMENT | TAKT_TOKEN_ENDS_TURN))) {
                end++;
            }
            bool fits = (data->tokens[i] & TAKT_TOKEN_DOCUMENT) || end - start <= length;
            bool is_learnt = data->tokens[i] & TAKT_TOKEN_LEARNT;
            wrong += learnt[i] != (is_learnt && fits);
            lost += is_learnt && !fits;
            start = data->tokens[i] & TAKT_TOKEN_LAST ? i + 1 : start;
        }
        CU_ASSERT_EQUAL(wrong, 0);
        CU_ASSERT_EQUAL(rows.lost_count, lost);
        CU_ASSERT_EQUAL(rows.learnt_count + lost, data->examples.learnt_count);
        takt_rows_close(&rows);
        takt_examples_close(&data->examples);
    }
}

TEST(rows_are_nearly_full)
{
    const uint32_t cases[][3] = {{40, 80, 256}, {10, 250, 256}, {4, 12, 512}, {100, 400, 1024}};
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        corpus *data = short_chats(1500, cases[i][0], cases[i][1]);
        takt_rows rows;
        takt_error error;
        REQUIRE_OK(open_rows(&rows, data, (takt_rows_settings){.length = cases[i][2]}, &error),
                   &error);
        CU_ASSERT((double)rows.position_count >= 0.96 * (double)(rows.count - 1) * cases[i][2]);
        takt_rows_close(&rows);
        takt_examples_close(&data->examples);
    }
}

/* Of the examples that follow one another in an epoch, how many did so in the file. */
static uint64_t count_neighbours(corpus *data, takt_rows_settings settings, uint64_t epoch,
                                 uint64_t *order)
{
    takt_rows rows;
    takt_error error;
    settings.length = 64;
    REQUIRE_OK(open_rows(&rows, data, settings, &error), &error);
    takt_row row = new_row(settings.length);
    uint64_t count = 0;
    uint32_t last_target = 0;
    for (uint64_t number = 0; number < rows.count; number++) {
        REQUIRE_OK(takt_rows_read(&rows, epoch, number, &row, &error), &error);
        for (uint32_t i = 0; i < settings.length && row.tokens[i] != 0; i++) {
            count += row.positions[i] == 0 && row.tokens[i] == last_target + 1;
            last_target = row.targets[i];
            *order = takt_mix_at(*order, last_target);
        }
    }
    takt_rows_close(&rows);
    return count;
}

TEST(the_seed_and_the_epoch_shuffle_examples_unless_their_order_is_kept)
{
    corpus *data = short_chats(2000, 5, 30);
    uint64_t orders[6] = {0};
    const takt_rows_settings kept = {.order = TAKT_ROWS_IN_ORDER, .seed = 3};
    CU_ASSERT_EQUAL(count_neighbours(data, kept, 0, &orders[0]), 2000);
    CU_ASSERT_EQUAL(count_neighbours(data, kept, 1, &orders[1]), 2000);
    CU_ASSERT(count_neighbours(data, (takt_rows_settings){.seed = 1}, 0, &orders[2]) < 20);
    CU_ASSERT(count_neighbours(data, (takt_rows_settings){.seed = 1}, 0, &orders[3]) < 20);
    CU_ASSERT(count_neighbours(data, (takt_rows_settings){.seed = 1}, 1, &orders[4]) < 20);
    CU_ASSERT(count_neighbours(data, (takt_rows_settings){.seed = 2}, 0, &orders[5]) < 20);
    CU_ASSERT(orders[2] == orders[3] && orders[2] != orders[4] && orders[2] != orders[5]);
    takt_examples_close(&data->examples);
}

/* Checkpoints in the middle of an epoch go on only in the same rows. */
TEST(the_packing_of_a_release_stays)
{
    corpus *data = corpus_begin();
    for (uint32_t i = 0; i < 1000; i++) {
        add_exchange(data, 1 + i * 7 % 23, 1 + i * 5 % 31, true);
    }
    corpus_end(data);
    uint64_t order = 0;
    (void)count_neighbours(data, (takt_rows_settings){.seed = 7}, 2, &order);
    CU_ASSERT_EQUAL(order, 0x83b076636e24b46U);
    takt_examples_close(&data->examples);
}

TEST(a_loss_of_five_percent_is_counted_and_more_is_refused_with_the_length_that_fits)
{
    for (uint32_t lost = 50; lost <= 51; lost++) {
        corpus *data = corpus_begin();
        for (uint32_t i = 0; i < 93; i++) {
            add_exchange(data, 5, 10, true);
        }
        add_exchange(data, 13, 20, false); /* it just fits */
        add_exchange(data, 1, lost - 10, true);
        add_exchange(data, 150, 10, true);
        corpus_end(data);
        takt_rows rows;
        takt_error error;
        takt_status status = open_rows(&rows, data, (takt_rows_settings){.length = 32}, &error);
        if (lost == 50) {
            REQUIRE_OK(status, &error);
            CU_ASSERT(rows.cut_count == 1 && rows.dropped_count == 1 && rows.lost_count == 50);
            CU_ASSERT_EQUAL(rows.whole_length, 192);
        } else {
            EXPECT_ERROR(status, TAKT_INVALID, &error, "give --seq 192");
            CU_ASSERT(rows.file < 0);
        }
        takt_rows_close(&rows);
        takt_examples_close(&data->examples);
    }
}

TEST(the_survey_tells_an_outlier_from_the_rest)
{
    corpus *data = corpus_begin();
    for (uint32_t i = 0; i < 200; i++) {
        add_exchange(data, 29, 100, true);
    }
    add_exchange(data, 5000, 121, true);
    corpus_end(data);
    takt_row_lengths lengths;
    takt_error error;
    REQUIRE_OK(takt_rows_survey(&lengths, &data->examples, (takt_progress){0},
                                test_memory(TAKT_ROWS_SCRATCH_BYTES), TAKT_ROWS_SCRATCH_BYTES,
                                &error),
               &error);
    CU_ASSERT(lengths.whole == 5120 && lengths.most == 128 && lengths.packing == 576);
    takt_examples_close(&data->examples);
}

/* Gives the learnt tokens of a step of two microbatches, or 0 at the data's end. */
static uint64_t take_step(const takt_data *data, unsigned char *cursor, uint32_t size)
{
    float weights[8 * 64];
    uint64_t learnt = 0;
    takt_error error;
    for (uint32_t before = 0; before < 2 * size; before += size) {
        takt_batch_slot slot = {"loss_weights", 64 * sizeof(float), .values = weights};
        takt_batch batch = {.sequences = size, .length = 64, .slots = &slot, .slot_count = 1};
        batch.cursor = cursor;
        batch.before = before;
        batch.after = size - before;
        takt_status status = data->read(data->context, &batch, &error);
        REQUIRE(status == TAKT_OK || (status == TAKT_END && before == 0));
        if (status == TAKT_END) {
            return 0;
        }
        for (uint32_t i = 0; i < size * 64; i++) {
            learnt += weights[i] != 0;
        }
    }
    return learnt;
}

TEST(the_steps_that_are_left_take_each_epoch_whole_however_the_batch_changes)
{
    uint64_t random = test_seed();
    corpus *chats = short_chats(150, 5, 30);
    takt_rows rows;
    takt_error error;
    REQUIRE_OK(open_rows(&rows, chats, (takt_rows_settings){.length = 64, .epochs = 3}, &error),
               &error);
    takt_data data = takt_data_from_rows(&rows);
    for (uint32_t round = 0; round < 20; round++) {
        unsigned char cursor[TAKT_CURSOR_BYTES] = {0};
        uint64_t learnt = 0;
        for (uint32_t steps = test_below(&random, 8); steps > 0; steps--) {
            learnt += take_step(&data, cursor, 1 + test_below(&random, 8));
        }
        uint32_t size = 1 + test_below(&random, 8);
        uint64_t left = data.steps_left(data.context, cursor, 2 * (uint64_t)size);
        for (uint64_t more = 0; (more = take_step(&data, cursor, size)) > 0; left--) {
            learnt += more;
        }
        CU_ASSERT_EQUAL(left, 0);
        CU_ASSERT_EQUAL(learnt, 3 * chats->examples.learnt_count);
    }
    takt_rows_close(&rows);
    takt_examples_close(&chats->examples);
}
