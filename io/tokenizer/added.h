/* The step that finds added tokens, which are spelt out in the text. */
#ifndef TAKT_IO_TOKENIZER_ADDED_H
#define TAKT_IO_TOKENIZER_ADDED_H

#include "io/tokenizer/piece.h"

typedef struct takt_added {
    const char *text; /* valid UTF-8, as it is looked for: perhaps normalized */
    uint32_t bytes;
    uint32_t written_bytes; /* before it was normalized */
    uint32_t id;
    bool is_special, is_normalized, is_single_word, strips_left, strips_right;
} takt_added;

/* A trie. */
typedef struct takt_added_set {
    const takt_added *tokens;
    struct takt_added_node *nodes;
    uint32_t roots[256];
    uint32_t longest_bytes;
    bool strips_left;
} takt_added_set;

/* Of those tokens whose `is_normalized` is this. They must last as long as the set. */
takt_status takt_added_build(takt_added_set *set, const takt_added *tokens, uint32_t count,
                             bool is_normalized, takt_arena *memory, takt_error *error);

/* All zero at the start of a piece. */
typedef struct takt_added_walk {
    uint32_t at;       /* the start of what has not been given out */
    uint32_t searched; /* less than that if a token stripped what follows it */
    uint32_t stripped; /* the end of the white space that was last stripped on the right */
    const takt_added *found;
    bool has_ended;
} takt_added_walk;

/* Gives the next part that lies between added tokens, after adding to `tokens` those before it.
 * False after the last. `is_users` is that of the passage. */
bool takt_added_next(const takt_added_set *set, const takt_text_piece *piece,
                     const uint8_t *is_users, takt_added_walk *walk, takt_tokens *tokens,
                     takt_text_piece *part);

#endif
