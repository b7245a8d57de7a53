#include "io/data/chunk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/size.h"
#include "io/disk/checksum.h"
#include "io/disk/filesystem.h"

static const takt_file_part *parts_of(const takt_file_data *data)
{
    return data->settings.parts ? data->settings.parts : &data->first;
}

static uint64_t first_token(const takt_file_data *data, const takt_file_part *part)
{
    return part == parts_of(data) ? 0 : part[-1].end_token;
}

takt_status takt_part_fail(const takt_file_data *data, const takt_file_part *part, const char *verb,
                           int result, takt_error *error)
{
    char action[96];
    (void)snprintf(action, sizeof action, "%s %.64s", verb, takt_named(data->settings.flag).text);
    return takt_fs_fail(error, result, action, part->path);
}

takt_status takt_part_read(const takt_file_data *data, const takt_file_part *part, void *bytes,
                           uint64_t count, uint64_t offset, takt_error *error)
{
    int result = takt_fs_read_all(data->settings.filesystem, part->file, bytes, count, offset);
    if (result == -ENODATA) {
        return takt_fail(error, TAKT_IO, "%s %s was cut short while in use; restore it",
                         takt_named(data->settings.flag).text, part->path);
    }
    return result < 0 ? takt_part_fail(data, part, "read", result, error) : TAKT_OK;
}

/* A copy of the part that is open; end with close_part. */
static takt_status open_part(const takt_file_data *data, const takt_file_part *part,
                             takt_file_part *open, takt_error *error)
{
    *open = (takt_file_part){part->path, .file = part->file, .header_bytes = part->header_bytes,
                             .token_bytes = part->token_bytes};
    if (part->file < 0) {
        open->file = takt_fs_open(data->settings.filesystem, part->path, 0);
    }
    return open->file < 0 ? takt_part_fail(data, part, "read", open->file, error) : TAKT_OK;
}

static void close_part(const takt_file_data *data, const takt_file_part *part,
                       const takt_file_part *open)
{
    if (part->file < 0 && open->file >= 0) {
        (void)takt_fs_close(data->settings.filesystem, open->file);
    }
}

static takt_status fill(const takt_file_data *data, const takt_file_part *open, uint64_t position,
                        uint64_t most, takt_chunk *chunk, takt_error *error)
{
    chunk->position = position;
    chunk->count = takt_min(most, TAKT_CHUNK_BYTES / open->token_bytes);
    return takt_part_read(data, open, chunk->bytes, chunk->count * open->token_bytes,
                          open->header_bytes + position * open->token_bytes, error);
}

uint64_t takt_chunk_token(const takt_chunk *chunk, uint64_t index)
{
    const takt_file_part *part = chunk->part;
    const unsigned char *bytes = chunk->bytes + index * part->token_bytes;
    unsigned last = part->token_bytes - 1U;
    uint64_t value = part->is_signed && bytes[part->is_big_endian ? 0 : last] >> 7 ? UINT64_MAX : 0;
    for (unsigned i = 0; i <= last; i++) {
        value = value << 8 | bytes[part->is_big_endian ? i : last - i];
    }
    return value;
}

/* Tokens count by their values as uint32, so that converting a file keeps its identity. */
static void add_tokens(takt_checksum *checksum, const takt_chunk *chunk)
{
    const takt_file_part *part = chunk->part;
    if (part->is_text || (part->token_bytes == sizeof(uint32_t) && !part->is_big_endian)) {
        takt_checksum_add(checksum, chunk->bytes, chunk->count * part->token_bytes);
        return;
    }
    bool is_uint16 = part->token_bytes == 2 && !part->is_big_endian && !part->is_signed;
    uint32_t values[1024];
    for (uint64_t done = 0; done < chunk->count; done += TAKT_COUNT_OF(values)) {
        uint64_t count = takt_min(TAKT_COUNT_OF(values), chunk->count - done);
        for (uint64_t i = 0; i < count; i++) {
            const unsigned char *pair = chunk->bytes + 2 * (done + i);
            values[i] = is_uint16 ? (uint32_t)(pair[0] | pair[1] << 8)
                                  : (uint32_t)takt_chunk_token(chunk, done + i);
        }
        takt_checksum_add(checksum, values, count * sizeof values[0]);
    }
}

/* Sets *own to the checksum of the part's bytes. Unless `all` is null, adds its tokens to that. */
static takt_status sum_part(const takt_file_data *data, const takt_file_part *open,
                            takt_chunk *chunk, uint64_t *own, takt_checksum *all, takt_error *error)
{
    const takt_progress *progress = &data->settings.progress;
    uint64_t first = first_token(data, chunk->part);
    uint64_t count = chunk->part->end_token - first;
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    for (uint64_t done = 0; done < count; done += chunk->count) {
        takt_status status = fill(data, open, done, count - done, chunk, error);
        if (status != TAKT_OK) {
            return status;
        }
        takt_checksum_add(&checksum, chunk->bytes, chunk->count * open->token_bytes);
        if (all) {
            add_tokens(all, chunk);
        }
        if (all && progress->report) {
            progress->report(progress->context, "checking the data", first + done,
                             data->token_count);
        }
    }
    *own = takt_checksum_value(&checksum);
    return TAKT_OK;
}

static takt_status read_stamp(const takt_file_data *data, const takt_file_part *open,
                              uint64_t *stamp, takt_error *error)
{
    takt_file_facts facts;
    int result = takt_fs_describe(data->settings.filesystem, open->file, &facts);
    *stamp = facts.changed_ns + 3 * facts.modified_ns + facts.bytes + facts.inode;
    return result < 0 ? takt_part_fail(data, open, "read", result, error) : TAKT_OK;
}

/* A file that was only touched, moved or added to still holds the data, so new times are a reason
 * to read it again, and not yet to stop. */
static takt_status read_checked(const takt_file_data *data, const takt_file_part *open,
                                uint64_t position, uint64_t most, takt_chunk *chunk,
                                takt_error *error)
{
    uint64_t *known = (uint64_t *)&chunk->part->stamp;
    uint64_t stamp = 0;
    takt_status status = fill(data, open, position, most, chunk, error);
    status = status == TAKT_OK ? read_stamp(data, open, &stamp, error) : status;
    if (status != TAKT_OK || stamp == __atomic_load_n(known, __ATOMIC_RELAXED)) {
        return status;
    }
    uint64_t checksum = 0;
    status = sum_part(data, open, chunk, &checksum, NULL, error);
    if (status == TAKT_OK && checksum != chunk->part->checksum) {
        return takt_fail(error, TAKT_INVALID,
                         "%s %s was rewritten while in use; put back what it held, or run again "
                         "on what it holds now",
                         takt_named(data->settings.flag).text, open->path);
    }
    if (status == TAKT_OK) {
        __atomic_store_n(known, stamp, __ATOMIC_RELAXED);
        status = fill(data, open, position, most, chunk, error);
    }
    return status;
}

takt_status takt_chunk_read(const takt_file_data *data, uint64_t start, uint64_t most,
                            takt_chunk *chunk, takt_error *error)
{
    const takt_file_part *parts = parts_of(data);
    uint32_t low = 0;
    for (uint32_t high = data->settings.part_count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (parts[middle].end_token > start) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    const takt_file_part *part = chunk->part = &parts[low];
    takt_file_part open;
    takt_status status = open_part(data, part, &open, error);
    if (status == TAKT_OK) {
        status = read_checked(data, &open, start - first_token(data, part),
                              takt_min(most, part->end_token - start), chunk, error);
    }
    close_part(data, part, &open);
    return status;
}

/* Checkpoints keep identities, so this form never changes. */
static void write_identity(const takt_file_data *data, const takt_checksum *checksum,
                           char identity[TAKT_IDENTITY_BYTES])
{
    (void)snprintf(identity, TAKT_IDENTITY_BYTES, "%" PRIu64 " %s, checksum %016" PRIx64 "%s",
                   data->token_count, data->first.is_text ? "bytes" : "tokens",
                   takt_checksum_value(checksum), data->settings.shuffle ? ", --shuffle" : "");
}

takt_status takt_file_data_identify(takt_file_data *data, takt_error *error)
{
    takt_file_part *parts = data->settings.parts ? data->settings.parts : &data->first;
    takt_checksum all;
    takt_checksum_start(&all);
    takt_chunk chunk = {0};
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < data->settings.part_count; i++) {
        takt_file_part open;
        chunk.part = &parts[i];
        status = open_part(data, &parts[i], &open, error);
        status = status == TAKT_OK ? read_stamp(data, &open, &parts[i].stamp, error) : status;
        if (status == TAKT_OK) {
            status = sum_part(data, &open, &chunk, &parts[i].checksum, &all, error);
        }
        close_part(data, &parts[i], &open);
    }
    write_identity(data, &all, data->identity);
    return status;
}

static bool add_sample(const takt_file_data *data, takt_checksum *checksum, uint64_t start,
                       uint64_t count)
{
    takt_chunk chunk = {0};
    takt_error ignored;
    for (uint64_t done = 0; done < count; done += chunk.count) {
        if (takt_chunk_read(data, start + done, count - done, &chunk, &ignored) != TAKT_OK) {
            return false;
        }
        add_tokens(checksum, &chunk);
    }
    return true;
}

/* That release summed large data by 256 evenly spread pieces, and the start of each later file. */
bool takt_file_data_was(const takt_file_data *data, const char *identity)
{
    enum {
        PIECES = 256,
        FILE_START_TOKENS = 256
    };
    bool text = data->first.is_text;
    uint64_t piece_tokens = text ? 64 << 10 : 16 << 10;
    bool good = data->token_count > (text ? 64 << 20 : 4 << 20);
    uint64_t last_start = data->token_count - piece_tokens;
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    for (unsigned i = 0; good && i < PIECES; i++) {
        uint64_t start = i == PIECES - 1 ? last_start : last_start / (PIECES - 1) * i;
        good = add_sample(data, &checksum, start, piece_tokens);
    }
    for (uint32_t i = 1; good && i < data->settings.part_count; i++) {
        const takt_file_part *part = &parts_of(data)[i];
        uint64_t start = part[-1].end_token;
        good = add_sample(data, &checksum, start,
                          takt_min(FILE_START_TOKENS, part->end_token - start));
    }
    char sampled[TAKT_IDENTITY_BYTES];
    write_identity(data, &checksum, sampled);
    return good && strcmp(sampled, identity) == 0;
}
