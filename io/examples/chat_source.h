/* A model's chat templates and special tokens, wherever they were found. */
#ifndef TAKT_IO_EXAMPLES_CHAT_SOURCE_H
#define TAKT_IO_EXAMPLES_CHAT_SOURCE_H

#include "io/template/value.h"
#include "io/tokenizer/tokenizer.h"

enum {
    TAKT_CHAT_USUAL,
    TAKT_CHAT_WITH_TOOLS,
    TAKT_CHAT_KINDS,
    TAKT_CHAT_MAX_TOKENS = 32
};

typedef struct takt_chat_source {
    takt_value text;  /* undefined if there is none */
    const char *file; /* its name in the model's folder; null for a file that the user named */
} takt_chat_source;

typedef struct takt_named_token {
    char name[32]; /* such as "eos_token" */
    char spelling[128];
} takt_named_token;

typedef struct takt_chat_files {
    takt_chat_source sources[TAKT_CHAT_KINDS];
    takt_named_token tokens[TAKT_CHAT_MAX_TOKENS];
    uint32_t token_count;
    uint32_t end_token; /* or TAKT_NO_TOKEN */
} takt_chat_files;

/* Null if the model has no token of that name. */
takt_named_token *takt_chat_token(takt_chat_files *files, const char *name);

/* Takes the place of a token of that name. One that does not fit is no token for templates. */
void takt_chat_name_token(takt_chat_files *files, const char *name, takt_value spelling);

/* The same by id, unless the name is taken; also sets the end token if that is still missing. */
void takt_chat_name_id(takt_chat_files *files, const char *name, const takt_tokenizer *tokenizer,
                       uint32_t id);

#endif
