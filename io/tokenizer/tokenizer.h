/* A model's tokenizer. It lives in the arena that opens it, and one thread uses it at a time. */
#ifndef TAKT_IO_TOKENIZER_TOKENIZER_H
#define TAKT_IO_TOKENIZER_TOKENIZER_H

#include "arena/arena.h"

#define TAKT_NO_TOKEN UINT32_MAX

typedef struct takt_tokenizer takt_tokenizer;

/* `model` is a folder with a tokenizer.json, or a GGUF file. TAKT_INVALID names a part that takt
 * does not have. A failure leaves `memory` as it was. */
takt_status takt_tokenizer_open(takt_tokenizer **tokenizer, const char *model, takt_arena *memory,
                                takt_error *error);

/* Differs between tokenizers that may give other ids. */
uint64_t takt_tokenizer_identity(const takt_tokenizer *tokenizer);

/* One more than the largest id. */
uint32_t takt_tokenizer_size(const takt_tokenizer *tokenizer);

/* The token that the tokenizer's file spells so, or TAKT_NO_TOKEN. */
uint32_t takt_tokenizer_id(const takt_tokenizer *tokenizer, const char *spelling, size_t bytes);
bool takt_tokenizer_is_added(const takt_tokenizer *tokenizer, uint32_t id);
bool takt_tokenizer_is_special(const takt_tokenizer *tokenizer, uint32_t id);

/* The bytes of text that the token stands for. They last as long as the tokenizer. */
const char *takt_tokenizer_decode(const takt_tokenizer *tokenizer, uint32_t id, size_t *bytes);

typedef struct takt_passage {
    const char *text; /* UTF-8; one that is continued may end within a character */
    size_t bytes;
    /* Nonzero for each byte that users wrote, of which no special token is made. Null means all. */
    const uint8_t *is_users;
    bool post_processes; /* adds the tokens that the tokenizer puts around a text */
    /* For a text that is too long to hold: this part is not its first, or not its last. */
    bool continues, is_continued;
} takt_passage;

typedef struct takt_encoding {
    uint32_t *ids;
    uint32_t *ends; /* the offset in the text after each token; they never fall */
    uint32_t count;
    /* All of the passage, unless it is continued: then the next part starts with the bytes that are
     * left, and the ids are those of the whole text. 0 asks for a longer part. */
    size_t used_bytes;
} takt_encoding;

/* The encoding lies in `scratch`, until the caller rewinds that. It takes 8 bytes for each
 * byte of text. Making it takes about 8 more for each step that rewrites the text, and 32 for each
 * byte of the longest word. A failure leaves `scratch` as it was. */
takt_status takt_tokenizer_encode(takt_tokenizer *tokenizer, const takt_passage *passage,
                                  takt_arena *scratch, takt_encoding *encoding, takt_error *error);

#endif
