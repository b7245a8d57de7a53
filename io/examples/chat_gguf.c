#include "io/examples/chat_gguf.h"

#include "io/format/gguf.h"

takt_status takt_chat_gguf_read(takt_chat_files *files, const char *path,
                                const takt_tokenizer *tokenizer, takt_arena *scratch,
                                takt_error *error)
{
    static const char template_keys[TAKT_CHAT_KINDS][40] = {"tokenizer.chat_template",
                                                            "tokenizer.chat_template.tool_use"};
    static const struct {
        char name[12], key[36];
    } tokens[] = {{"bos_token", "tokenizer.ggml.bos_token_id"},
                  {"eos_token", "tokenizer.ggml.eos_token_id"},
                  {"unk_token", "tokenizer.ggml.unknown_token_id"},
                  {"pad_token", "tokenizer.ggml.padding_token_id"}};
    takt_gguf *file = NULL;
    takt_status status = takt_gguf_open(&file, NULL, path, scratch, error);
    for (size_t i = 0; i < TAKT_CHAT_KINDS && status == TAKT_OK; i++) {
        const char *text = NULL;
        size_t bytes = 0;
        status = takt_gguf_string(file, template_keys[i], scratch, &text, &bytes, error);
        if (text) {
            files->sources[i].text = takt_value_bytes(text, bytes, 0);
        }
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(tokens) && status == TAKT_OK; i++) {
        uint32_t id = TAKT_NO_TOKEN;
        status = takt_gguf_unsigned(file, tokens[i].key, &id, error);
        takt_chat_name_id(files, tokens[i].name, tokenizer, id);
    }
    takt_gguf_close(file);
    return status;
}
