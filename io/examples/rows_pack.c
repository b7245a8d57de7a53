/* Packing. Pieces wait in a window. A row takes the oldest of them while there is plenty of room,
 * which keeps its content random, and ends with the one or two that fill it best. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/arena.h"
#include "arena/permute.h"
#include "io/disk/filesystem.h"
#include "io/examples/draft.h"
#include "io/examples/rows_cut.h"

enum {
    WINDOW = 512,
    BUFFER_BYTES = 16 << 10,
    MOST_LOST_PERCENT = 5
};

typedef struct waiting_piece {
    takt_piece piece;
    uint64_t arrival;
} waiting_piece;

typedef struct column {
    uint64_t offset, filled;
    unsigned char buffer[BUFFER_BYTES];
} column;

typedef struct packer {
    takt_rows *rows;
    uint64_t next_example;
    takt_piece rest; /* of the example that is being split */
    uint64_t arrivals, placed;
    uint32_t count, capacity;
    waiting_piece window[WINDOW]; /* shortest first, and among equals oldest last */
    column pieces, ends;
} packer;

static takt_status flush(const takt_rows *rows, column *to, takt_error *error)
{
    int result = takt_fs_write_all(rows->settings.examples->filesystem, rows->file, to->buffer,
                                   to->filled, to->offset);
    to->offset += to->filled;
    to->filled = 0;
    return result < 0 ? takt_fs_fail(error, result, "write a temporary table of the rows of",
                                     rows->settings.examples->name)
                      : TAKT_OK;
}

static takt_status append(const takt_rows *rows, column *to, const void *entry, size_t bytes,
                          takt_error *error)
{
    memcpy(to->buffer + to->filled, entry, bytes);
    to->filled += bytes;
    return to->filled == BUFFER_BYTES ? flush(rows, to, error) : TAKT_OK;
}

static takt_status take_example(packer *self, takt_error *error)
{
    takt_rows *rows = self->rows;
    const takt_rows_settings *settings = &rows->settings;
    uint64_t count = settings->examples->count;
    uint64_t index = self->next_example++;
    if (settings->progress.report && index % WINDOW == 0) {
        settings->progress.report(settings->progress.context, "packing", index, count);
    }
    if (settings->order == TAKT_ROWS_SHUFFLED) {
        index = takt_permute(takt_mix_text(settings->seed, "examples"), index, count);
    }
    takt_cut cut;
    takt_status status = takt_rows_cut(settings->examples, index, settings->length, &cut, error);
    self->rest = cut.kept;
    rows->split_count += cut.kept.positions > settings->length;
    rows->cut_count += cut.lost > 0 && cut.kept.positions > 0;
    rows->dropped_count += cut.kept.positions == 0;
    rows->lost_count += cut.lost;
    rows->whole_length = takt_max32(rows->whole_length, takt_rows_round(cut.wanted));
    return status;
}

/* How many of the window's pieces are at most this long. */
static uint32_t count_within(const packer *self, uint64_t positions)
{
    uint32_t low = 0;
    for (uint32_t high = self->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (self->window[middle].piece.positions <= positions) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static takt_status fill_window(packer *self, takt_error *error)
{
    const takt_rows_settings *settings = &self->rows->settings;
    takt_status status = TAKT_OK;
    while (status == TAKT_OK && self->count < self->capacity) {
        if (self->rest.positions > 0) {
            takt_piece piece = {self->rest.first, takt_min(self->rest.positions, settings->length)};
            self->rest.first += piece.positions;
            self->rest.positions -= piece.positions;
            uint32_t place = count_within(self, piece.positions - 1);
            waiting_piece *slot = &self->window[place];
            memmove(slot + 1, slot, (self->count++ - place) * sizeof *slot);
            *slot = (waiting_piece){piece, self->arrivals++};
        } else if (self->next_example < settings->examples->count) {
            status = take_example(self, error);
        } else {
            break;
        }
    }
    return status;
}

static uint32_t oldest(const packer *self)
{
    uint32_t found = 0;
    for (uint32_t i = 1; i < self->count; i++) {
        found = self->window[i].arrival < self->window[found].arrival ? i : found;
    }
    return found;
}

/* Of the first `fitting` pieces, the longer of the two that come nearest to `room`, or the one. */
static uint32_t best_fit(const packer *self, uint32_t fitting, uint64_t room)
{
    uint32_t best = fitting - 1;
    uint64_t best_sum = self->window[best].piece.positions;
    for (uint32_t low = 0, high = best; low < high && best_sum < room;) {
        uint64_t sum = self->window[low].piece.positions + self->window[high].piece.positions;
        if (sum > best_sum && sum <= room) {
            best = high;
            best_sum = sum;
        }
        low += sum <= room;
        high -= sum > room;
    }
    return count_within(self, self->window[best].piece.positions) - 1;
}

/* self->count if none fits. */
static uint32_t choose(const packer *self, uint64_t room)
{
    uint32_t fitting = count_within(self, room);
    if (fitting == 0) {
        return self->count;
    }
    uint32_t next = oldest(self);
    uint64_t reserve = self->window[self->count / 2].piece.positions * 3 / 2;
    bool is_first = room == self->rows->settings.length;
    return is_first || self->window[next].piece.positions + reserve <= room
               ? next
               : best_fit(self, fitting, room);
}

/* Leaves the window full, or empty if that was the last row. */
static takt_status pack_row(packer *self, takt_error *error)
{
    takt_rows *rows = self->rows;
    uint64_t room = rows->settings.length;
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && (i = choose(self, room)) < self->count;) {
        waiting_piece *slot = &self->window[i];
        takt_piece piece = slot->piece;
        memmove(slot, slot + 1, (--self->count - i) * sizeof *slot);
        room -= piece.positions;
        rows->position_count += piece.positions;
        rows->checksum = takt_mix_at(takt_mix_at(rows->checksum + rows->count, piece.first), room);
        self->placed++;
        status = append(rows, &self->pieces, &piece, sizeof piece, error);
        status = status == TAKT_OK ? fill_window(self, error) : status;
    }
    rows->count++;
    return status == TAKT_OK ? append(rows, &self->ends, &self->placed, sizeof self->placed, error)
                             : status;
}

static takt_status pack(packer *self, takt_error *error)
{
    takt_status status = fill_window(self, error);
    while (status == TAKT_OK && self->count > 0) {
        status = pack_row(self, error);
    }
    status = status == TAKT_OK ? flush(self->rows, &self->pieces, error) : status;
    return status == TAKT_OK ? flush(self->rows, &self->ends, error) : status;
}

static takt_status check_loss(const takt_rows *rows, takt_error *error)
{
    const takt_rows_settings *settings = &rows->settings;
    const takt_examples *examples = settings->examples;
    if (rows->lost_count <= takt_scale(examples->learnt_count, MOST_LOST_PERCENT, 100)) {
        return TAKT_OK;
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s %.600s would lose %" PRIu64 " of its %" PRIu64
                     " tokens to learn, which is over %d%%, since %" PRIu64 " of its %" PRIu64
                     " examples do not fit rows of %u tokens; give --seq %u, which holds them all, "
                     "or shorten them",
                     takt_named(settings->flag).text, examples->name, rows->lost_count,
                     examples->learnt_count, MOST_LOST_PERCENT,
                     rows->cut_count + rows->dropped_count, examples->count, settings->length,
                     rows->whole_length);
}

takt_status takt_rows_open(takt_rows *rows, const takt_rows_settings *settings, void *scratch,
                           size_t scratch_bytes, takt_error *error)
{
    const takt_examples *examples = settings->examples;
    bool shuffles = settings->order == TAKT_ROWS_SHUFFLED;
    *rows = (takt_rows){*settings, .checksum = shuffles ? takt_mix_at(settings->seed, 0) : 0,
                        .file = -1};
    rows->settings.flag = settings->flag ? settings->flag : "--data";
    if (settings->length == 0) {
        return takt_fail(error, TAKT_INVALID, "--seq is 0; give 1 or more");
    }
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    packer *self = TAKT_SCRATCH(&arena, packer, 1);
    if (!self) {
        return takt_scratch_exhausted(&arena, error);
    }
    self->rows = rows;
    self->capacity = settings->order == TAKT_ROWS_IN_ORDER ? 1 : WINDOW;
    self->ends.offset = takt_rows_ends_offset(settings);
    takt_status status =
        takt_examples_open_unnamed(examples->filesystem, settings->folder, &rows->file, error);
    status = status == TAKT_OK ? pack(self, error) : status;
    status = status == TAKT_OK ? check_loss(rows, error) : status;
    if (status != TAKT_OK) {
        takt_rows_close(rows);
        return status;
    }
    rows->learnt_count = examples->learnt_count - rows->lost_count;
    (void)snprintf(rows->identity, sizeof rows->identity,
                   "%" PRIu64 " examples, checksum %016" PRIx64 "%s", examples->count,
                   examples->checksum, shuffles ? "" : ", --no-shuffle");
    return TAKT_OK;
}

void takt_rows_close(takt_rows *rows)
{
    if (rows->file >= 0) {
        (void)takt_fs_close(rows->settings.examples->filesystem, rows->file);
    }
    rows->file = -1;
}
