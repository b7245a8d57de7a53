/* A template's source as text and tags, and a tag as words.
 * After a failure, the source seems to end. */
#ifndef TAKT_IO_TEMPLATE_LEXER_H
#define TAKT_IO_TEMPLATE_LEXER_H

#include "io/template/value.h"

typedef enum takt_word_kind {
    TAKT_WORD_END, /* of the tag */
    TAKT_WORD_NAME,
    TAKT_WORD_SYMBOL,
    TAKT_WORD_LITERAL
} takt_word_kind;

typedef struct takt_lexer {
    takt_render *render;
    takt_value source;
    uint32_t at;
    uint32_t counted; /* how far `line` is known */
    uint32_t line;
    char tag; /* '{', '%' or '#'; 0 at the source's end */
    uint32_t open_braces;
    takt_word_kind kind; /* of the current word */
    takt_value word;
} takt_lexer;

/* Works on a copy of the source, with line ends as Jinja reads them. */
takt_lexer takt_lexer_start(takt_render *render, const char *source, size_t bytes);

/* The text before the next tag, which it opens. A comment is a tag without words. */
takt_value takt_lexer_text(takt_lexer *lexer);

/* The same for the text before `endraw`. */
takt_value takt_lexer_raw_text(takt_lexer *lexer);

/* Does not pass the tag's end. */
void takt_lexer_next(takt_lexer *lexer);

/* Whether the current word is that name or symbol; `takt_lexer_take` then passes it. */
bool takt_lexer_sees(const takt_lexer *lexer, const char *word);
bool takt_lexer_take(takt_lexer *lexer, const char *word);

/* Passes a name and returns it. */
takt_value takt_lexer_name(takt_lexer *lexer);

/* Fails with "expected <what>", and the current word. */
void takt_lexer_expected(takt_lexer *lexer, const char *what);

#endif
