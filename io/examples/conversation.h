/* A record's conversation, in any of the forms of docs/templates.md, as a template's variables. */
#ifndef TAKT_IO_EXAMPLES_CONVERSATION_H
#define TAKT_IO_EXAMPLES_CONVERSATION_H

#include "io/template/value.h"

/* What a template can be handed. Anything else is first put in a form that it can. */
typedef struct takt_intake {
    takt_value source; /* which may name roles of its own */
    bool parts;        /* content as a list of text parts */
    bool results;      /* a tool's content as any JSON value */
    /* No content beside tool calls: what some templates look for, and what others fail on. */
    bool nulls, needs_nulls;
    bool argument_objects, argument_strings;
} takt_intake;

typedef struct takt_turn {
    bool is_user, is_assistant, is_result;
    bool is_excluded; /* from what is learnt */
    bool has_text, has_tool_calls;
    /* Where the template has written it, and where its users' text lies in that. */
    uint32_t from, to;
    uint32_t own_from, own_to, own_bytes;
} takt_turn;

typedef struct takt_conversation {
    takt_value messages, tools;
    takt_turn *turns; /* message n, from 1, has turns[n] */
} takt_conversation;

bool takt_record_is_conversation(takt_json record);

/* It lies in the rendering's scratch memory, and may point into the record's text. */
takt_conversation takt_conversation_read(takt_render *render, takt_json record,
                                         const takt_intake *intake);

/* The member as users' text. A number counts as text; anything else is refused. */
takt_value takt_record_text(takt_render *render, takt_json record, const char *key);

#endif
