/* Reading weights from the model's files: once into their places, and in every step. */
#include <string.h>

#include "arena/mix.h"
#include "arena/poison.h"
#include "board/thread.h"
#include "runtime/execute/file_weights.h"

enum {
    PIECE_VALUES = 512,
    MARKED_ROWS = 4096 /* that a lookup goes over at a time */
};

/* Copies to this far into the place where the weight rests. */
static takt_status put(takt_file_weights *self, const takt_file_weight *weight, uint64_t offset,
                       const void *data, uint64_t bytes, takt_error *error)
{
    offset += weight->address;
    if (weight->region == TAKT_REGION_MEMORY) {
        return takt_board_write(self->board, takt_board_block(self->board) + offset, data, bytes,
                                error);
    }
    unsigned char *base =
        weight->region == TAKT_REGION_SHARED ? self->world : self->program->host_slots;
    memcpy(base + offset, data, bytes);
    return TAKT_OK;
}

/* The most of the rows that one fetch gets from this far in: whole rows, of one block. */
static uint64_t fetch_limit(const takt_file_weights *self, const takt_file_rows *rows,
                            uint64_t offset)
{
    uint64_t window = takt_weight_reader_window(&self->reader);
    uint64_t stretch = rows->block_bytes ? rows->block_bytes : rows->bytes;
    return takt_min(window - window % rows->stored.row_bytes, stretch - offset % stretch);
}

static takt_file_block *block_at(const takt_file_weights *self, const takt_file_rows *rows,
                                 uint64_t offset)
{
    return &self->blocks[rows->first_block + offset / rows->block_bytes];
}

static takt_status fetch(takt_file_weights *self, const takt_file_rows *rows, uint64_t offset,
                         uint64_t bytes, const unsigned char **data, takt_error *error)
{
    atomic_fetch_add(&self->moved, 1);
    takt_mapped_block place = {rows->offset, rows->file};
    if (rows->block_bytes > 0) {
        place = block_at(self, rows, offset)->place;
        offset %= rows->block_bytes;
    }
    return takt_weight_reader_fetch(&self->reader, place.file, place.offset + offset, bytes, data,
                                    error);
}

static takt_status load_matrix(takt_file_weights *self, const takt_file_weight *weight,
                               takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint64_t done = 0, bytes = 0; status == TAKT_OK && done < weight->rows.bytes;
         done += bytes) {
        bytes = fetch_limit(self, &weight->rows, done);
        const unsigned char *data = NULL;
        status = fetch(self, &weight->rows, done, bytes, &data, error);
        status = status == TAKT_OK ? put(self, weight, done, data, bytes, error) : status;
    }
    return status;
}

static takt_status load_vector(takt_file_weights *self, const takt_file_weight *weight,
                               takt_rectangle part, takt_error *error)
{
    const unsigned char *data = NULL;
    takt_status status = fetch(self, &weight->rows, 0, weight->rows.bytes, &data, error);
    for (uint32_t done = 0; status == TAKT_OK && done < part.columns; done += PIECE_VALUES) {
        float values[PIECE_VALUES];
        uint32_t count = takt_min32(PIECE_VALUES, part.columns - done);
        for (uint32_t i = 0; i < count; i++) {
            values[i] = takt_vector_element(data, weight->rows.stored, weight->rows.values,
                                            part.column + done + i);
        }
        status = put(self, weight, done * sizeof(float), values, count * sizeof(float), error);
    }
    return status;
}

takt_status takt_file_weights_load(takt_file_weights *self, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < self->weight_count; i++) {
        const takt_file_weight *weight = &self->weights[i];
        const takt_weight_entry *entry = &self->program->weights[i];
        if (weight->region == TAKT_REGION_FILE ||
            (weight->region == TAKT_REGION_SHARED &&
             atomic_exchange((atomic_uchar *)self->world + weight->claim, 1))) {
            continue;
        }
        status = entry->shape.dimensions == 2 ? load_matrix(self, weight, error)
                                              : load_vector(self, weight, entry->part, error);
    }
    return status;
}

/* `stored_row` counts from the start of the part, in the file's order. */
static uint64_t digest_row(const takt_weight_entry *entry, const takt_file_rows *rows,
                           uint32_t stored_row, const unsigned char *data)
{
    const takt_stored stored = rows->stored;
    const takt_tiling tiled = stored.tiled_rows;
    const takt_stored back = {.row_bytes = 1,
                              .tiled_rows = {tiled.first, tiled.size, tiled.members, tiled.groups}};
    stored_row = (uint32_t)takt_stored_row_offset(back, 1, stored_row);
    uint32_t place = stored.paired_rows ? stored_row % stored.paired_rows : 0;
    uint64_t row = stored_row - place + place / 2 + place % 2 * (stored.paired_rows / 2);
    uint64_t first = (entry->part.row + row) * entry->shape.columns + entry->part.column;
    uint64_t key = takt_mix_text(TAKT_PLANE_WEIGHT, entry->name);
    uint64_t sum = 0;
    for (uint32_t done = 0; done < entry->part.columns; done += PIECE_VALUES) {
        float values[PIECE_VALUES];
        uint32_t count = takt_min32(PIECE_VALUES, entry->part.columns - done);
        takt_stored_widen_row(stored, data, done, count, values);
        for (uint32_t i = 0; i < count; i++) {
            if (entry->shape.dimensions == 1) {
                values[i] =
                    takt_vector_element(data, stored, rows->values, entry->part.column + done + i);
            }
            uint32_t bits = 0;
            memcpy(&bits, &values[i], sizeof bits);
            sum += takt_mix_at(key + bits, first + done + i);
        }
    }
    return sum;
}

static takt_status digest_weight(takt_file_weights *self, uint32_t index, uint64_t *digest,
                                 takt_error *error)
{
    const takt_file_rows *rows = &self->weights[index].rows;
    const takt_weight_entry *entry = &self->program->weights[index];
    uint64_t row_bytes = rows->stored.row_bytes;
    takt_status status = TAKT_OK;
    for (uint32_t done = 0, count = 0; status == TAKT_OK && done < entry->part.rows;
         done += count) {
        count = (uint32_t)(fetch_limit(self, rows, done * row_bytes) / row_bytes);
        const unsigned char *data = NULL;
        status = fetch(self, rows, done * row_bytes, count * row_bytes, &data, error);
        for (uint32_t i = 0; status == TAKT_OK && i < count; i++) {
            *digest += digest_row(entry, rows, done + i, data + i * row_bytes);
        }
    }
    return status;
}

takt_status takt_file_weights_digest(takt_file_weights *self, uint64_t *digest, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < self->weight_count; i++) {
        status = self->weights[i].is_digested ? digest_weight(self, i, digest, error) : TAKT_OK;
    }
    return status;
}

/* Rows on their way to their own places in a buffer. The others keep whatever was there. */
typedef struct lookup {
    takt_file_weights *self;
    const takt_file_rows *rows;
    unsigned char *memory;
    uint64_t start, end; /* of the bytes that are wanted next, which are not yet being read */
} lookup;

static takt_status send_rows(lookup *state, takt_error *error)
{
    return state->start == state->end
               ? TAKT_OK
               : takt_weight_reader_start(
                     &state->self->reader, state->rows->file, state->rows->offset + state->start,
                     state->end - state->start, state->memory + state->start, error);
}

/* Rows that share a block share a transfer, so that no two transfers write to the same bytes. */
static takt_status want_row(lookup *state, uint64_t row, takt_error *error)
{
    uint64_t offset = state->rows->offset;
    uint64_t start = row * state->rows->stored.row_bytes;
    takt_status status = TAKT_OK;
    if (state->start == state->end ||
        offset + start >= takt_round_up(offset + state->end, TAKT_DISK_ALIGNMENT)) {
        status = send_rows(state, error);
        state->start = start;
    }
    state->end = start + state->rows->stored.row_bytes;
    atomic_fetch_add(&state->self->streamed_bytes, state->rows->stored.row_bytes);
    return status;
}

static takt_status look_up(lookup *state, takt_rectangle part, const uint32_t *tokens,
                           uint64_t token_count, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint64_t first = 0; status == TAKT_OK && first < part.rows; first += MARKED_ROWS) {
        uint8_t marks[MARKED_ROWS / 8] = {0};
        uint64_t count = takt_min(MARKED_ROWS, part.rows - first);
        for (uint64_t i = 0; i < token_count; i++) {
            uint64_t row = tokens[i] - (part.row + first); /* wraps for an earlier one */
            if (row < count) {
                marks[row / 8] |= (uint8_t)(1U << row % 8);
            }
        }
        for (uint64_t row = 0; status == TAKT_OK && row < count; row++) {
            status = marks[row / 8] >> row % 8 & 1 ? want_row(state, first + row, error) : TAKT_OK;
        }
    }
    return status == TAKT_OK ? send_rows(state, error) : status;
}

/* Blocks that lie apart go through the window, since a direct read would spill over its neighbours.
 */
static takt_status stream_blocks(takt_file_weights *self, const takt_file_rows *rows,
                                 unsigned char *memory, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint64_t done = 0; status == TAKT_OK && done < rows->bytes;) {
        takt_file_block *block = block_at(self, rows, done);
        uint64_t bytes = fetch_limit(self, rows, done);
        const unsigned char *data = NULL;
        status = fetch(self, rows, done, bytes, &data, error);
        if (status == TAKT_OK) {
            memcpy(memory + done, data, bytes);
            done += bytes;
        }
        if (status == TAKT_OK && done % rows->block_bytes == 0) {
            status = takt_weight_reader_confirm(&self->reader, block->place.file, &block->check,
                                                memory + done - rows->block_bytes,
                                                rows->block_bytes, error);
        }
    }
    atomic_fetch_add(&self->streamed_bytes, rows->bytes);
    return status;
}

takt_status takt_file_weights_stream(takt_file_weights *self, const takt_program *program,
                                     const takt_job *job, unsigned char *block, takt_error *error)
{
    takt_file_weight *weight = &self->weights[job->subject];
    const takt_file_rows *rows = &weight->rows;
    const takt_operand *operands = &program->operands[job->first_touch];
    unsigned char *memory = block + operands[0].address;
    uint64_t lead = rows->offset % TAKT_DISK_ALIGNMENT;
    takt_unpoison(memory - lead, takt_round_up(lead + operands[0].bytes, TAKT_DISK_ALIGNMENT));
    uint64_t start_ns = takt_clock_ns();
    bool is_whole = job->touch_count == 2;
    takt_status status = TAKT_OK;
    if (rows->block_bytes > 0) {
        status = stream_blocks(self, rows, memory, error);
        atomic_fetch_add(&self->streamed_ns, takt_clock_ns() - start_ns);
        return status;
    }
    if (is_whole) {
        status = takt_weight_reader_start(&self->reader, rows->file, rows->offset, rows->bytes,
                                          memory, error);
        atomic_fetch_add(&self->streamed_bytes, rows->bytes);
    } else {
        status = look_up(&(lookup){self, rows, .memory = memory},
                         self->program->weights[job->subject].part,
                         (const void *)(program->inputs + operands[2].address),
                         operands[2].bytes / sizeof(uint32_t), error);
    }
    status = takt_weight_reader_finish(&self->reader, rows->file, status, error);
    atomic_fetch_add(&self->streamed_ns, takt_clock_ns() - start_ns);
    return status == TAKT_OK && is_whole
               ? takt_weight_reader_confirm(&self->reader, rows->file, &weight->check, memory,
                                            rows->bytes, error)
               : status;
}
