#include "io/tokenizer/bpe.h"

#include <stdio.h>
#include <string.h>

#include "io/tokenizer/unicode.h"

#define NONE UINT32_MAX

enum {
    CACHED_BYTES = 22,
    CACHED_TOKENS = 10,
    NOT_MADE = TAKT_ENTRY_IS_SPECIAL | TAKT_ENTRY_IS_OUTSIDE
};

typedef struct takt_cached_word {
    uint8_t bytes, count;
    char text[CACHED_BYTES];
    uint32_t tokens[CACHED_TOKENS]; /* each has its end above its id */
} cached_word;

enum {
    CACHED_WORDS = TAKT_BPE_CACHE_BYTES / sizeof(cached_word)
};

static uint32_t find_letter(const takt_bpe *self, uint32_t point, unsigned unless)
{
    char spelling[4];
    uint32_t bytes = takt_utf8_write(point, spelling);
    return takt_vocabulary_find(&self->vocabulary, spelling, bytes, unless);
}

void takt_bpe_finish(takt_bpe *bpe, void *cache)
{
    const takt_vocabulary *vocabulary = &bpe->vocabulary;
    bpe->has_all_fallbacks = true;
    for (unsigned byte = 0; byte < 256; byte++) {
        /* A byte has no other spelling, so it keeps its token even if that is special. */
        bpe->letters[byte] =
            vocabulary->is_byte_level
                ? find_letter(bpe, takt_vocabulary_letter((uint8_t)byte), TAKT_ENTRY_IS_OUTSIDE)
                : find_letter(bpe, byte, NOT_MADE);
        char name[8];
        (void)snprintf(name, sizeof name, "<0x%02X>", byte);
        bpe->fallbacks[byte] =
            vocabulary->has_byte_fallback
                ? takt_vocabulary_find(vocabulary, name, strlen(name), TAKT_ENTRY_IS_OUTSIDE)
                : NONE;
        bpe->has_all_fallbacks &= bpe->fallbacks[byte] != NONE;
    }
    bpe->cache = memset(cache, 0, TAKT_BPE_CACHE_BYTES);
}

/* A word starts as a row of units: its bytes, or its characters. */
static uint32_t next_unit(const takt_bpe *self, const char *text, uint32_t *at)
{
    return self->vocabulary.is_byte_level ? (uint8_t)text[(*at)++] : takt_utf8_next(text, at);
}

static uint32_t letter_of(const takt_bpe *self, uint32_t unit)
{
    return self->vocabulary.is_byte_level ? takt_vocabulary_letter((uint8_t)unit) : unit;
}

static uint32_t token_of(const takt_bpe *self, uint32_t unit)
{
    return unit < 256 ? self->letters[unit] : find_letter(self, unit, NOT_MADE);
}

/* Returns 0 if a byte has no token. */
static uint32_t fall_back(const takt_bpe *self, uint32_t unit, uint32_t end, takt_symbol *symbols)
{
    char spelling[4];
    uint32_t bytes = takt_utf8_write(letter_of(self, unit), spelling);
    for (uint32_t i = 0; i < bytes; i++) {
        symbols[i] = (takt_symbol){.id = self->fallbacks[(uint8_t)spelling[i]], .end = end};
        if (symbols[i].id == NONE) {
            return 0;
        }
    }
    return bytes;
}

/* As in the tokenizers package, an unknown token waits for the next letter, even past fallbacks. */
static uint32_t spell_out(const takt_bpe *self, const char *text, uint32_t bytes,
                          takt_symbol *symbols)
{
    uint32_t count = 0;
    takt_symbol unknown = {.id = self->unknown};
    for (uint32_t at = 0; at < bytes;) {
        uint32_t unit = next_unit(self, text, &at);
        uint32_t id = token_of(self, unit);
        uint32_t fallback_count = id == NONE ? fall_back(self, unit, at, symbols + count) : 0;
        count += fallback_count;
        if (fallback_count > 0) {
            continue;
        }
        if (unknown.end && (id != NONE || !self->fuses_unknown)) {
            symbols[count++] = unknown;
        }
        unknown.end = id == NONE && self->unknown != NONE ? at : 0;
        if (id != NONE) {
            symbols[count++] = (takt_symbol){.id = id, .end = at};
        }
    }
    if (unknown.end) {
        symbols[count++] = unknown;
    }
    return count;
}

static void remember(cached_word *entry, const char *text, uint32_t bytes,
                     const takt_symbol *symbols, uint32_t count)
{
    entry->bytes = (uint8_t)bytes;
    entry->count = (uint8_t)count;
    memcpy(entry->text, text, bytes);
    for (uint32_t i = 0; i < count; i++) {
        entry->tokens[i] = symbols[i].end << TAKT_ID_BITS | symbols[i].id;
    }
}

/* Of a stretch of the word that no merge leaves. False if `scratch` is too small. */
static bool encode_stretch(takt_bpe *self, const takt_text_piece *word, uint32_t from, uint32_t to,
                           takt_tokens *tokens, takt_arena *scratch)
{
    const char *text = word->text + from;
    uint32_t bytes = to - from;
    cached_word *entry = bytes <= CACHED_BYTES
                             ? &self->cache[takt_vocabulary_hash(text, bytes) % CACHED_WORDS]
                             : NULL;
    if (entry && entry->bytes == bytes && memcmp(entry->text, text, bytes) == 0) {
        for (uint32_t i = 0; i < entry->count; i++) {
            uint32_t end = takt_text_piece_end(word, from + (entry->tokens[i] >> TAKT_ID_BITS) - 1);
            takt_tokens_add(tokens, entry->tokens[i] & ((1U << TAKT_ID_BITS) - 1), end);
        }
        return true;
    }
    /* The letter of a byte has two bytes to fall back on. */
    bool may_double = self->vocabulary.is_byte_level && self->vocabulary.has_byte_fallback;
    uint64_t mark = scratch->used;
    uint64_t room = (uint64_t)bytes * (may_double ? 2 : 1) * sizeof(takt_symbol);
    takt_symbol *symbols = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, room, sizeof(uint32_t));
    uint32_t count = symbols ? spell_out(self, text, bytes, symbols) : 0;
    if (!symbols || !takt_merges_apply(&self->merges, symbols, &count, scratch)) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        takt_tokens_add(tokens, symbols[i].id,
                        takt_text_piece_end(word, from + symbols[i].end - 1));
    }
    if (entry && count <= CACHED_TOKENS) {
        remember(entry, text, bytes, symbols, count);
    }
    takt_arena_rewind(scratch, mark);
    return true;
}

/* Whether the tokens on each side of two units are the same without the other side. */
static bool is_seam(const takt_bpe *self, uint32_t left, uint32_t right)
{
    uint32_t last = letter_of(self, left);
    uint32_t first = letter_of(self, right);
    if (takt_merges_may_join(&self->merges, last, first)) {
        return false;
    }
    bool has_left = token_of(self, left) != NONE;
    bool has_right = token_of(self, right) != NONE;
    return (has_left && has_right) ||
           (self->has_all_fallbacks &&
            !takt_merges_may_join(&self->merges, has_left ? last : '>', has_right ? first : '<'));
}

/* The word's next seam, or its end. Seams let text without spaces use the cache, and be cut. */
static uint32_t next_seam(const takt_bpe *self, const takt_text_piece *word, uint32_t at)
{
    uint32_t left = next_unit(self, word->text, &at);
    for (uint32_t next = at; at < word->bytes; at = next) {
        uint32_t right = next_unit(self, word->text, &next);
        if (!takt_utf8_is_inner(word->text[at]) && is_seam(self, left, right)) {
            break;
        }
        left = right;
    }
    return at;
}

static uint32_t find_word(takt_bpe *self, const takt_text_piece *word)
{
    if (!self->vocabulary.is_byte_level) {
        return takt_vocabulary_find(&self->vocabulary, word->text, word->bytes, NOT_MADE);
    }
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < word->bytes && bytes <= TAKT_MAX_SPELLING_BYTES; i++) {
        bytes += takt_utf8_write(letter_of(self, (uint8_t)word->text[i]), self->spelling + bytes);
    }
    return takt_vocabulary_find(&self->vocabulary, self->spelling, bytes, NOT_MADE);
}

/* All tokens so far are final, since the byte at `at` is certain to start a new one. */
static void note_cut(takt_tokens *tokens, const takt_text_piece *word, uint32_t at)
{
    uint32_t offset = takt_text_piece_start(word, at);
    if (offset >= word->first_cut && offset <= word->last_cut &&
        offset < takt_text_piece_end(word, at)) {
        tokens->cut_offset = offset;
        tokens->cut_count = tokens->count;
    }
}

takt_status takt_bpe_encode(takt_bpe *bpe, const takt_text_piece *word, takt_tokens *tokens,
                            takt_arena *scratch, takt_error *error)
{
    note_cut(tokens, word, 0);
    uint32_t id = bpe->looks_up_words ? find_word(bpe, word) : NONE;
    if (id != NONE) {
        takt_tokens_add(tokens, id, takt_text_piece_end(word, word->bytes - 1));
        return TAKT_OK;
    }
    for (uint32_t from = 0, to = 0; from < word->bytes; from = to) {
        to = word->bytes <= CACHED_BYTES ? word->bytes : next_seam(bpe, word, from);
        if (from > 0 && !bpe->looks_up_words) {
            note_cut(tokens, word, from);
        }
        if (!encode_stretch(bpe, word, from, to, tokens, scratch)) {
            return takt_scratch_exhausted(scratch, error);
        }
    }
    return TAKT_OK;
}
