/* Tokens by id and by spelling. A spelling is as in the tokenizer's file, such as "Ġthe", and a
 * token's text is what it stands for, " the". */
#ifndef TAKT_IO_TOKENIZER_VOCABULARY_H
#define TAKT_IO_TOKENIZER_VOCABULARY_H

#include "arena/arena.h"

enum {
    TAKT_ID_BITS = 21,
    TAKT_MAX_TOKENS = 2000000,
    TAKT_MAX_SPELLING_BYTES = 4096
};

enum {
    TAKT_ENTRY_IS_THERE = 1,
    TAKT_ENTRY_IS_ADDED = 2,
    TAKT_ENTRY_IS_SPECIAL = 4,
    TAKT_ENTRY_IS_OUTSIDE = 8 /* only added, so that no word or merge makes it */
};

typedef struct takt_vocabulary_entry {
    uint32_t offset; /* of the spelling, which the text follows */
    unsigned spelling_bytes : 14, text_bytes : 14, flags : 4;
} takt_vocabulary_entry;

typedef struct takt_vocabulary {
    /* Set before takt_vocabulary_reserve. They say how a spelling turns into text. */
    bool is_byte_level, has_byte_fallback;
    uint32_t space; /* the character that stands for one, or 0 */

    takt_vocabulary_entry *entries;
    uint32_t size, capacity;
    uint32_t *slots; /* a hash table of one more than each id */
    uint32_t slot_count;
    char *pool;
    uint64_t pool_bytes, pool_capacity;
} takt_vocabulary;

/* For ids below `capacity`, whose spellings have so many bytes together. */
takt_status takt_vocabulary_reserve(takt_vocabulary *vocabulary, uint64_t capacity, uint64_t bytes,
                                    takt_arena *memory, takt_error *error);

takt_status takt_vocabulary_add(takt_vocabulary *vocabulary, uint32_t id, const char *spelling,
                                size_t bytes, unsigned flags, takt_error *error);

/* UINT32_MAX if there is none, or if it has one of the flags `unless`. */
uint32_t takt_vocabulary_find(const takt_vocabulary *vocabulary, const char *spelling, size_t bytes,
                              unsigned unless);

static inline unsigned takt_vocabulary_flags(const takt_vocabulary *vocabulary, uint32_t id)
{
    return id < vocabulary->size ? vocabulary->entries[id].flags : 0;
}

static inline const char *takt_vocabulary_spelling(const takt_vocabulary *vocabulary, uint32_t id)
{
    return vocabulary->pool + vocabulary->entries[id].offset;
}

/* The character that spells a byte in a byte-level vocabulary. */
uint32_t takt_vocabulary_letter(uint8_t byte);

uint32_t takt_vocabulary_hash(const char *text, size_t bytes);

/* Where a table of `count` slots first looks for a hash. */
static inline uint32_t takt_slot_of(uint32_t hash, uint32_t count)
{
    return (uint32_t)((uint64_t)hash * count >> 32);
}

#endif
