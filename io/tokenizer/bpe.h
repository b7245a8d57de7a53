/* The last step, from a word to its tokens: byte-pair encoding. */
#ifndef TAKT_IO_TOKENIZER_BPE_H
#define TAKT_IO_TOKENIZER_BPE_H

#include "io/tokenizer/merges.h"
#include "io/tokenizer/piece.h"

enum {
    TAKT_BPE_CACHE_BYTES = 1 << 20
};

typedef struct takt_bpe {
    /* Set before takt_bpe_finish. */
    takt_vocabulary vocabulary;
    takt_merges merges;
    uint32_t unknown; /* the token for a character that has none; UINT32_MAX drops it */
    bool fuses_unknown, looks_up_words;

    uint32_t letters[256];   /* the token of a byte, or of an ASCII character */
    uint32_t fallbacks[256]; /* <0x00> to <0xFF> */
    bool has_all_fallbacks;
    struct takt_cached_word *cache;
    char spelling[TAKT_MAX_SPELLING_BYTES + 4];
} takt_bpe;

/* `cache` has TAKT_BPE_CACHE_BYTES, and lasts as long as `bpe`. */
void takt_bpe_finish(takt_bpe *bpe, void *cache);

/* Also notes in `tokens` the last place at which the passage may be cut. */
takt_status takt_bpe_encode(takt_bpe *bpe, const takt_text_piece *word, takt_tokens *tokens,
                            takt_arena *scratch, takt_error *error);

#endif
