/* The step that cuts a piece at the matches of a pattern. */
#ifndef TAKT_IO_TOKENIZER_SPLIT_H
#define TAKT_IO_TOKENIZER_SPLIT_H

#include "io/tokenizer/pattern.h"

/* What becomes of a delimiter. */
typedef enum takt_delimiter {
    TAKT_DELIMITER_ISOLATED,
    TAKT_DELIMITER_REMOVED,
    TAKT_DELIMITER_CONTIGUOUS,
    TAKT_DELIMITER_WITH_PREVIOUS,
    TAKT_DELIMITER_WITH_NEXT
} takt_delimiter;

typedef struct takt_split {
    takt_pattern pattern;
    takt_delimiter delimiter;
    bool inverts; /* the delimiters are what lies between the matches */
} takt_split;

/* All zero at the start of a piece. */
typedef struct takt_split_walk {
    uint32_t at;
    bool has_begun;
    takt_text_search search;
} takt_split_walk;

/* The next part of the piece, or TAKT_END. What it takes of `scratch` must last as the walk does.
 */
takt_status takt_split_next(const takt_split *split, const takt_text_piece *piece,
                            takt_split_walk *walk, takt_text_piece *part, takt_arena *scratch,
                            takt_error *error);

#endif
