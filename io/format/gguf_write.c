#include "io/format/gguf_write.h"

#include <string.h>

void takt_gguf_put(takt_gguf_output *output, const void *data, uint64_t bytes)
{
    output->bytes += bytes;
    if (output->writer && output->status == TAKT_OK) {
        output->status = takt_writer_append(output->writer, data, bytes, output->error);
    }
}

void takt_gguf_copy(takt_gguf_output *output, const takt_input *input, uint64_t offset,
                    uint64_t bytes, void *buffer, uint64_t buffer_bytes)
{
    for (uint64_t done = 0; output->status == TAKT_OK && done < bytes; done += buffer_bytes) {
        uint64_t part = takt_min(buffer_bytes, bytes - done);
        if (output->writer) {
            output->status = takt_input_read(input, offset + done, buffer, part, output->error);
        }
        takt_gguf_put(output, buffer, part);
    }
}

static void put32(takt_gguf_output *output, uint32_t number)
{
    takt_gguf_put(output, &number, sizeof number);
}

static void put64(takt_gguf_output *output, uint64_t number)
{
    takt_gguf_put(output, &number, sizeof number);
}

static void put_text(takt_gguf_output *output, const char *text)
{
    put64(output, strlen(text));
    takt_gguf_put(output, text, strlen(text));
}

void takt_gguf_put_start(takt_gguf_output *output, uint64_t tensor_count, uint64_t value_count)
{
    takt_gguf_start start = {.version = 3, tensor_count, value_count};
    memcpy(start.magic, TAKT_GGUF_MAGIC, sizeof start.magic);
    takt_gguf_put(output, &start, sizeof start);
}

void takt_gguf_put_string(takt_gguf_output *output, const char *key, const char *text)
{
    put_text(output, key);
    put32(output, TAKT_GGUF_STRING);
    put_text(output, text);
}

void takt_gguf_put_float(takt_gguf_output *output, const char *key, float number)
{
    put_text(output, key);
    put32(output, TAKT_GGUF_FLOAT32);
    takt_gguf_put(output, &number, sizeof number);
}

void takt_gguf_put_unsigned(takt_gguf_output *output, const char *key, uint32_t number)
{
    put_text(output, key);
    put32(output, TAKT_GGUF_UINT32);
    put32(output, number);
}

void takt_gguf_list_tensor(takt_gguf_output *output, const char *name, takt_tensor_shape shape,
                           uint32_t depth, takt_weight_type type)
{
    put_text(output, name);
    put32(output, depth > 0 ? 3 : shape.dimensions);
    put64(output, shape.columns);
    if (depth > 0) {
        put64(output, shape.rows / depth);
        put64(output, depth);
    } else if (shape.dimensions == 2) {
        put64(output, shape.rows);
    }
    put32(output, takt_gguf_type_number(type));
    put64(output, output->data_bytes);
    output->data_bytes +=
        takt_round_up(takt_stored_bytes((takt_stored){.type = type}, shape.rows, shape.columns),
                      output->alignment);
}

void takt_gguf_pad(takt_gguf_output *output)
{
    static const char zeros[64];
    const uint64_t end = takt_round_up(output->bytes, output->alignment);
    while (output->bytes < end) {
        takt_gguf_put(output, zeros, takt_min(sizeof zeros, end - output->bytes));
    }
}
