/* Where long conversations end, and what that costs at each length of row. */
#include "io/examples/rows_cut.h"

#include "arena/arena.h"

enum {
    UNIT = 64,
    LONGEST = 1 << 24,
    BUCKETS = 4096,
    BUFFER_TOKENS = 1024,
    REPORTED_EXAMPLES = 512,
    /* Rows of a few examples each fill well. Short ones make thin products, and in long ones a
     * document's attention costs more than the rest. */
    EXAMPLES_IN_ROW = 4,
    SHORTEST_PACKED = 256,
    LONGEST_PACKED = 2048,
    LONGEST_FOR_DOCUMENTS = 1024
};

uint32_t takt_rows_round(uint64_t positions)
{
    return (uint32_t)takt_round_up(takt_min(positions, LONGEST), UNIT);
}

/* Gets each turn with something to learn, and the positions from the example's start to its end. */
typedef void turn_visitor(void *context, uint64_t positions, uint64_t learnt);

/* A document has no turns. */
static takt_status visit_turns(const takt_examples *examples, takt_piece example,
                               turn_visitor *visit, void *context, bool *is_document,
                               takt_error *error)
{
    uint32_t tokens[BUFFER_TOKENS];
    uint64_t learnt = 0;
    for (uint64_t start = 0; start <= example.positions; start += BUFFER_TOKENS) {
        uint64_t count = takt_min(BUFFER_TOKENS, example.positions + 1 - start);
        takt_status status =
            takt_examples_read(examples, example.first + start, count, tokens, error);
        *is_document = status == TAKT_OK && (tokens[0] & TAKT_TOKEN_DOCUMENT);
        if (status != TAKT_OK || *is_document) {
            return status;
        }
        for (uint64_t i = 0; i < count; i++) {
            learnt += (tokens[i] & TAKT_TOKEN_LEARNT) != 0;
            if (learnt > 0 && (tokens[i] & (TAKT_TOKEN_ENDS_TURN | TAKT_TOKEN_LAST))) {
                visit(context, start + i, learnt);
                learnt = 0;
            }
        }
    }
    return TAKT_OK;
}

static takt_status locate(const takt_examples *examples, uint64_t index, takt_piece *example,
                          takt_error *error)
{
    uint64_t count = 1;
    takt_status status = takt_examples_locate(examples, index, &example->first, &count, error);
    example->positions = count - 1;
    return status;
}

typedef struct cutting {
    takt_cut *cut;
    uint32_t length;
} cutting;

static void cut_turn(void *context, uint64_t positions, uint64_t learnt)
{
    const cutting *self = context;
    if (positions <= self->length) {
        self->cut->kept.positions = positions;
    } else {
        self->cut->lost += learnt;
        self->cut->wanted = positions;
    }
}

takt_status takt_rows_cut(const takt_examples *examples, uint64_t index, uint32_t length,
                          takt_cut *cut, takt_error *error)
{
    takt_piece example = {0};
    takt_status status = locate(examples, index, &example, error);
    *cut = (takt_cut){.kept.first = example.first};
    bool is_whole = example.positions <= length;
    if (status == TAKT_OK && !is_whole) {
        status =
            visit_turns(examples, example, cut_turn, &(cutting){cut, length}, &is_whole, error);
    }
    cut->kept.positions = is_whole ? example.positions : cut->kept.positions;
    return status;
}

typedef struct survey {
    uint64_t learnt[BUCKETS]; /* by the least row that holds them, in units */
    uint64_t longest;
} survey;

static void count_turn(void *context, uint64_t positions, uint64_t learnt)
{
    survey *self = context;
    self->learnt[takt_min(takt_divide_up(positions, UNIT), BUCKETS - 1)] += learnt;
    self->longest = takt_max(self->longest, positions);
}

takt_status takt_rows_survey(takt_row_lengths *lengths, const takt_examples *examples,
                             takt_progress progress, void *scratch, size_t scratch_bytes,
                             takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    survey *self = TAKT_SCRATCH(&arena, survey, 1);
    if (!self) {
        return takt_scratch_exhausted(&arena, error);
    }
    uint64_t wanted_sum = 0;
    for (uint64_t index = 0; index < examples->count; index++) {
        takt_piece example = {0};
        bool is_document = false;
        if (progress.report && index % REPORTED_EXAMPLES == 0) {
            progress.report(progress.context, "measuring the examples", index, examples->count);
        }
        takt_status status = locate(examples, index, &example, error);
        if (status == TAKT_OK) {
            status = visit_turns(examples, example, count_turn, self, &is_document, error);
        }
        if (status != TAKT_OK) {
            return status;
        }
        wanted_sum += takt_min(EXAMPLES_IN_ROW * example.positions,
                               is_document ? LONGEST_FOR_DOCUMENTS : LONGEST_PACKED);
    }
    uint64_t bucket = BUCKETS - 1;
    for (uint64_t lost = self->learnt[bucket];
         bucket > 1 && lost <= examples->learnt_count / 100;) {
        lost += self->learnt[--bucket];
    }
    uint64_t packing = takt_max(wanted_sum / takt_max(examples->count, 1), SHORTEST_PACKED);
    lengths->whole = takt_rows_round(takt_max(self->longest, 1));
    lengths->most = bucket == BUCKETS - 1 ? lengths->whole : (uint32_t)bucket * UNIT;
    lengths->packing = takt_rows_round(takt_min(packing, examples->token_count - examples->count));
    return TAKT_OK;
}
