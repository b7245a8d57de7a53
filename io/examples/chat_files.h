/* What a model's files say of conversations: its templates, and the names of its special tokens. */
#ifndef TAKT_IO_EXAMPLES_CHAT_FILES_H
#define TAKT_IO_EXAMPLES_CHAT_FILES_H

#include "io/examples/chat_source.h"
#include "takt_examples.h"

/* The sources lie in `memory`. Files that are missing are no failure, but for --chat-template. */
takt_status takt_chat_files_read(takt_chat_files *files, const takt_examples_settings *settings,
                                 const takt_tokenizer *tokenizer, takt_arena *memory,
                                 takt_error *error);

#endif
