/* What goes through a tokenizer: pieces of text in, and tokens out. */
#ifndef TAKT_IO_TOKENIZER_PIECE_H
#define TAKT_IO_TOKENIZER_PIECE_H

#include "arena/arena.h"

/* Valid UTF-8, perhaps rewritten. Offsets and cuts count bytes of the passage that it came from. */
typedef struct takt_text_piece {
    const char *text;
    uint32_t bytes;
    uint32_t offset;      /* where it starts */
    const uint32_t *ends; /* where the source of each byte ends; null if that is the byte itself */
    /* A passage that starts anew between these offsets gives the same tokens from there on. */
    uint32_t first_cut, last_cut;
    bool is_first;     /* it starts the whole text */
    bool continues;    /* its start was in the passage before */
    bool is_continued; /* more of it may follow in the next passage */
} takt_text_piece;

static inline uint32_t takt_text_piece_end(const takt_text_piece *piece, uint32_t index)
{
    return piece->ends ? piece->ends[index] : piece->offset + index + 1;
}

/* Where the source of what precedes the byte ends. */
static inline uint32_t takt_text_piece_start(const takt_text_piece *piece, uint32_t index)
{
    return index > 0 ? takt_text_piece_end(piece, index - 1) : piece->offset;
}

static inline takt_text_piece takt_text_piece_slice(const takt_text_piece *piece, uint32_t from,
                                                    uint32_t to, bool is_continued)
{
    return (takt_text_piece){
        .text = piece->text + from,
        .bytes = to - from,
        .offset = takt_text_piece_start(piece, from),
        .ends = piece->ends ? piece->ends + from : NULL,
        .first_cut = piece->first_cut,
        .last_cut = piece->last_cut,
        .is_first = piece->is_first && from == 0,
        .continues = piece->continues && from == 0,
        .is_continued = is_continued,
    };
}

/* It goes on counting when it is full, which tells how much room a second try needs. */
typedef struct takt_tokens {
    uint32_t *ids, *ends;
    uint64_t count, capacity;
    uint32_t last_end;
    uint32_t cut_offset; /* the last place at which it may be cut, or 0 */
    uint64_t cut_count;  /* of the tokens before that */
} takt_tokens;

static inline void takt_tokens_add(takt_tokens *tokens, uint32_t id, uint32_t end)
{
    tokens->last_end = takt_max32(tokens->last_end, end);
    if (tokens->count < tokens->capacity) {
        tokens->ids[tokens->count] = id;
        tokens->ends[tokens->count] = tokens->last_end;
    }
    tokens->count++;
}

#endif
