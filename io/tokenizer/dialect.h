/* Tokenizers' regular expressions are written for Oniguruma. This puts them into PCRE2's words. */
#ifndef TAKT_IO_TOKENIZER_DIALECT_H
#define TAKT_IO_TOKENIZER_DIALECT_H

#include "arena/arena.h"

/* Refuses what the two read differently, and what looks back, since a search may then start
 * anywhere. The result lies in `scratch`, and ends with a NUL. */
takt_status takt_dialect_translate(const char *pattern, takt_arena *scratch, const char **result,
                                   takt_error *error);

#endif
