/* The file is read twice and never held. The first pass keeps the small parts, and measures the
 * three long lists. The second reads those, in the order in which they need each other. */
#include "io/tokenizer/from_json.h"

#include <string.h>

#include "io/tokenizer/json_steps.h"
#include "io/tokenizer/json_stream.h"

enum {
    MOST_FILE_BYTES = 512 << 20
};

typedef struct list {
    uint64_t place; /* in the file; 0 if it is not there */
    uint64_t count;
} list;

typedef struct reader {
    takt_builder *builder;
    takt_json_stream stream;
    char *text; /* room for two strings */
    bool is_measuring;
    list vocabulary, merges, added;
    uint64_t id_count, spelling_bytes;
    takt_json normalizer, pre_tokenizer, post_processor, unknown;
} reader;

static void begin_list(reader *self, list *part)
{
    if (self->is_measuring) {
        part->place = takt_json_stream_place(&self->stream);
    } else {
        takt_json_stream_seek(&self->stream, part->place);
    }
}

static uint32_t read_key(reader *self)
{
    uint32_t bytes = takt_json_stream_string(&self->stream, self->text);
    self->text[bytes] = '\0';
    takt_json_stream_expect(&self->stream, ':');
    return bytes;
}

static bool is_key(const reader *self, const char *key)
{
    return strcmp(self->text, key) == 0;
}

static void read_vocabulary(reader *self)
{
    takt_builder *builder = self->builder;
    uint64_t count = 0;
    begin_list(self, &self->vocabulary);
    if (takt_json_stream_peek(&self->stream) == '[') {
        TAKT_BUILD_REFUSE(builder, "takt does not have the model \"Unigram\", only BPE");
    }
    for (; takt_json_stream_more(&self->stream, "{}", count); count++) {
        uint32_t bytes = read_key(self);
        uint32_t id = takt_json_stream_unsigned(&self->stream);
        if (self->is_measuring) {
            self->id_count = takt_max(self->id_count, (uint64_t)id + 1);
            self->spelling_bytes += bytes;
        } else {
            (void)TAKT_BUILD(builder, takt_vocabulary_add(&builder->pipeline->bpe.vocabulary, id,
                                                          self->text, bytes, 0, builder->error));
        }
    }
    self->vocabulary.count = count;
}

/* Either "a b" or ["a", "b"]. Returns the bytes of both. */
static uint32_t read_merge(reader *self, uint32_t *left_bytes)
{
    takt_json_stream *stream = &self->stream;
    if (takt_json_stream_peek(stream) == '[') {
        takt_json_stream_expect(stream, '[');
        *left_bytes = takt_json_stream_string(stream, self->text);
        takt_json_stream_expect(stream, ',');
        uint32_t right_bytes = takt_json_stream_string(stream, self->text + *left_bytes);
        takt_json_stream_expect(stream, ']');
        return *left_bytes + right_bytes;
    }
    uint32_t bytes = takt_json_stream_string(stream, self->text);
    return takt_builder_join_merge(self->builder, self->text, bytes, left_bytes);
}

static void read_merges(reader *self)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = &builder->pipeline->bpe;
    uint64_t count = 0;
    begin_list(self, &self->merges);
    for (; takt_json_stream_more(&self->stream, "[]", count); count++) {
        uint32_t left_bytes = 0;
        uint32_t bytes = read_merge(self, &left_bytes);
        if (!self->is_measuring) {
            (void)TAKT_BUILD(builder,
                             takt_merges_add(&bpe->merges, &bpe->vocabulary, self->text, bytes,
                                             left_bytes, (uint32_t)count, builder->error));
        }
    }
    self->merges.count = count;
}

static bool *added_flag(const reader *self, takt_added *token)
{
    return is_key(self, "special")       ? &token->is_special
           : is_key(self, "normalized")  ? &token->is_normalized
           : is_key(self, "single_word") ? &token->is_single_word
           : is_key(self, "lstrip")      ? &token->strips_left
           : is_key(self, "rstrip")      ? &token->strips_right
                                         : NULL;
}

/* Its text lasts until the next one is read. */
static takt_added read_added_token(reader *self)
{
    takt_builder *builder = self->builder;
    char *content = self->text + TAKT_MAX_SPELLING_BYTES + 4;
    takt_added token = {.text = content};
    uint64_t mark = builder->scratch.used;
    for (uint64_t count = 0; takt_json_stream_more(&self->stream, "{}", count); count++) {
        (void)read_key(self);
        if (is_key(self, "content")) {
            token.bytes = takt_json_stream_string(&self->stream, content);
            continue;
        }
        takt_json value = takt_json_stream_value(&self->stream);
        bool *flag = added_flag(self, &token);
        if (flag) {
            *flag = takt_read_flag(builder, value, self->text, false);
        }
        takt_arena_rewind(&builder->scratch, mark);
    }
    return token;
}

static void measure_added(reader *self)
{
    begin_list(self, &self->added);
    for (self->added.count = 0; takt_json_stream_more(&self->stream, "[]", self->added.count);
         self->added.count++) {
        self->spelling_bytes += read_added_token(self).bytes;
    }
}

/* The tokenizers package ignores the ids that the file gives them: a token that the vocabulary
 * lacks gets the next one after it. */
static void read_added(reader *self)
{
    takt_builder *builder = self->builder;
    takt_vocabulary *vocabulary = &builder->pipeline->bpe.vocabulary;
    takt_added *tokens =
        takt_builder_take(builder, builder->memory, self->added.count, sizeof *tokens);
    uint32_t count = 0;
    uint32_t next_id = (uint32_t)self->vocabulary.count;
    begin_list(self, &self->added);
    for (uint64_t i = 0;
         tokens && i < self->added.count && takt_json_stream_more(&self->stream, "[]", i); i++) {
        takt_added token = read_added_token(self);
        if (token.bytes == 0) {
            continue;
        }
        token.id = takt_vocabulary_find(vocabulary, token.text, token.bytes, 0);
        if (token.id == UINT32_MAX) {
            token.id = next_id;
            (void)TAKT_BUILD(builder,
                             takt_vocabulary_add(vocabulary, token.id, token.text, token.bytes,
                                                 TAKT_ENTRY_IS_OUTSIDE, builder->error));
        }
        next_id = takt_max32(next_id, token.id + 1);
        tokens[count++] = token;
    }
    takt_builder_add_tokens(builder, tokens, count);
}

static void read_model_option(reader *self, takt_json value)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = &builder->pipeline->bpe;
    double number = 1;
    bool is_off = !takt_json_is_set(value) || takt_json_equals(value, "") ||
                  (takt_json_double(value, &number) && number == 0);
    if (is_key(self, "type") && !takt_json_equals(value, "BPE")) {
        TAKT_BUILD_REFUSE(builder, "takt does not have the model %s, only BPE",
                          takt_json_words(value).text);
    } else if (!is_off && (is_key(self, "dropout") || is_key(self, "end_of_word_suffix") ||
                           is_key(self, "continuing_subword_prefix"))) {
        TAKT_BUILD_REFUSE(builder, "takt does not have BPE with \"%s\": %s", self->text,
                          takt_json_words(value).text);
    } else if (is_key(self, "unk_token")) {
        self->unknown = value;
    } else if (is_key(self, "fuse_unk")) {
        bpe->fuses_unknown = takt_read_flag(builder, value, self->text, false);
    } else if (is_key(self, "byte_fallback")) {
        bpe->vocabulary.has_byte_fallback = takt_read_flag(builder, value, self->text, false);
    } else if (is_key(self, "ignore_merges")) {
        bpe->looks_up_words = takt_read_flag(builder, value, self->text, false);
    }
}

static void measure_model(reader *self)
{
    for (uint64_t count = 0; takt_json_stream_more(&self->stream, "{}", count); count++) {
        (void)read_key(self);
        if (is_key(self, "vocab")) {
            read_vocabulary(self);
        } else if (is_key(self, "merges")) {
            read_merges(self);
        } else {
            read_model_option(self, takt_json_stream_value(&self->stream));
        }
    }
}

static void measure(reader *self)
{
    takt_json_stream *stream = &self->stream;
    if (takt_json_stream_peek(stream) == 0xef) {
        for (const char *mark = "\xef\xbb\xbf"; *mark; mark++) {
            takt_json_stream_expect(stream, *mark);
        }
    }
    for (uint64_t count = 0; takt_json_stream_more(stream, "{}", count); count++) {
        (void)read_key(self);
        if (is_key(self, "model")) {
            measure_model(self);
        } else if (is_key(self, "added_tokens")) {
            measure_added(self);
        } else {
            takt_json value = takt_json_stream_value(stream);
            self->normalizer = is_key(self, "normalizer") ? value : self->normalizer;
            self->pre_tokenizer = is_key(self, "pre_tokenizer") ? value : self->pre_tokenizer;
            self->post_processor = is_key(self, "post_processor") ? value : self->post_processor;
        }
    }
    if (takt_json_stream_peek(stream) >= 0) {
        TAKT_BUILD_REFUSE(self->builder, "bad JSON: something follows the last '}'");
    }
    if (self->vocabulary.count == 0 || !self->merges.place) {
        TAKT_BUILD_REFUSE(self->builder,
                          "it has no \"model\" of BPE, with \"vocab\" and \"merges\"");
    }
}

static void find_unknown(reader *self)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = &builder->pipeline->bpe;
    const char *spelling = takt_read_text(builder, self->unknown, "unk_token");
    bpe->unknown =
        takt_vocabulary_find(&bpe->vocabulary, spelling, strlen(spelling), TAKT_ENTRY_IS_OUTSIDE);
    /* Where every byte has a letter, no text needs it. */
    if (bpe->unknown == UINT32_MAX && !bpe->vocabulary.is_byte_level) {
        TAKT_BUILD_REFUSE(builder, "its vocabulary lacks the \"unk_token\", '%.60s'", spelling);
    }
}

static void read_all(reader *self)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = &builder->pipeline->bpe;
    measure(self);
    self->is_measuring = false;
    takt_read_normalizer(builder, self->normalizer);
    takt_read_pre_tokenizer(builder, self->pre_tokenizer);
    if (!TAKT_BUILD(builder, takt_vocabulary_reserve(
                                 &bpe->vocabulary, self->id_count + self->added.count,
                                 self->spelling_bytes, builder->memory, builder->error)) ||
        !TAKT_BUILD(builder, takt_merges_reserve(&bpe->merges, self->merges.count, builder->memory,
                                                 builder->error))) {
        return;
    }
    read_vocabulary(self);
    read_added(self);
    read_merges(self);
    if (takt_json_is_set(self->unknown)) {
        find_unknown(self);
    }
    takt_read_post_processor(builder, self->post_processor);
}

void takt_builder_read_json(takt_builder *builder, const char *folder)
{
    takt_input input = {.folder = folder, .name = "tokenizer.json"};
    reader self = {.builder = builder, .stream = {builder, .input = &input}, .is_measuring = true};
    self.stream.window = takt_builder_take(builder, &builder->scratch, TAKT_JSON_WINDOW_BYTES, 1);
    self.text = takt_builder_take(builder, &builder->scratch, 2, TAKT_MAX_SPELLING_BYTES + 4);
    if (!TAKT_BUILD(builder, takt_input_open(&input, builder->error))) {
        if (input.missing) {
            builder->status = takt_fail(builder->error, TAKT_INVALID,
                                        "%s has no tokenizer.json, which text needs; copy the "
                                        "model's own there, or train on a file of tokens",
                                        folder);
        }
        return;
    }
    if (input.bytes > MOST_FILE_BYTES) {
        TAKT_BUILD_REFUSE(builder, "it is longer than the %s that takt reads",
                          takt_words_bytes(MOST_FILE_BYTES).text);
    }
    if (TAKT_BUILD(builder,
                   takt_input_checksum(&input, 0, self.stream.window, TAKT_JSON_WINDOW_BYTES,
                                       &builder->identity, builder->error))) {
        read_all(&self);
    }
    takt_input_close(&input);
    takt_builder_blame(builder, &input);
}
