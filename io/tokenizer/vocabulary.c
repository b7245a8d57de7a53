#include "io/tokenizer/vocabulary.h"

#include <string.h>

#include "arena/mix.h"
#include "io/tokenizer/unicode.h"

enum {
    MOST_BYTES = 256 << 20
};

/* Bytes that print stand for themselves. The others, in their order, start at U+0100. */
uint32_t takt_vocabulary_letter(uint8_t byte)
{
    if (byte <= ' ') {
        return 0x100U + byte;
    }
    if (byte >= 0x7f && byte <= 0xa0) {
        return 0x121U + (byte - 0x7fU);
    }
    return byte == 0xad ? 0x143 : byte;
}

static bool read_letter(uint32_t letter, char *result)
{
    uint32_t byte = letter == 0x143   ? 0xad
                    : letter >= 0x121 ? letter - 0x121 + 0x7f
                                      : letter & 0xff;
    *result = (char)byte;
    return takt_vocabulary_letter((uint8_t)byte) == letter;
}

/* From a spelling such as <0x0A>. */
static bool read_fallback(const char *spelling, uint32_t bytes, char *result)
{
    static const char digits[] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                  '8', '9', 'A', 'B', 'C', 'D', 'E', 'F'};
    if (bytes != 6 || memcmp(spelling, "<0x", 3) != 0 || spelling[5] != '>') {
        return false;
    }
    const char *high = memchr(digits, spelling[3], sizeof digits);
    const char *low = memchr(digits, spelling[4], sizeof digits);
    if (high && low) {
        *result = (char)((high - digits) * 16 + (low - digits));
    }
    return high && low;
}

/* The text is never longer than the spelling. */
static uint32_t decode(const takt_vocabulary *self, const char *spelling, uint32_t bytes,
                       unsigned flags, char *text)
{
    bool is_verbatim = flags & TAKT_ENTRY_IS_OUTSIDE;
    if (!is_verbatim && self->has_byte_fallback && read_fallback(spelling, bytes, text)) {
        return 1;
    }
    uint32_t length = 0;
    for (uint32_t at = 0; at < bytes && !is_verbatim;) {
        uint32_t point = takt_utf8_next(spelling, &at);
        if (self->is_byte_level) {
            is_verbatim = !read_letter(point, &text[length++]);
        } else {
            length += takt_utf8_write(point && point == self->space ? ' ' : point, text + length);
        }
    }
    if (is_verbatim) {
        memcpy(text, spelling, bytes);
    }
    return is_verbatim ? bytes : length;
}

uint32_t takt_vocabulary_hash(const char *text, size_t bytes)
{
    uint64_t hash = bytes;
    uint64_t word = 0;
    for (; bytes >= sizeof word; bytes -= sizeof word, text += sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = takt_mix(hash ^ word);
    }
    for (word = 0; bytes > 0; bytes--) {
        word = (word | (uint8_t)text[bytes - 1]) << 8;
    }
    return (uint32_t)takt_mix(hash ^ word);
}

/* The spelling's slot, or the free one that it would get. */
static uint32_t *slot_for(const takt_vocabulary *self, const char *spelling, size_t bytes)
{
    uint32_t at = takt_slot_of(takt_vocabulary_hash(spelling, bytes), self->slot_count);
    for (; self->slots[at]; at = at + 1 < self->slot_count ? at + 1 : 0) {
        uint32_t id = self->slots[at] - 1;
        if (self->entries[id].spelling_bytes == bytes &&
            memcmp(takt_vocabulary_spelling(self, id), spelling, bytes) == 0) {
            break;
        }
    }
    return &self->slots[at];
}

takt_status takt_vocabulary_reserve(takt_vocabulary *vocabulary, uint64_t capacity, uint64_t bytes,
                                    takt_arena *memory, takt_error *error)
{
    if (capacity > TAKT_MAX_TOKENS || bytes > MOST_BYTES) {
        return takt_fail(error, TAKT_INVALID, "takt reads at most %d tokens, of %s together",
                         TAKT_MAX_TOKENS, takt_words_bytes(MOST_BYTES).text);
    }
    vocabulary->capacity = (uint32_t)capacity;
    vocabulary->slot_count = 2 * vocabulary->capacity + 1;
    vocabulary->pool_capacity = 2 * bytes;
    vocabulary->entries = TAKT_SCRATCH(memory, takt_vocabulary_entry, capacity);
    vocabulary->slots = TAKT_SCRATCH(memory, uint32_t, vocabulary->slot_count);
    vocabulary->pool = takt_arena_take(memory, TAKT_PURPOSE_PLAN, vocabulary->pool_capacity, 1);
    return vocabulary->entries && vocabulary->slots && vocabulary->pool
               ? TAKT_OK
               : takt_scratch_exhausted(memory, error);
}

takt_status takt_vocabulary_add(takt_vocabulary *vocabulary, uint32_t id, const char *spelling,
                                size_t bytes, unsigned flags, takt_error *error)
{
    if (bytes > TAKT_MAX_SPELLING_BYTES || takt_utf8_valid_bytes(spelling, bytes) < bytes) {
        return takt_fail(error, TAKT_INVALID, "token %u is not UTF-8 of at most %d bytes", id,
                         TAKT_MAX_SPELLING_BYTES);
    }
    if (id >= vocabulary->capacity ||
        2 * bytes > vocabulary->pool_capacity - vocabulary->pool_bytes) {
        return takt_fail(error, TAKT_INVALID, "it changed while takt was reading it");
    }
    uint32_t *slot = slot_for(vocabulary, spelling, bytes);
    if (*slot || vocabulary->entries[id].flags) {
        return takt_fail(error, TAKT_INVALID, "token %u, '%.*s', has the %s of another", id,
                         (int)takt_min(bytes, 60), spelling, *slot ? "spelling" : "id");
    }
    char *place = memcpy(vocabulary->pool + vocabulary->pool_bytes, spelling, bytes);
    uint32_t text_bytes = decode(vocabulary, spelling, (uint32_t)bytes, flags, place + bytes);
    vocabulary->entries[id] = (takt_vocabulary_entry){
        .offset = (uint32_t)vocabulary->pool_bytes,
        .spelling_bytes = bytes & 0x3fff,
        .text_bytes = text_bytes & 0x3fff,
        .flags = (flags | TAKT_ENTRY_IS_THERE) & 0xf,
    };
    vocabulary->pool_bytes += bytes + text_bytes;
    vocabulary->size = takt_max32(vocabulary->size, id + 1);
    *slot = id + 1;
    return TAKT_OK;
}

uint32_t takt_vocabulary_find(const takt_vocabulary *vocabulary, const char *spelling, size_t bytes,
                              unsigned unless)
{
    uint32_t id = *slot_for(vocabulary, spelling, bytes) - 1;
    return takt_vocabulary_flags(vocabulary, id) & unless ? UINT32_MAX : id;
}
