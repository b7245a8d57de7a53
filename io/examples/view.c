/* Prepared examples, for people and for scripts. */
#include <inttypes.h>
#include <string.h>

#include "arena/text.h"
#include "io/tokenizer/tokenizer.h"
#include "takt_examples.h"

enum {
    CHUNK_TOKENS = 1024
};

typedef struct viewer {
    takt_text text;
    takt_examples_view view;
    takt_tokenizer *tokenizer;
    bool is_first, is_learnt;
    char character[5]; /* a token may end within one */
} viewer;

typedef void token_writer(viewer *v, uint32_t token);

static void put(viewer *v, const char *string)
{
    takt_text_bytes(&v->text, string, strlen(string));
}

static void write_id(viewer *v, uint32_t token)
{
    takt_text_format(&v->text, "%s%u", v->is_first ? "" : ", ", token & TAKT_TOKEN_ID);
}

static void write_learnt(viewer *v, uint32_t token)
{
    put(v, v->is_first ? "" : ", ");
    put(v, token & TAKT_TOKEN_LEARNT ? "1" : "0");
}

static void mark(viewer *v, bool is_learnt)
{
    static const char marks[][2][8] = {{"\u27e7", "\u27e6"}, {"\033[0m", "\033[32m"}};
    put(v, is_learnt != v->is_learnt ? marks[v->view][is_learnt] : "");
    v->is_learnt = is_learnt;
}

/* Users' text must not steer a terminal, so control characters are spelt out. */
static void write_byte(viewer *v, char byte)
{
    size_t held = strlen(v->character);
    if (held > 0 && (held == 4 || (byte & 0xc0) != 0x80)) {
        put(v, "\ufffd");
        held = 0;
    }
    v->character[held] = byte;
    v->character[held + 1] = '\0';
    if ((byte & 0x80) && takt_character_bytes(v->character) == 0) {
        return;
    }
    unsigned code = (unsigned char)byte;
    if ((code < ' ' && code != '\n' && code != '\t') || code == 0x7f ||
        (v->character[0] == '\xc2' && code < 0xa0)) {
        takt_text_format(&v->text, "\\x%02x", code);
    } else {
        put(v, v->character);
    }
    v->character[0] = '\0';
}

static void write_spelling(viewer *v, uint32_t token)
{
    uint32_t id = token & TAKT_TOKEN_ID;
    size_t bytes = 0;
    const char *spelling = id < takt_tokenizer_size(v->tokenizer)
                               ? takt_tokenizer_decode(v->tokenizer, id, &bytes)
                               : "";
    mark(v, (token & TAKT_TOKEN_LEARNT) != 0);
    for (size_t i = 0; i < bytes; i++) {
        write_byte(v, spelling[i]);
    }
}

static takt_status write_tokens(viewer *v, const takt_examples *examples, uint64_t index,
                                token_writer *write, takt_error *error)
{
    uint64_t first = 0;
    uint64_t count = 0;
    takt_status status = takt_examples_locate(examples, index, &first, &count, error);
    for (uint64_t done = 0; status == TAKT_OK && done < count; done += CHUNK_TOKENS) {
        uint32_t tokens[CHUNK_TOKENS];
        uint64_t part = takt_min(CHUNK_TOKENS, count - done);
        status = takt_examples_read(examples, first + done, part, tokens, error);
        for (uint64_t i = 0; status == TAKT_OK && i < part; i++) {
            v->is_first = done + i == 0;
            write(v, tokens[i]);
        }
    }
    return status;
}

takt_status takt_examples_write(const takt_examples *examples, takt_examples_view view,
                                const char *model, const takt_sink *sink, void *scratch,
                                size_t scratch_bytes, takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    viewer v = {.text = {sink->write, .context = sink->context}, .view = view};
    takt_status status =
        view == TAKT_VIEW_JSON ? TAKT_OK : takt_tokenizer_open(&v.tokenizer, model, &arena, error);
    for (uint64_t i = 0; status == TAKT_OK && i < examples->count; i++) {
        if (view == TAKT_VIEW_JSON) {
            put(&v, "{\"tokens\": [");
            status = write_tokens(&v, examples, i, write_id, error);
            put(&v, "], \"learn\": [");
            status =
                status == TAKT_OK ? write_tokens(&v, examples, i, write_learnt, error) : status;
            put(&v, "]}\n");
        } else {
            takt_text_format(&v.text, "--- example %" PRIu64 "\n", i + 1);
            status = write_tokens(&v, examples, i, write_spelling, error);
            mark(&v, false);
            put(&v, "\n");
        }
    }
    takt_text_flush(&v.text);
    return status;
}
