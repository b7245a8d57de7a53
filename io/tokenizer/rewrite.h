/* The steps that change text: Unicode's normal forms, a prefix, and replacing. */
#ifndef TAKT_IO_TOKENIZER_REWRITE_H
#define TAKT_IO_TOKENIZER_REWRITE_H

#include "io/tokenizer/pattern.h"

typedef enum takt_rewrite_kind {
    TAKT_REWRITE_NORMALIZE,
    TAKT_REWRITE_PREPEND,
    TAKT_REWRITE_REPLACE
} takt_rewrite_kind;

typedef struct takt_rewrite {
    takt_rewrite_kind kind;
    bool composes, is_compatible;  /* the C and the K of NFKC */
    bool unless_there, only_first; /* when a prefix is left out */
    const char *text;              /* the prefix, or what replaces the pattern */
    uint32_t bytes;
    takt_pattern pattern;
} takt_rewrite;

/* The piece is not empty, but may become so. Its new text lies in `scratch`. One that is continued
 * loses whatever the text that follows could change. */
takt_status takt_rewrite_apply(const takt_rewrite *rewrite, takt_text_piece *piece,
                               takt_arena *scratch, takt_error *error);

#endif
