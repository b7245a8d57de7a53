#include "io/examples/chat_source.h"

takt_named_token *takt_chat_token(takt_chat_files *files, const char *name)
{
    for (uint32_t i = 0; i < files->token_count; i++) {
        if (strcmp(files->tokens[i].name, name) == 0) {
            return &files->tokens[i];
        }
    }
    return NULL;
}

void takt_chat_name_token(takt_chat_files *files, const char *name, takt_value spelling)
{
    takt_named_token *token = takt_chat_token(files, name);
    if (strlen(name) >= sizeof token->name || spelling.count >= sizeof token->spelling ||
        (!token && files->token_count == TAKT_CHAT_MAX_TOKENS)) {
        return;
    }
    token = token ? token : &files->tokens[files->token_count++];
    *token = (takt_named_token){0};
    memcpy(token->name, name, strlen(name) + 1);
    memcpy(token->spelling, spelling.text, spelling.count);
}

void takt_chat_name_id(takt_chat_files *files, const char *name, const takt_tokenizer *tokenizer,
                       uint32_t id)
{
    if (id >= takt_tokenizer_size(tokenizer)) {
        return;
    }
    size_t bytes = 0;
    const char *spelling = takt_tokenizer_decode(tokenizer, id, &bytes);
    if (bytes > 0 && !takt_chat_token(files, name)) {
        takt_chat_name_token(files, name, takt_value_bytes(spelling, bytes, 0));
    }
    if (files->end_token == TAKT_NO_TOKEN && strcmp(name, "eos_token") == 0) {
        files->end_token = id;
    }
}
