#include "io/tokenizer/json_stream.h"

#include <inttypes.h>
#include <string.h>

#include "io/tokenizer/unicode.h"

enum {
    MOST_VALUE_BYTES = 384 << 10
};

void takt_json_stream_seek(takt_json_stream *stream, uint64_t offset)
{
    stream->offset = offset;
    stream->at = stream->filled = 0;
}

static bool refill(takt_json_stream *self)
{
    takt_json_stream_seek(self, takt_json_stream_place(self));
    uint64_t bytes = takt_min(TAKT_JSON_WINDOW_BYTES, self->input->bytes - self->offset);
    if (TAKT_BUILD(self->builder, takt_input_read(self->input, self->offset, self->window, bytes,
                                                  self->builder->error))) {
        self->filled = (uint32_t)bytes;
    }
    return self->filled > 0;
}

static inline int peek_byte(takt_json_stream *self)
{
    return self->at < self->filled || refill(self) ? (uint8_t)self->window[self->at] : -1;
}

static inline int take_byte(takt_json_stream *self)
{
    int byte = peek_byte(self);
    self->at += byte >= 0;
    return byte;
}

static void refuse(takt_json_stream *self, const char *problem)
{
    uint64_t place = takt_json_stream_place(self);
    TAKT_BUILD_REFUSE(self->builder, "bad JSON at byte %" PRIu64 ": %s", place,
                      place < self->input->bytes ? problem : "the text ends too soon");
    takt_json_stream_seek(self, place);
}

int takt_json_stream_peek(takt_json_stream *stream)
{
    int byte = peek_byte(stream);
    for (; byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; byte = peek_byte(stream)) {
        stream->at++;
    }
    return byte;
}

void takt_json_stream_expect(takt_json_stream *stream, char wanted)
{
    if (takt_json_stream_peek(stream) == (uint8_t)wanted) {
        stream->at++;
    } else {
        char problem[] = "expected '?'";
        problem[sizeof problem - 3] = wanted;
        refuse(stream, problem);
    }
}

bool takt_json_stream_more(takt_json_stream *stream, const char *brackets, uint64_t count)
{
    if (count == 0) {
        takt_json_stream_expect(stream, brackets[0]);
    }
    if (takt_json_stream_peek(stream) == brackets[1]) {
        stream->at++;
        return false;
    }
    if (count > 0) {
        takt_json_stream_expect(stream, ',');
    }
    return takt_builder_is_ok(stream->builder);
}

static uint32_t code_unit(takt_json_stream *self)
{
    static const char digits[] = "0123456789abcdefABCDEF";
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        const char *digit = memchr(digits, take_byte(self), sizeof digits - 1);
        if (!digit) {
            refuse(self, "expected four hexadecimal digits after \\u");
            return 0;
        }
        uint32_t index = (uint32_t)(digit - digits);
        unit = unit * 16 + (index < 16 ? index : index - 6);
    }
    return unit;
}

/* From after the backslash. */
static uint32_t escaped_point(takt_json_stream *self)
{
    static const char letters[] = "\"\\/bfnrt";
    int letter = take_byte(self);
    const char *found = memchr(letters, letter, sizeof letters - 1);
    if (found) {
        return (uint8_t) "\"\\/\b\f\n\r\t"[found - letters];
    }
    uint32_t high = letter == 'u' ? code_unit(self) : 0xdc00;
    if (high >> 11 != 0xd800 >> 11) {
        return high;
    }
    bool is_pair = high < 0xdc00 && take_byte(self) == '\\' && take_byte(self) == 'u';
    uint32_t low = is_pair ? code_unit(self) : 0;
    if (low >> 10 != 0xdc00 >> 10) {
        refuse(self, "an escape names no character");
        return 0;
    }
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

uint32_t takt_json_stream_string(takt_json_stream *stream, char *text)
{
    takt_json_stream_expect(stream, '"');
    for (uint32_t bytes = 0; bytes <= TAKT_MAX_SPELLING_BYTES;) {
        int byte = take_byte(stream);
        if (byte == '"') {
            return bytes;
        }
        if (byte < ' ') {
            refuse(stream, "a string lacks its closing quote, or holds a control character");
            return 0;
        }
        if (byte == '\\') {
            bytes += takt_utf8_write(escaped_point(stream), text + bytes);
        } else {
            text[bytes++] = (char)byte;
        }
    }
    TAKT_BUILD_REFUSE(stream->builder,
                      "the token before byte %" PRIu64
                      " has more than the %d bytes that takt reads",
                      takt_json_stream_place(stream), TAKT_MAX_SPELLING_BYTES);
    return 0;
}

uint32_t takt_json_stream_unsigned(takt_json_stream *stream)
{
    uint64_t number = 0;
    bool has_digit = false;
    for (int byte = takt_json_stream_peek(stream);
         byte >= '0' && byte <= '9' && number <= UINT32_MAX; byte = peek_byte(stream)) {
        number = number * 10 + (uint64_t)(take_byte(stream) - '0');
        has_digit = true;
    }
    if (!has_digit || number > UINT32_MAX) {
        refuse(stream, "expected a token's id");
    }
    return (uint32_t)number;
}

/* Copies up to the comma or bracket that follows a value. The parser then checks the grammar. */
static size_t copy_value(takt_json_stream *self, char *text, size_t capacity)
{
    size_t bytes = 0;
    size_t depth = 0;
    bool in_string = false;
    bool is_escaped = false;
    for (int byte = takt_json_stream_peek(self); bytes < capacity; byte = peek_byte(self)) {
        bool closes = !in_string && (byte == '}' || byte == ']');
        if (byte < 0) {
            refuse(self, "");
        }
        if (byte < 0 || (depth == 0 && (closes || (!in_string && byte == ',')))) {
            break;
        }
        depth = depth + (!in_string && (byte == '{' || byte == '[')) - closes;
        in_string ^= byte == '"' && !is_escaped;
        is_escaped = in_string && byte == '\\' && !is_escaped;
        text[bytes++] = (char)take_byte(self);
    }
    return bytes;
}

takt_json takt_json_stream_value(takt_json_stream *stream)
{
    static const char opening[] = "{\"\":";
    takt_builder *builder = stream->builder;
    takt_arena *scratch = &builder->scratch;
    uint64_t place = takt_json_stream_place(stream);
    uint64_t mark = scratch->used;
    uint64_t room = takt_min(MOST_VALUE_BYTES, (scratch->capacity - mark) / 2);
    char *text = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, sizeof opening + room, 1);
    size_t bytes = text ? copy_value(stream, stpcpy(text, opening), room) : room;
    takt_json object = {0};
    takt_status status = TAKT_NO_SPACE;
    if (bytes < room && takt_builder_is_ok(builder)) {
        bytes += sizeof opening;
        takt_arena_rewind(scratch, mark);
        text = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, bytes, 1); /* the same bytes */
        text[bytes - 1] = '}';
        status = takt_json_parse(text, bytes, scratch, &object, builder->error);
    }
    if (status != TAKT_OK) {
        TAKT_BUILD_REFUSE(builder, "the value at byte %" PRIu64 " is %s", place,
                          status == TAKT_NO_SPACE ? "larger than takt reads" : "bad JSON");
    }
    return takt_json_member(object, "");
}
