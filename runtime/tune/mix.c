#include "runtime/tune/mix.h"

#include <math.h>

#include "arena/mix.h"
#include "io/examples/draft.h"
#include "io/examples/rows_cut.h"

enum {
    BUFFER_TOKENS = 1024
};

/* It gets the tokenizer's marks of the pool, so that `takt train` takes the file. */
static takt_status open_draft(takt_draft **draft, const takt_night *night, const takt_pool *pool,
                              takt_arena *scratch, takt_error *error)
{
    takt_draft *self = *draft = TAKT_SCRATCH(scratch, takt_draft, 1);
    if (!self) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_prepared_header source = {0};
    self->filesystem = night->run.filesystem;
    self->folder = night->run.path;
    self->file = -1;
    int result = takt_fs_read_all(self->filesystem, pool->examples.file, &source, sizeof source, 0);
    self->header.spellings = source.spellings;
    self->header.encoder = source.encoder;
    return result < 0 ? takt_fs_fail(error, result, "read tokens in", self->folder)
                      : takt_draft_open(self, error);
}

static takt_status close_draft(takt_draft *draft, takt_status status, const takt_folder *file,
                               takt_examples *examples, takt_error *error)
{
    takt_examples_close(examples);
    *examples = (takt_examples){
        .name = file->path, .filesystem = file->filesystem, .file = draft ? draft->file : -1};
    if (!draft || status != TAKT_OK) {
        return status;
    }
    status = takt_draft_finish(draft, &(takt_prepared_section){0}, error);
    return status == TAKT_OK ? takt_prepared_adopt(examples, &draft->header, error) : status;
}

/* Adds the piece as an example. With a trial, it also notes which tokens count. */
static takt_status add_piece(takt_draft *draft, const takt_examples *from, takt_piece piece,
                             uint32_t marks, takt_trial *trial, takt_error *error)
{
    uint32_t tokens[BUFFER_TOKENS];
    uint64_t place = 0;
    takt_status status = TAKT_OK;
    for (uint64_t done = 0; status == TAKT_OK && done <= piece.positions; done += BUFFER_TOKENS) {
        uint64_t count = takt_min(BUFFER_TOKENS, piece.positions + 1 - done);
        status = takt_examples_read(from, piece.first + done, count, tokens, error);
        for (uint64_t i = 0; status == TAKT_OK && i < count; i++) {
            uint32_t token = tokens[i] & ~TAKT_TOKEN_LAST & ~(done + i ? 0 : TAKT_TOKEN_LEARNT);
            status = takt_draft_add(draft, token | marks, error);
            if (trial) {
                bool counts = takt_trial_weighs(trial->kind, token, &place);
                trial->tokens += counts;
                trial->hash = takt_mix_at(trial->hash + counts, token & TAKT_TOKEN_ID);
            }
        }
    }
    if (status == TAKT_OK) {
        takt_draft_end_example(draft);
    }
    return status;
}

static takt_status add_draw(const takt_night *night, takt_draft *draft, takt_draw *draw,
                            uint32_t length, takt_error *error)
{
    takt_status status = TAKT_OK;
    draw->cut_count = draw->dropped_count = 0;
    for (uint64_t i = 0; status == TAKT_OK && draw->count > 0 && i < draw->taken; i++) {
        uint32_t index = draw->items[i % draw->count].index;
        takt_cut cut = {0};
        status = takt_rows_cut(&draw->pool->examples, index, length, &cut, error);
        bool is_kept = cut.kept.positions > 0;
        if (status == TAKT_OK && is_kept) {
            status = add_piece(draft, &draw->pool->examples, cut.kept, draw->marks, NULL, error);
        }
        status = status == TAKT_OK ? takt_night_pulse(night, "mixing the examples", i, draw->taken)
                                   : status;
        draw->cut_count += i < draw->count && is_kept && cut.lost > 0;
        draw->dropped_count += i < draw->count && !is_kept;
        if (draw->is_written) {
            draw->is_written[index] = is_kept;
        }
    }
    return status;
}

takt_status takt_mix_training(takt_night *night, takt_draw draws[TAKT_DRAW_KINDS], uint32_t length,
                              takt_arena scratch, takt_error *error)
{
    takt_draft *draft = NULL;
    takt_status status = open_draft(&draft, night, draws->pool, &scratch, error);
    for (unsigned kind = 0; status == TAKT_OK && kind < TAKT_DRAW_KINDS; kind++) {
        status = add_draw(night, draft, &draws[kind], length, error);
    }
    return close_draft(draft, status, &night->training_file, &night->training, error);
}

static takt_status find_window(const takt_examples *examples, uint64_t index, uint32_t length,
                               takt_piece *window, takt_error *error)
{
    uint64_t first = 0;
    uint64_t count = 0;
    uint64_t unlearnt = 0;
    takt_status status = takt_examples_locate(examples, index, &first, &count, error);
    for (bool is_found = count <= length + 1; status == TAKT_OK && !is_found && unlearnt < count;) {
        uint32_t tokens[BUFFER_TOKENS];
        uint64_t part = takt_min(BUFFER_TOKENS, count - unlearnt);
        status = takt_examples_read(examples, first + unlearnt, part, tokens, error);
        for (uint64_t i = 0; status == TAKT_OK && !is_found && i < part; i++) {
            is_found = tokens[i] & TAKT_TOKEN_LEARNT;
            unlearnt += !is_found;
        }
    }
    uint64_t skipped =
        takt_min(takt_excess(unlearnt, length - length / 4), takt_excess(count, length + 1));
    *window = (takt_piece){first + skipped, takt_min(count - 1, length)};
    return status;
}

takt_status takt_mix_judged(takt_night *night, const takt_draw draws[TAKT_DRAW_KINDS],
                            takt_arena scratch, takt_error *error)
{
    takt_work *work = &night->work;
    takt_draft *draft = NULL;
    takt_status status = open_draft(&draft, night, draws->pool, &scratch, error);
    for (uint32_t kind = 0; kind < TAKT_DRAW_KINDS; kind++) {
        const takt_draw *draw = &draws[kind];
        uint64_t count =
            takt_min(takt_min(draw->taken, draw->count), TAKT_MOST_TRIALS / TAKT_DRAW_KINDS);
        for (uint64_t i = 0; status == TAKT_OK && i < count; i++) {
            const takt_examples *from = &draw->pool->examples;
            takt_trial *trial = &work->trials[work->trial_count++];
            *trial = (takt_trial){.kind = kind, .frozen = NAN, .before = NAN, .after = NAN};
            takt_piece window = {0};
            status = find_window(from, draw->items[i].index, work->sequence_length, &window, error);
            status = status == TAKT_OK ? add_piece(draft, from, window, 0, trial, error) : status;
        }
    }
    return close_draft(draft, status, &night->judged_file, &night->judged, error);
}
