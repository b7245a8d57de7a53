/* Rows as a run's data: which comes when, its planes, and the cursor that counts them. */
#include "arena/permute.h"
#include "arena/size.h"
#include "io/data/epochs.h"
#include "io/disk/filesystem.h"
#include "io/examples/rows_table.h"

/* An anchored token's loss weight, beside 1 for the others, and the share of its target that is the
 * frozen model's prediction. docs/recipe.md has the experiments. */
#define ANCHORED_WEIGHT 3.0F
#define FROZEN_SHARE 0.6F

enum {
    BUFFER_PIECES = 64,
    BUFFER_POSITIONS = 1024
};

/* As it lies at the start of a cursor. */
typedef struct cursor {
    uint64_t epoch;
    uint64_t row;      /* within a step, it may run past the last */
    uint64_t checksum; /* of the rows that it counts */
} cursor;

/* How far a row is written. */
typedef struct filling {
    const takt_row *row;
    uint32_t at;
} filling;

static void put(filling *self, uint32_t token, uint32_t target, uint32_t position)
{
    const takt_row *row = self->row;
    uint32_t at = self->at++;
    float weight = !(target & TAKT_TOKEN_LEARNT)  ? 0
                   : target & TAKT_TOKEN_ANCHORED ? ANCHORED_WEIGHT
                                                  : 1;
    if (row->tokens) {
        row->tokens[at] = token & TAKT_TOKEN_ID;
    }
    if (row->targets) {
        row->targets[at] = target & TAKT_TOKEN_ID;
    }
    if (row->loss_weights) {
        row->loss_weights[at] = weight;
    }
    if (row->anchors) {
        row->anchors[at] = target & TAKT_TOKEN_ANCHORED ? weight * FROZEN_SHARE : 0;
    }
    if (row->positions) {
        row->positions[at] = position;
    }
}

static takt_status fail_to_read(const takt_rows *rows, takt_status status, takt_error *error)
{
    return takt_fail(error, status,
                     "the temporary table of the rows of %s did not come back as it was written; "
                     "check the disk and the kernel's log",
                     rows->settings.examples->name);
}

static takt_status put_piece(const takt_rows *rows, filling *self, takt_piece piece,
                             takt_error *error)
{
    const takt_examples *examples = rows->settings.examples;
    if (piece.positions == 0 || piece.positions > rows->settings.length - self->at ||
        takt_size_add(piece.first, piece.positions) >= examples->token_count) {
        return fail_to_read(rows, TAKT_DAMAGED, error);
    }
    uint32_t tokens[BUFFER_POSITIONS + 1];
    takt_status status = TAKT_OK;
    for (uint32_t done = 0; status == TAKT_OK && done < piece.positions; done += BUFFER_POSITIONS) {
        uint64_t count = takt_min(BUFFER_POSITIONS, piece.positions - done);
        status = takt_examples_read(examples, piece.first + done, count + 1, tokens, error);
        for (uint32_t i = 0; status == TAKT_OK && i < count; i++) {
            put(self, tokens[i], tokens[i + 1], done + i);
        }
    }
    return status;
}

static takt_status read_table(const takt_rows *rows, void *memory, uint64_t bytes, uint64_t offset,
                              takt_error *error)
{
    const takt_filesystem *filesystem = rows->settings.examples->filesystem;
    return takt_fs_read_all(filesystem, rows->file, memory, bytes, offset) < 0
               ? fail_to_read(rows, TAKT_IO, error)
               : TAKT_OK;
}

static takt_status put_pieces(const takt_rows *rows, filling *self, uint64_t index,
                              takt_error *error)
{
    uint64_t ends[2] = {0};
    unsigned earlier = index > 0;
    takt_status status = read_table(
        rows, ends + 1 - earlier, (1 + earlier) * sizeof ends[0],
        takt_rows_ends_offset(&rows->settings) + (index - earlier) * sizeof ends[0], error);
    if (status == TAKT_OK && ends[0] >= ends[1]) {
        return fail_to_read(rows, TAKT_DAMAGED, error);
    }
    takt_piece pieces[BUFFER_PIECES] = {0};
    for (uint64_t next = ends[0]; status == TAKT_OK && next < ends[1]; next += BUFFER_PIECES) {
        uint64_t count = takt_min(BUFFER_PIECES, ends[1] - next);
        status = read_table(rows, pieces, count * sizeof *pieces, next * sizeof *pieces, error);
        for (uint64_t i = 0; status == TAKT_OK && i < count; i++) {
            status = put_piece(rows, self, pieces[i], error);
        }
    }
    return status;
}

takt_status takt_rows_read(const takt_rows *rows, uint64_t epoch, uint64_t number,
                           const takt_row *row, takt_error *error)
{
    const takt_rows_settings *settings = &rows->settings;
    filling self = {.row = row};
    takt_status status = TAKT_OK;
    if (number < rows->count) {
        uint64_t key = takt_mix_at(takt_mix_text(settings->seed, "rows"), epoch);
        bool shuffles = settings->order == TAKT_ROWS_SHUFFLED;
        status = put_pieces(rows, &self, shuffles ? takt_permute(key, number, rows->count) : number,
                            error);
    }
    while (self.at < settings->length) {
        put(&self, 0, 0, 0);
    }
    return status;
}

static void *plane_of(const takt_batch *batch, const char *name, uint32_t sequence)
{
    uint64_t bytes = (uint64_t)batch->length * sizeof(uint32_t);
    char *values = takt_batch_plane(batch, name, bytes);
    return values ? values + sequence * bytes : NULL;
}

static takt_status read_batch(void *context, const takt_batch *batch, takt_error *error)
{
    const takt_rows *rows = context;
    const takt_rows_settings *settings = &rows->settings;
    if (batch->length != settings->length) {
        return takt_fail(error, TAKT_INVALID,
                         "--seq is %u, but %s was packed into rows of %u; make them agree",
                         batch->length, settings->examples->name, settings->length);
    }
    cursor at;
    memcpy(&at, batch->cursor, sizeof at);
    if (settings->epochs > 0 && at.epoch >= settings->epochs) {
        return TAKT_END;
    }
    for (uint32_t i = 0; !batch->passed_over && i < batch->sequences; i++) {
        takt_row row = {plane_of(batch, "tokens", i), plane_of(batch, "targets", i),
                        plane_of(batch, "loss_weights", i), plane_of(batch, "positions", i),
                        plane_of(batch, "anchors", i)};
        takt_status status = takt_rows_read(rows, at.epoch, at.row + i, &row, error);
        if (status != TAKT_OK) {
            return status;
        }
    }
    at.row += batch->sequences;
    bool ends_epoch = batch->after == 0 && at.row >= rows->count;
    at = (cursor){at.epoch + ends_epoch, ends_epoch ? 0 : at.row, rows->checksum};
    memcpy(batch->cursor, &at, sizeof at);
    return TAKT_OK;
}

static uint64_t steps_left(void *context, const unsigned char *place, uint64_t step_sequences)
{
    const takt_rows *rows = context;
    cursor at;
    memcpy(&at, place, sizeof at);
    return takt_epoch_steps_left(rows->settings.epochs, at.epoch, rows->count,
                                 takt_excess(rows->count, at.row), step_sequences);
}

/* In other rows nothing tells which examples the epoch has had, so it starts again. */
static takt_data_fit resume(void *context, const takt_data_past *past)
{
    const takt_rows *rows = context;
    if (strcmp(past->identity, rows->identity) != 0) {
        return TAKT_DATA_OTHER;
    }
    cursor at;
    memcpy(&at, past->cursor, sizeof at);
    if (at.row == 0 || at.checksum == rows->checksum) {
        return TAKT_DATA_SAME;
    }
    at.row = 0;
    memcpy(past->cursor, &at, sizeof at);
    return TAKT_DATA_REORDERED;
}

takt_data takt_data_from_rows(takt_rows *rows)
{
    return (takt_data){
        .read = read_batch,
        .context = rows,
        .name = rows->settings.examples->name,
        .identity = rows->identity,
        .resume = resume,
        .resume_context = rows,
        .blocks = true,
        .steps_left = rows->settings.epochs > 0 ? steps_left : NULL,
        .epoch_sequences = rows->count,
    };
}
