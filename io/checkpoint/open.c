#include "io/checkpoint/open.h"

#include <assert.h>

#include "io/checkpoint/manifest.h"
#include "io/checkpoint/piece_key.h"

static takt_status add_shard_piece(void *context, takt_header_entry *entry, takt_error *error)
{
    takt_source *source = context;
    takt_piece piece;
    takt_plane plane;
    if (!takt_piece_key_read(entry, &piece, &plane) || entry->element != TAKT_ELEMENT_F32) {
        return takt_fail(error, TAKT_INVALID, "a piece of %s is malformed", entry->key);
    }
    takt_extent extent = {NULL, piece.rectangle, entry->offset, source->current_file,
                          .type = TAKT_WEIGHT_FP32};
    return takt_catalog_add(&source->catalog, piece.name, piece.shape, plane, extent, error);
}

takt_status takt_source_verify(takt_source *source, uint32_t index, uint32_t count,
                               takt_error *error)
{
    assert(index < count);
    for (uint64_t at = index; at < source->file_count; at += count) {
        uint64_t checksum = 0;
        takt_status status = takt_source_use_file(source, (uint32_t)at, error);
        if (status == TAKT_OK) {
            status = takt_input_checksum(&source->files[at], 0, source->buffer,
                                         TAKT_HEADER_WINDOW_BYTES, &checksum, error);
        }
        if (status != TAKT_OK) {
            return status;
        }
        if (checksum != source->receipts[at].checksum) {
            takt_error_set(error, TAKT_DAMAGED, "its checksum is not the one in the manifest");
            return takt_input_blame(&source->files[at], TAKT_DAMAGED, error);
        }
    }
    return TAKT_OK;
}

static takt_status catalogue_shards(takt_source *source, takt_error *error)
{
    takt_status status = takt_source_read_headers(source, add_shard_piece, error);
    if (status == TAKT_OK) {
        status = takt_catalog_settle(&source->catalog, error);
    }
    if (status != TAKT_INVALID) {
        return status;
    }
    /* A flipped bit in one header can look like a fault of another; only the checksums know. */
    status = takt_source_verify(source, 0, 1, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_error_prefix(error, "%s is damaged: ", source->folder);
    return error->status = TAKT_DAMAGED;
}

static takt_status open_checkpoint(takt_source *source, takt_arena *scratch, takt_error *error)
{
    takt_manifest manifest = {0};
    takt_status status =
        takt_manifest_read(source->disk, source->folder, scratch, &manifest, error);
    if (status != TAKT_OK) {
        return status;
    }
    source->info = manifest.info;
    source->receipts = manifest.receipts;
    source->files = TAKT_SCRATCH(scratch, takt_input, manifest.receipt_count);
    if (!source->files) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t index = 0; status == TAKT_OK && index < manifest.receipt_count; index++) {
        takt_words name = takt_shard_name(manifest.receipts[index].place);
        status = takt_source_add_file(source, name.text, error);
        source->files[index].is_saved = true;
        source->files[index].saved_bytes = manifest.receipts[index].bytes;
    }
    return status == TAKT_OK ? catalogue_shards(source, error) : status;
}

takt_status takt_source_open_checkpoint(takt_source **source, takt_disk *disk, const char *folder,
                                        const takt_step_id *id, takt_arena *scratch,
                                        takt_error *error)
{
    takt_status status = takt_source_create(source, disk, folder, scratch, error);
    if (status == TAKT_OK && id) {
        status = takt_step_path((*source)->folder, folder, *id, error);
    }
    if (status == TAKT_OK) {
        status = open_checkpoint(*source, scratch, error);
    }
    return takt_source_conclude(source, status);
}
