/* Finding a text, a digit or a regular expression in a piece, in linear time and fixed memory. */
#ifndef TAKT_IO_TOKENIZER_PATTERN_H
#define TAKT_IO_TOKENIZER_PATTERN_H

#include "io/tokenizer/piece.h"

/* What the expressions of one tokenizer share. */
typedef struct takt_matcher takt_matcher;

/* No match is empty. With neither a text nor an expression, it finds one digit of any script. */
typedef struct takt_pattern {
    const char *text;
    uint32_t bytes;
    struct pcre2_real_code_8 *expression;
    takt_matcher *matcher;
} takt_pattern;

/* Null if `memory` is too small. */
takt_matcher *takt_matcher_take(takt_arena *memory);

/* Comes before the searches of each passage, and ends those of the one before. */
void takt_matcher_begin(takt_matcher *matcher);

/* The pattern lives in `memory`. */
takt_status takt_pattern_compile(takt_pattern *pattern, const char *expression,
                                 takt_matcher *matcher, takt_arena *memory, takt_arena *scratch,
                                 takt_error *error);

/* All zero before the first match. */
typedef struct takt_text_search {
    /* After the last match both are the piece's end. In a piece that is continued, they are the
     * place from which the text that follows will decide. */
    uint32_t start, end;
    uint64_t work_bytes;
    const char *subject; /* the text as PCRE2 sees it */
} takt_text_search;

/* Moves on to the next match. TAKT_INVALID if an expression needs too much time or memory. The
 * first call may take scratch memory, which must last as long as the search. */
takt_status takt_pattern_find(const takt_pattern *pattern, const takt_text_piece *piece,
                              takt_text_search *search, takt_arena *scratch, takt_error *error);

#endif
