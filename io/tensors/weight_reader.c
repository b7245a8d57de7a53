#include "io/tensors/weight_reader.h"

#include <assert.h>

#include "io/disk/checksum.h"

enum {
    TRANSFER_BYTES = 1 << 20,
    LARGEST_BUFFER = 128 << 10,
    WINDOW_DIVISOR = 16, /* a small model gets a window of no more than this part of it */
    EDGE_BYTES = 2 * TAKT_DISK_ALIGNMENT
};

void takt_weight_reader_reserve(takt_weight_reader *reader, takt_arena *arena,
                                const takt_weight_map *map, uint64_t total_bytes)
{
    uint64_t wanted = takt_min(total_bytes / WINDOW_DIVISOR / TAKT_READER_DEPTH, LARGEST_BUFFER);
    uint64_t least = takt_divide_up(map->widest_row_bytes + EDGE_BYTES, TAKT_READER_DEPTH);
    takt_disk_reserve(&reader->disk, arena, TAKT_PURPOSE_CHECKPOINT, TAKT_READER_DEPTH,
                      (uint32_t)takt_round_up(takt_max(wanted, least), TAKT_DISK_ALIGNMENT));
    reader->files = takt_arena_array(arena, TAKT_PURPOSE_CHECKPOINT, takt_max32(map->file_count, 1),
                                     sizeof(takt_read_file));
}

static takt_status refuse_change(const takt_read_file *own, takt_error *error)
{
    return takt_fail(error, TAKT_IO,
                     "the model's file %s has changed while takt was using it, and no step that "
                     "read the change counts; put the model back and resume, and replace a file "
                     "that is in use only by renaming another over it",
                     own->file.name);
}

/* A write moves the time before it moves any byte, so a look after a read covers that read. */
static takt_status look(takt_weight_reader *reader, takt_read_file *own, takt_error *error)
{
    takt_file_facts now = {0};
    int result = TAKT_ACCESS(&reader->disk, describe, own->file.handle, &now);
    if (result < 0) {
        return takt_fs_fail(error, result, "read", own->file.name);
    }
    own->facts.changed_ns = now.changed_ns;
    bool is_same = now.bytes == own->facts.bytes && now.modified_ns == own->facts.modified_ns &&
                   now.inode == own->facts.inode;
    return is_same ? TAKT_OK : refuse_change(own, error);
}

takt_status takt_weight_reader_open(takt_weight_reader *reader, const takt_weight_map *map,
                                    const takt_disk_options *options, takt_error *error)
{
    if (map->file_count == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "this plan was made from a model's config.json alone; download its "
                         "weights, and compile again");
    }
    takt_status status = takt_disk_open(&reader->disk, options, error);
    while (status == TAKT_OK && reader->file_count < map->file_count) {
        const takt_mapped_file *mapped = &map->files[reader->file_count];
        takt_read_file *own = &reader->files[reader->file_count++];
        own->facts = mapped->facts;
        status = takt_disk_file_open(&reader->disk, &own->file, mapped->path, 0, error);
        status = status == TAKT_OK ? look(reader, own, error) : status;
    }
    return status;
}

static takt_status end_oldest(takt_weight_reader *reader, takt_error *error)
{
    uint32_t index = reader->turns[reader->ended % TAKT_READER_DEPTH];
    takt_status status = takt_disk_await(&reader->disk, index, error);
    if (status == TAKT_OK) {
        takt_disk_give(&reader->disk, index);
        reader->ended++;
    }
    return status;
}

takt_status takt_weight_reader_start(takt_weight_reader *reader, uint32_t file, uint64_t offset,
                                     uint64_t bytes, unsigned char *memory, takt_error *error)
{
    uint64_t lead = offset % TAKT_DISK_ALIGNMENT;
    uint64_t all = takt_round_up(lead + bytes, TAKT_DISK_ALIGNMENT);
    takt_status status = TAKT_OK;
    for (uint64_t done = 0; status == TAKT_OK && done < all; done += TRANSFER_BYTES) {
        uint32_t index = 0;
        if (reader->started - reader->ended == TAKT_READER_DEPTH) {
            status = end_oldest(reader, error);
        }
        status = status == TAKT_OK ? takt_disk_take(&reader->disk, &index, error) : status;
        if (status == TAKT_OK) {
            takt_transfer transfer = {TAKT_TRANSFER_READ, &reader->files[file].file,
                                      memory - lead + done, offset - lead + done,
                                      (uint32_t)takt_min(all - done, TRANSFER_BYTES)};
            reader->turns[reader->started++ % TAKT_READER_DEPTH] = index;
            takt_disk_submit(&reader->disk, index, &transfer);
        }
    }
    return status;
}

takt_status takt_weight_reader_finish(takt_weight_reader *reader, uint32_t file, takt_status status,
                                      takt_error *error)
{
    while (status == TAKT_OK && reader->ended < reader->started) {
        status = end_oldest(reader, error);
    }
    /* Where a read has failed, a change is the better explanation. */
    takt_status seen = status == TAKT_OK || status == TAKT_IO
                           ? look(reader, &reader->files[file], error)
                           : TAKT_OK;
    return seen == TAKT_OK ? status : seen;
}

uint64_t takt_weight_reader_window(const takt_weight_reader *reader)
{
    return (uint64_t)TAKT_READER_DEPTH * reader->disk.buffer_bytes - EDGE_BYTES;
}

takt_status takt_weight_reader_fetch(takt_weight_reader *reader, uint32_t file, uint64_t offset,
                                     uint64_t bytes, const unsigned char **data, takt_error *error)
{
    assert(bytes <= takt_weight_reader_window(reader));
    unsigned char *memory = reader->disk.memory + offset % TAKT_DISK_ALIGNMENT;
    *data = memory;
    takt_status status = takt_weight_reader_start(reader, file, offset, bytes, memory, error);
    return takt_weight_reader_finish(reader, file, status, error);
}

takt_status takt_weight_reader_confirm(const takt_weight_reader *reader, uint32_t file,
                                       takt_range_check *check, const void *data, uint64_t bytes,
                                       takt_error *error)
{
    const takt_read_file *own = &reader->files[file];
    if (check->is_known && check->changed_ns == own->facts.changed_ns) {
        return TAKT_OK;
    }
    uint64_t checksum = takt_checksum_of(data, bytes);
    if (check->is_known && checksum != check->checksum) {
        return refuse_change(own, error);
    }
    *check = (takt_range_check){checksum, own->facts.changed_ns, true};
    return TAKT_OK;
}

bool takt_weight_reader_close(takt_weight_reader *reader)
{
    for (uint32_t i = 0; i < reader->file_count; i++) {
        takt_disk_file_close(&reader->disk, &reader->files[i].file);
    }
    return takt_disk_close(&reader->disk);
}
