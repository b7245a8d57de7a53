/* A GGUF file holds the vocabulary, but only names the steps. They are those of llama.cpp, which
 * will serve the model. */
#include "io/tokenizer/from_gguf.h"

#include <string.h>

#include "io/format/gguf.h"
#include "io/tokenizer/unicode.h"

#define KEY "tokenizer.ggml."
#define SPACE "\xe2\x96\x81"

#define ENDINGS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEADER "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define WORDS(digits) ENDINGS "|" LEADER "\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" SPACES
#define MARKED_WORDS                                                                               \
    ENDINGS "|" LEADER "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES
#define CASED_WORDS(ending, digits)                                                                \
    LEADER UPPER "*" LOWER "+" ending "|" LEADER UPPER "+" LOWER "*" ending "|" digits             \
                 "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES

/* What a value of tokenizer.ggml.pre stands for. */
typedef struct pre_tokenizer {
    const char *name, *words;
    bool splits_digits, looks_up_words, adds_start;
} pre_tokenizer;

static const pre_tokenizer pre_tokenizers[] = {
    {"gpt-2", .words = TAKT_BYTE_LEVEL_WORDS},
    {"phi-2", .words = TAKT_BYTE_LEVEL_WORDS},
    {"smollm", TAKT_BYTE_LEVEL_WORDS, .splits_digits = true},
    {"starcoder", TAKT_BYTE_LEVEL_WORDS, .splits_digits = true},
    {"refact", TAKT_BYTE_LEVEL_WORDS, .splits_digits = true},
    {"command-r", TAKT_BYTE_LEVEL_WORDS, .splits_digits = true},
    {"llama-bpe", WORDS("\\p{N}{1,3}"), .looks_up_words = true, .adds_start = true},
    {"llama3", WORDS("\\p{N}{1,3}"), .looks_up_words = true, .adds_start = true},
    {"llama-v3", WORDS("\\p{N}{1,3}"), .looks_up_words = true, .adds_start = true},
    {"dbrx", .words = WORDS("\\p{N}{1,3}")},
    {"smaug-bpe", .words = WORDS("\\p{N}{1,3}")},
    {"qwen2", .words = WORDS("\\p{N}")},
    {"deepseek-r1-qwen", .words = WORDS("\\p{N}")},
    {"qwen35", .words = MARKED_WORDS},
    {"tekken", CASED_WORDS("", "\\p{N}"), .looks_up_words = true, .adds_start = true},
    {"gpt-4o", .words = CASED_WORDS(ENDINGS "?", "\\p{N}{1,3}")},
};

/* Of tokenizer.ggml.token_type. */
enum {
    TYPE_NORMAL = 1,
    TYPE_UNKNOWN,
    TYPE_CONTROL,
    TYPE_USER_DEFINED
};

typedef struct reader {
    takt_builder *builder;
    takt_gguf *file;
    takt_bpe *bpe;
    bool has_scores; /* in place of merges, as SentencePiece has */
    bool adds_start;
    uint32_t start, end, turn_end;
} reader;

static takt_words word_of(reader *self, const char *key)
{
    takt_words word = {""};
    (void)TAKT_BUILD(self->builder, takt_gguf_word(self->file, key, &word, self->builder->error));
    return word;
}

static bool flag_of(reader *self, const char *key, bool otherwise)
{
    takt_builder *builder = self->builder;
    (void)TAKT_BUILD(builder, takt_gguf_boolean(self->file, key, &otherwise, builder->error));
    return otherwise;
}

static uint32_t id_of(reader *self, const char *key, uint32_t otherwise)
{
    takt_builder *builder = self->builder;
    (void)TAKT_BUILD(builder, takt_gguf_unsigned(self->file, key, &otherwise, builder->error));
    return otherwise;
}

static void add_byte_level_steps(reader *self)
{
    takt_builder *builder = self->builder;
    takt_words name = word_of(self, KEY "pre");
    for (size_t i = 0; i < TAKT_COUNT_OF(pre_tokenizers); i++) {
        const pre_tokenizer *known = &pre_tokenizers[i];
        if (strcmp(known->name, name.text) != 0) {
            continue;
        }
        if (known->splits_digits) {
            takt_builder_split(builder, (takt_split){.delimiter = TAKT_DELIMITER_ISOLATED});
        }
        takt_pattern words = takt_builder_expression(builder, known->words);
        takt_builder_split(builder, (takt_split){.pattern = words});
        self->bpe->vocabulary.is_byte_level = true;
        self->bpe->looks_up_words = known->looks_up_words;
        self->adds_start = known->adds_start;
        return;
    }
    if (takt_builder_is_ok(builder)) {
        TAKT_BUILD_REFUSE(builder, "takt does not have the pre-tokenizer '%s' (" KEY "pre), only",
                          name.text);
        for (size_t i = 0; i < TAKT_COUNT_OF(pre_tokenizers); i++) {
            takt_error_append(builder->error, "%s %s", i ? "," : "", pre_tokenizers[i].name);
        }
    }
}

static void add_metaspace_steps(reader *self)
{
    takt_builder *builder = self->builder;
    if (self->has_scores && flag_of(self, KEY "add_space_prefix", true)) {
        takt_builder_rewrite(builder, (takt_rewrite){.kind = TAKT_REWRITE_PREPEND, .text = " "});
    }
    takt_builder_rewrite(builder, (takt_rewrite){.kind = TAKT_REWRITE_REPLACE,
                                                 .pattern = takt_builder_literal(builder, " "),
                                                 .text = SPACE});
    self->bpe->vocabulary.has_byte_fallback = true;
    self->adds_start = true;
}

static void add_steps(reader *self)
{
    takt_builder *builder = self->builder;
    takt_words model = word_of(self, KEY "model");
    self->has_scores = strcmp(model.text, "llama") == 0;
    takt_builder_begin_normalizer(builder);
    if (flag_of(self, KEY "normalizer.nfc", false)) {
        takt_builder_rewrite(builder,
                             (takt_rewrite){.kind = TAKT_REWRITE_NORMALIZE, .composes = true});
    }
    takt_builder_end_normalizer(builder);
    if (strcmp(model.text, "gpt2") == 0) {
        add_byte_level_steps(self);
    } else if (self->has_scores || strcmp(model.text, "gemma4") == 0) {
        add_metaspace_steps(self);
    } else {
        TAKT_BUILD_REFUSE(builder,
                          "takt does not have the tokenizer '%s' (" KEY "model), only gpt2, llama "
                          "and gemma4",
                          model.text);
    }
    takt_words scheme = word_of(self, KEY "metaspace.prepend_scheme");
    if (!self->has_scores && scheme.text[0] && strcmp(scheme.text, "never") != 0) {
        TAKT_BUILD_REFUSE(builder, "takt does not have " KEY "metaspace.prepend_scheme '%s'",
                          scheme.text);
    }
    if (flag_of(self, KEY "normalizer.lowercase", false) ||
        flag_of(self, KEY "normalizer.strip_accents", false)) {
        TAKT_BUILD_REFUSE(builder,
                          "takt does not have " KEY "normalizer.lowercase or strip_accents");
    }
}

/* Unless the key is missing, it must have a number for each token. */
static bool walk_numbers(reader *self, takt_gguf_walk *walk, const char *key, uint32_t count)
{
    takt_builder *builder = self->builder;
    if (TAKT_BUILD(builder, takt_gguf_walk_numbers(walk, self->file, key, &builder->scratch,
                                                   builder->error)) &&
        walk->count > 0 && walk->count < count) {
        TAKT_BUILD_REFUSE(builder, "%s has %u numbers for %u tokens", key, walk->count, count);
    }
    return takt_builder_is_ok(builder);
}

static unsigned flags_of(const reader *self, uint32_t id, double type)
{
    if (type == TYPE_CONTROL || type == TYPE_UNKNOWN || id == self->start || id == self->end ||
        id == self->turn_end) {
        return TAKT_ENTRY_IS_ADDED | TAKT_ENTRY_IS_SPECIAL;
    }
    return type == TYPE_USER_DEFINED ? TAKT_ENTRY_IS_ADDED : 0;
}

static void read_vocabulary(reader *self)
{
    takt_builder *builder = self->builder;
    takt_vocabulary *vocabulary = &self->bpe->vocabulary;
    takt_gguf_walk tokens = {0};
    takt_gguf_walk types = {0};
    if (!TAKT_BUILD(builder, takt_gguf_walk_strings(&tokens, self->file, KEY "tokens",
                                                    &builder->scratch, builder->error)) ||
        !walk_numbers(self, &types, KEY "token_type", tokens.count) ||
        !TAKT_BUILD(builder, takt_vocabulary_reserve(vocabulary, tokens.count, tokens.bytes,
                                                     builder->memory, builder->error))) {
        return;
    }
    const char *text = NULL;
    size_t bytes = 0;
    double type = TYPE_NORMAL;
    for (uint32_t id = 0;
         id < tokens.count &&
         TAKT_BUILD(builder, takt_gguf_next_string(&tokens, &text, &bytes, builder->error)) &&
         (!types.count ||
          TAKT_BUILD(builder, takt_gguf_next_number(&types, &type, builder->error)));
         id++) {
        /* Converters fill the gaps of a vocabulary with empty spellings. */
        if (bytes > 0) {
            builder->status = takt_vocabulary_add(vocabulary, id, text, bytes,
                                                  flags_of(self, id, type), builder->error);
        }
    }
}

/* GGUF has no key for it, so llama.cpp too goes by the model's name. */
static bool is_phi3(reader *self)
{
    takt_builder *builder = self->builder;
    const takt_gguf_value *value = takt_gguf_find(self->file, "general.name");
    const char *name = "";
    return value && value->count < TAKT_MAX_SPELLING_BYTES &&
           TAKT_BUILD(builder, takt_gguf_string(self->file, value->key, &builder->scratch, &name,
                                                NULL, builder->error)) &&
           (strcasestr(name, "phi-3") || strcasestr(name, "phi3"));
}

static void add_tokens(reader *self)
{
    takt_builder *builder = self->builder;
    const takt_vocabulary *vocabulary = &self->bpe->vocabulary;
    uint32_t count = 0;
    for (uint32_t id = 0; id < vocabulary->size; id++) {
        count += (takt_vocabulary_flags(vocabulary, id) & TAKT_ENTRY_IS_ADDED) != 0;
    }
    bool strips = is_phi3(self);
    builder->identity += strips;
    static const char unstripped[][16] = {"<unk>", "<s>", "<|endoftext|>"};
    takt_added *tokens = takt_builder_take(builder, builder->memory, count, sizeof *tokens);
    takt_added *token = tokens;
    for (uint32_t id = 0; tokens && id < vocabulary->size; id++) {
        unsigned flags = takt_vocabulary_flags(vocabulary, id);
        if (!(flags & TAKT_ENTRY_IS_ADDED)) {
            continue;
        }
        *token = (takt_added){.id = id, .is_special = flags & TAKT_ENTRY_IS_SPECIAL};
        token->strips_right = strips;
        for (size_t i = 0; strips && i < TAKT_COUNT_OF(unstripped); i++) {
            token->strips_right &=
                id != takt_vocabulary_find(vocabulary, unstripped[i], strlen(unstripped[i]), 0);
        }
        token++;
    }
    takt_builder_add_tokens(builder, tokens, count);
}

static void read_merges(reader *self)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = self->bpe;
    takt_gguf_walk merges = {0};
    char *joined = takt_builder_take(builder, &builder->scratch, TAKT_GGUF_WINDOW_BYTES, 1);
    if (!takt_gguf_find(self->file, KEY "merges")) {
        TAKT_BUILD_REFUSE(builder, "it lacks " KEY "merges");
    }
    if (!TAKT_BUILD(builder, takt_gguf_walk_strings(&merges, self->file, KEY "merges",
                                                    &builder->scratch, builder->error)) ||
        !TAKT_BUILD(builder, takt_merges_reserve(&bpe->merges, merges.count, builder->memory,
                                                 builder->error))) {
        return;
    }
    const char *text = NULL;
    size_t bytes = 0;
    for (uint32_t rank = 0;
         rank < merges.count &&
         TAKT_BUILD(builder, takt_gguf_next_string(&merges, &text, &bytes, builder->error));
         rank++) {
        uint32_t left_bytes = 0;
        uint32_t joined_bytes = takt_builder_join_merge(builder, memcpy(joined, text, bytes),
                                                        (uint32_t)bytes, &left_bytes);
        (void)TAKT_BUILD(builder, takt_merges_add(&bpe->merges, &bpe->vocabulary, joined,
                                                  joined_bytes, left_bytes, rank, builder->error));
    }
}

/* The next place after `at` that cuts the token into two others, or 0. */
static uint32_t next_cut(const takt_vocabulary *vocabulary, uint32_t id, uint32_t at)
{
    const char *spelling = takt_vocabulary_spelling(vocabulary, id);
    uint32_t bytes = vocabulary->entries[id].spelling_bytes;
    while (++at < bytes) {
        if (!takt_utf8_is_inner(spelling[at]) &&
            takt_vocabulary_find(vocabulary, spelling, at, 0) != UINT32_MAX &&
            takt_vocabulary_find(vocabulary, spelling + at, bytes - at, 0) != UINT32_MAX) {
            return at;
        }
    }
    return 0;
}

/* A higher score gets a lower rank, and equal ones the same. */
static uint32_t rank_of(double score)
{
    float narrow = score > -1e38 ? (float)(score < 1e38 ? score : 1e38) + 0.0F : -1e38F;
    uint32_t bits = 0;
    memcpy(&bits, &narrow, sizeof bits);
    return bits >> 31 ? bits : ~bits & INT32_MAX;
}

/* SentencePiece merges any two tokens that spell a third, in the order of that one's score. */
static void derive_merges(reader *self)
{
    takt_builder *builder = self->builder;
    takt_bpe *bpe = self->bpe;
    const takt_vocabulary *vocabulary = &bpe->vocabulary;
    uint64_t count = 0;
    for (uint32_t id = 0; id < vocabulary->size; id++) {
        for (uint32_t at = 0; (at = next_cut(vocabulary, id, at)) > 0;) {
            count++;
        }
    }
    takt_gguf_walk scores = {0};
    if (!walk_numbers(self, &scores, KEY "scores", vocabulary->size) ||
        !TAKT_BUILD(builder,
                    takt_merges_reserve(&bpe->merges, count, builder->memory, builder->error))) {
        return;
    }
    double score = 0;
    for (uint32_t id = 0;
         id < vocabulary->size &&
         (!scores.count ||
          TAKT_BUILD(builder, takt_gguf_next_number(&scores, &score, builder->error)));
         id++) {
        for (uint32_t at = 0; (at = next_cut(vocabulary, id, at)) > 0;) {
            (void)TAKT_BUILD(builder, takt_merges_add(&bpe->merges, vocabulary,
                                                      takt_vocabulary_spelling(vocabulary, id),
                                                      vocabulary->entries[id].spelling_bytes, at,
                                                      rank_of(score), builder->error));
        }
    }
}

/* Of the tokenizer's keys alone, so that it is the same for a model in any type. */
static void identify(reader *self)
{
    takt_builder *builder = self->builder;
    char *window = takt_builder_take(builder, &builder->scratch, TAKT_GGUF_WINDOW_BYTES, 1);
    for (uint32_t i = 0; i < self->file->value_count; i++) {
        const takt_gguf_value *value = &self->file->values[i];
        takt_input range = self->file->input;
        range.bytes = value->end;
        uint64_t checksum = 0;
        if (strncmp(value->key, KEY, strlen(KEY)) == 0 &&
            TAKT_BUILD(builder,
                       takt_input_checksum(&range, value->start, window, TAKT_GGUF_WINDOW_BYTES,
                                           &checksum, builder->error))) {
            builder->identity += checksum;
        }
    }
}

static void read_all(reader *self)
{
    takt_builder *builder = self->builder;
    uint64_t mark = builder->scratch.used;
    add_steps(self);
    self->start = id_of(self, KEY "bos_token_id", self->has_scores ? 1 : UINT32_MAX);
    self->end = id_of(self, KEY "eos_token_id", self->has_scores ? 2 : UINT32_MAX);
    self->turn_end = id_of(self, KEY "eot_token_id", UINT32_MAX);
    read_vocabulary(self);
    add_tokens(self);
    takt_arena_rewind(&builder->scratch, mark);
    if (self->has_scores) {
        derive_merges(self);
    } else {
        read_merges(self);
    }
    uint32_t unknown = id_of(self, KEY "unknown_token_id", self->has_scores ? 0 : UINT32_MAX);
    const takt_vocabulary *vocabulary = &self->bpe->vocabulary;
    if (!vocabulary->is_byte_level && takt_vocabulary_flags(vocabulary, unknown)) {
        self->bpe->unknown = unknown;
    }
    if (flag_of(self, KEY "add_bos_token", self->adds_start)) {
        takt_builder_put_before(builder, self->start);
    }
    if (flag_of(self, KEY "add_eos_token", false)) {
        takt_builder_put_after(builder, self->end);
    }
    identify(self);
}

void takt_builder_read_gguf(takt_builder *builder, const char *path)
{
    reader self = {.builder = builder, .bpe = &builder->pipeline->bpe};
    if (!TAKT_BUILD(builder,
                    takt_gguf_open(&self.file, NULL, path, builder->memory, builder->error))) {
        return;
    }
    const takt_gguf_value *tokens = takt_gguf_find(self.file, KEY "tokens");
    if (tokens && tokens->count > 0) {
        read_all(&self);
        takt_builder_blame(builder, &self.file->input);
    } else {
        TAKT_BUILD_REFUSE(builder,
                          "%s has no tokenizer, which text needs; take a file of the model that "
                          "has one, or train on a file of tokens",
                          path);
    }
    takt_gguf_close(self.file);
}
