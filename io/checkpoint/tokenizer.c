#include "io/checkpoint/tokenizer.h"

#include <string.h>

#include "arena/size.h"
#include "io/checkpoint/listing.h"
#include "io/format/gguf.h"
#include "io/tensors/source.h"
#include "takt_features.h"

enum {
    TELLING_NAMES = 7 /* the first so many say that the model has a tokenizer */
};

static const char names[][32] = {
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "additional_chat_templates",
    "tiktoken.model",
    "sentencepiece.model",
    "spm.model",
    "tekken.json",
};

static bool has(takt_disk *disk, const char *folder, const char *name)
{
    bool exists = false;
    takt_error ignored;
    (void)takt_access_exists(disk, folder, name, &exists, &ignored);
    return exists;
}

const char *takt_tokenizer_find_in(takt_disk *disk, const char *folder)
{
    if (TAKT_WITH_GGUF && takt_path_is_gguf(disk, folder)) {
        takt_input input = {disk, "", .name = folder};
        takt_gguf_outline outline = {0};
        takt_error ignored;
        if (takt_input_open(&input, &ignored) == TAKT_OK) {
            (void)takt_gguf_skim(&input, &outline, &ignored);
        }
        takt_input_close(&input);
        return outline.has_tokens ? TAKT_GGUF_TOKENS_KEY : NULL;
    }
    for (size_t i = 0; i < TELLING_NAMES; i++) {
        if (has(disk, folder, names[i])) {
            return names[i];
        }
    }
    return NULL;
}

bool takt_tokenizer_has_file(const char *name)
{
    size_t length = strcspn(name, "/");
    bool found = false;
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        found |= strlen(names[i]) == length && memcmp(name, names[i], length) == 0;
    }
    return found;
}

bool takt_tokenizer_locate(takt_disk *disk, const char *checkpoints, char path[TAKT_PATH_BYTES])
{
    static const char places[][32] = {TAKT_COPY_NAME, TAKT_OLD_COPY_NAME, "../" TAKT_COPY_NAME,
                                      "../" TAKT_OLD_COPY_NAME};
    size_t count = has(disk, checkpoints, TAKT_MANIFEST_NAME) ? 4 : 2;
    for (size_t i = 0; i < count; i++) {
        if (has(disk, checkpoints, places[i])) {
            return takt_path_join(path, checkpoints, places[i]) == 0;
        }
    }
    return false;
}

const char *takt_tokenizer_find(const char *folder)
{
    char copy[TAKT_PATH_BYTES];
    const char *own = takt_tokenizer_find_in(NULL, folder);
    return own || !takt_tokenizer_locate(NULL, folder, copy) ? own
                                                             : takt_tokenizer_find_in(NULL, copy);
}
