/* Finding a conversation's turns, and what is learnt of them, in the one text of all of it. */
#ifndef TAKT_IO_EXAMPLES_TURNS_H
#define TAKT_IO_EXAMPLES_TURNS_H

#include "io/examples/conversation.h"
#include "io/tokenizer/tokenizer.h"
#include "takt_examples.h"

/* What a prompt spells of the assistant's turn. */
typedef struct takt_header {
    uint32_t bytes;
    char text[508];
} takt_header;

enum {
    TAKT_HEADER_LAST,
    TAKT_HEADER_EARLIER,
    TAKT_HEADER_REASONED,
    TAKT_HEADER_AFTER_RESULT, /* the only one that is not looked for in every turn */
    TAKT_HEADER_COUNT
};

/* How a template writes the assistant's turns. */
typedef struct takt_turn_style {
    bool has_marks;
    bool has_no_end; /* so the token that starts the next turn ends one */
    bool writes_tool_calls;
    takt_header headers[TAKT_HEADER_COUNT];
} takt_turn_style;

/* Sets the places of each turn. */
void takt_turns_locate(takt_conversation *conversation, takt_value text);

/* The most of the first `bytes` of a header that ends between its words or tags. */
uint32_t takt_header_cut(const char *header, uint32_t bytes);

typedef struct takt_marking {
    const takt_turn_style *style;
    const takt_tokenizer *tokenizer;
    uint32_t end_token;
    takt_learn learn;
    takt_value text;
    takt_encoding encoding;
} takt_marking;

/* Marks the encoding's ids where they lie. The turns have been located. Returns how many turns to
 * learn the template has shortened. */
uint32_t takt_turns_mark(takt_render *render, takt_conversation *conversation,
                         const takt_marking *marking);

#endif
