/* A file of JSON that is too large to hold, read from left to right. Its failures are the
 * builder's, and after one the file seems to have ended. */
#ifndef TAKT_IO_TOKENIZER_JSON_STREAM_H
#define TAKT_IO_TOKENIZER_JSON_STREAM_H

#include "io/disk/access.h"
#include "io/format/json.h"
#include "io/tokenizer/builder.h"

enum {
    TAKT_JSON_WINDOW_BYTES = 64 << 10
};

/* Set the first three fields, and seek. */
typedef struct takt_json_stream {
    takt_builder *builder;
    const takt_input *input;
    char *window;

    uint64_t offset; /* of the window */
    uint32_t at, filled;
} takt_json_stream;

void takt_json_stream_seek(takt_json_stream *stream, uint64_t offset);

static inline uint64_t takt_json_stream_place(const takt_json_stream *stream)
{
    return stream->offset + stream->at;
}

/* The next byte that is not white space, which stays unread; -1 at the end. */
int takt_json_stream_peek(takt_json_stream *stream);
void takt_json_stream_expect(takt_json_stream *stream, char wanted);

/* Whether an array or object has another item after the `count` that were read. `brackets` is "[]"
 * or "{}". It reads those, and the commas. */
bool takt_json_stream_more(takt_json_stream *stream, const char *brackets, uint64_t count);

/* Decodes into `text`, which has room for TAKT_MAX_SPELLING_BYTES and 4 more. Returns the bytes. */
uint32_t takt_json_stream_string(takt_json_stream *stream, char *text);

uint32_t takt_json_stream_unsigned(takt_json_stream *stream);

/* Any value that is small. It lies in the builder's scratch. */
takt_json takt_json_stream_value(takt_json_stream *stream);

#endif
