/* The parts of a GGUF file of version 3, in the order in which they are written. */
#ifndef TAKT_IO_FORMAT_GGUF_WRITE_H
#define TAKT_IO_FORMAT_GGUF_WRITE_H

#include "io/format/gguf.h"

/* Keeps the first failure, after which calls do nothing. Set the first three fields. */
typedef struct takt_gguf_output {
    takt_writer *writer; /* null only counts */
    uint32_t alignment;
    takt_error *error;

    takt_status status;
    uint64_t bytes;      /* put so far */
    uint64_t data_bytes; /* of the tensors listed so far, with their padding */
} takt_gguf_output;

void takt_gguf_put_start(takt_gguf_output *output, uint64_t tensor_count, uint64_t value_count);
void takt_gguf_put_string(takt_gguf_output *output, const char *key, const char *text);
void takt_gguf_put_float(takt_gguf_output *output, const char *key, float number);
void takt_gguf_put_unsigned(takt_gguf_output *output, const char *key, uint32_t number);
void takt_gguf_list_tensor(takt_gguf_output *output, const char *name, takt_tensor_shape shape,
                           uint32_t depth, takt_weight_type type);

/* After the list, and after each tensor's bytes. */
void takt_gguf_pad(takt_gguf_output *output);

void takt_gguf_put(takt_gguf_output *output, const void *data, uint64_t bytes);

/* Puts bytes of another file, through `buffer`. */
void takt_gguf_copy(takt_gguf_output *output, const takt_input *input, uint64_t offset,
                    uint64_t bytes, void *buffer, uint64_t buffer_bytes);

#endif
