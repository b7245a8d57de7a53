/* A compiled chat template, and what trial conversations have shown of it. */
#ifndef TAKT_IO_EXAMPLES_CHAT_H
#define TAKT_IO_EXAMPLES_CHAT_H

#include "io/examples/chat_source.h"
#include "io/examples/turns.h"
#include "io/template/template.h"

typedef struct takt_chat {
    const takt_template *compiled;
    const takt_chat_files *files;
    takt_intake intake;
    takt_turn_style style;
} takt_chat;

/* `files` must last as long as the chat. The caller names the template in a message. */
takt_status takt_chat_open(takt_chat *chat, const takt_chat_files *files, takt_value source,
                           takt_arena *memory, takt_error *error);

/* The text of the conversation, whose turns it locates. */
takt_value takt_chat_render(const takt_chat *chat, takt_render *render,
                            takt_conversation *conversation, bool prompts);

#endif
