/* Headers of safetensors files, read and written as streams, so that their length costs no memory.
 */
#ifndef TAKT_IO_FORMAT_SAFETENSORS_H
#define TAKT_IO_FORMAT_SAFETENSORS_H

#include "io/disk/access.h"
#include "io/format/element.h"
#include "io/format/tensor.h"
#include "takt_json.h"

enum {
    TAKT_KEY_BYTES = TAKT_TENSOR_NAME_BYTES + 96, /* a name, and a checkpoint's suffix */
    TAKT_HEADER_MAX_BYTES = 100000000,            /* as in the safetensors library */
    TAKT_HEADER_WINDOW_BYTES = 256 << 10,         /* bounds one entry, or the metadata */
    TAKT_HEADER_SCRATCH_BYTES = 1280 << 10 /* the tokens of a window full of the shortest entries */
};

typedef struct takt_header_entry {
    char key[TAKT_KEY_BYTES];
    char tag[16]; /* the element type as written */
    takt_element element;
    takt_tensor_shape shape; /* with other than 1 to 3 dimensions, it has no rows or columns */
    uint32_t depth;          /* as in tensor.h */
    uint64_t offset;         /* in the file */
    uint64_t bytes;
    takt_json sizes; /* all its dimensions, for the time of the visit */
} takt_header_entry;

typedef takt_status takt_header_visitor(void *context, takt_header_entry *entry, takt_error *error);

/* Visits each tensor of an open file, and checks that together they fill it exactly. What is wrong,
 * in the visitor's view too, is TAKT_INVALID and names the file. `window` has
 * TAKT_HEADER_WINDOW_BYTES; both it and `tokens` are overwritten. */
takt_status takt_header_read(const takt_input *input, char *window, takt_arena tokens,
                             takt_header_visitor *visit, void *context, takt_error *error);

/* What a file is, by its first bytes; those past its end are zero. */
typedef struct takt_file_start {
    char bytes[32];
} takt_file_start;
takt_status takt_file_start_read(const takt_input *input, takt_file_start *start,
                                 takt_error *error);
bool takt_is_lfs_pointer(const takt_file_start *start);
bool takt_is_safetensors(const takt_file_start *start);

typedef struct takt_header takt_header;

/* Calls takt_header_add for each tensor, in the order of their bytes. It runs more than once. */
typedef void takt_header_author(const void *context, takt_header *header);
void takt_header_add(takt_header *header, const char *key, takt_element element,
                     takt_tensor_shape shape, uint32_t depth);

/* The same for a tensor of any type and any number of dimensions. */
void takt_header_add_any(takt_header *header, const char *key, const char *tag,
                         const uint32_t *sizes, uint32_t dimensions, uint64_t bytes);

/* The size of the whole file. */
uint64_t takt_header_file_bytes(takt_header_author *author, const void *context);

/* Opens the writer and writes a header, padded so that the tensors start at a multiple of 4096.
 * *file_bytes is the size that the file must reach. */
takt_status takt_header_write(takt_writer *writer, takt_disk *disk, const char *folder,
                              const char *name, takt_header_author *author, const void *context,
                              uint64_t *file_bytes, takt_error *error);

#endif
