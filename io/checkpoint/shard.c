#include "io/checkpoint/shard.h"

#include <assert.h>
#include <string.h>

#include "io/checkpoint/listing.h"
#include "io/checkpoint/piece_key.h"

typedef struct piece_list {
    const takt_piece *pieces;
    uint32_t count;
} piece_list;

static void add_pieces(const void *context, takt_header *header)
{
    const piece_list *list = context;
    for (uint32_t index = 0; index < list->count; index++) {
        const takt_piece *piece = &list->pieces[index];
        takt_tensor_shape shape = {piece->shape.dimensions, piece->rectangle.rows,
                                   piece->rectangle.columns};
        for (takt_plane plane = 0; plane < TAKT_PLANE_COUNT; plane++) {
            if ((piece->planes & TAKT_PLANE_BIT(plane)) && shape.rows > 0 && shape.columns > 0) {
                char key[TAKT_KEY_BYTES];
                takt_piece_key_write(key, piece, plane);
                takt_header_add(header, key, TAKT_ELEMENT_F32, shape, 0);
            }
        }
    }
}

/* Whether the name comes back from JSON as it is: nothing but quotes and backslashes is escaped. */
static bool is_good_name(const char *name)
{
    size_t length = strlen(name);
    takt_text counted = {0};
    takt_text_json(&counted, name);
    for (const char *at = name; *at; at++) {
        counted.total_bytes -= *at == '"' || *at == '\\';
    }
    return length > 0 && length < TAKT_TENSOR_NAME_BYTES && counted.total_bytes == length + 2 &&
           strcmp(name, "__metadata__") != 0;
}

static takt_status check_pieces(piece_list list, takt_error *error)
{
    for (uint32_t index = 0; index < list.count; index++) {
        const takt_piece *piece = &list.pieces[index];
        assert(piece->shape.dimensions == 2 ||
               (piece->shape.dimensions == 1 && piece->shape.rows == 1));
        assert(takt_rectangle_fits(piece->rectangle, piece->shape));
        assert(piece->planes <= TAKT_ALL_PLANES);
        if (!is_good_name(piece->name)) {
            return takt_fail(error, TAKT_INVALID,
                             "cannot save a weight named \"%.300s\"; use 1 to %d bytes of UTF-8 "
                             "without control characters",
                             piece->name, TAKT_TENSOR_NAME_BYTES - 1);
        }
    }
    return TAKT_OK;
}

static takt_status staging_path(const takt_shard *shard, char *path, takt_error *error)
{
    return takt_step_path(path, shard->folder, (takt_step_id){shard->step, TAKT_STAGING}, error);
}

void takt_shard_abandon(takt_shard *shard)
{
    char path[TAKT_PATH_BYTES];
    takt_error ignored;
    takt_writer_abandon(&shard->writer);
    if (shard->disk && staging_path(shard, path, &ignored) == TAKT_OK) {
        (void)takt_access_remove(shard->disk, path, takt_shard_name(shard->place).text, &ignored);
    }
    shard->disk = NULL;
}

static takt_status abandon_unless_ok(takt_shard *shard, takt_status status)
{
    if (status != TAKT_OK) {
        takt_shard_abandon(shard);
    }
    return status;
}

static takt_status create_file(takt_shard *shard, const piece_list *list, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_status status = staging_path(shard, path, error);
    if (status != TAKT_OK) {
        return status;
    }
    return takt_header_write(&shard->writer, shard->disk, path, takt_shard_name(shard->place).text,
                             add_pieces, list, &shard->bytes, error);
}

takt_status takt_shard_begin(takt_shard *shard, takt_disk *disk, const char *folder, uint64_t step,
                             takt_shard_place place, const takt_piece *pieces, uint32_t piece_count,
                             takt_error *error)
{
    assert(disk && !shard->disk);
    piece_list list = {pieces, piece_count};
    takt_status status = check_pieces(list, error);
    if (status != TAKT_OK) {
        return status;
    }
    *shard = (takt_shard){.disk = disk, .folder = folder, .step = step, .place = place};
    return abandon_unless_ok(shard, create_file(shard, &list, error));
}

takt_status takt_shard_append(takt_shard *shard, const void *values, uint64_t bytes,
                              takt_error *error)
{
    assert(shard->disk && bytes <= shard->bytes - shard->writer.bytes);
    return abandon_unless_ok(shard, takt_writer_append(&shard->writer, values, bytes, error));
}

static takt_status sync_name(const takt_shard *shard, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_status status = staging_path(shard, path, error);
    return status == TAKT_OK ? takt_access_sync_folder(shard->disk, path, error) : status;
}

takt_status takt_shard_finish(takt_shard *shard, takt_receipt *receipt, takt_error *error)
{
    assert(shard->disk && shard->writer.bytes == shard->bytes);
    uint64_t checksum = 0;
    takt_status status = takt_writer_finish(&shard->writer, &checksum, error);
    /* Rank 0 syncs the folder too, but on another machine that may not cover this name. */
    status = abandon_unless_ok(shard, status == TAKT_OK ? sync_name(shard, error) : status);
    if (status == TAKT_OK) {
        *receipt = (takt_receipt){shard->place, .bytes = shard->bytes, .checksum = checksum};
        shard->disk = NULL;
    }
    return status;
}
