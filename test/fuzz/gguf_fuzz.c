/* A GGUF model. The input is one file, or the two parts of a split one. */
#include <string.h>

#include "io/format/gguf.h"
#include "io/tensors/model_folder.h"
#include "runtime/models/folder.h"
#include "test/fuzz/fuzz.h"

static void walk_array(const takt_gguf *file, const takt_gguf_value *value, takt_arena scratch)
{
    takt_gguf_walk walk;
    takt_error error = {0};
    bool of_strings = value->kind == TAKT_GGUF_STRING;
    takt_status status = (of_strings ? takt_gguf_walk_strings : takt_gguf_walk_numbers)(
        &walk, file, value->key, &scratch, &error);
    FUZZ_REQUIRE(status == TAKT_OK && walk.count == value->count);
    uint64_t total_bytes = 0;
    for (uint32_t item = 0; item <= walk.count; item++) {
        const char *text = NULL;
        size_t bytes = 0;
        double number = 0;
        status = of_strings ? takt_gguf_next_string(&walk, &text, &bytes, &error)
                            : takt_gguf_next_number(&walk, &number, &error);
        FUZZ_REQUIRE(status == (item < walk.count ? TAKT_OK : TAKT_END));
        total_bytes += bytes;
    }
    FUZZ_REQUIRE(total_bytes == walk.bytes && walk.offset == value->end);
}

/* Whatever opens can be read, and a skim agrees with it. */
static void read_values(const char *path)
{
    takt_gguf *file = NULL;
    takt_error error = {0};
    takt_arena *arena = fuzz_arena();
    if (!fuzz_accepted(takt_gguf_open(&file, NULL, path, arena, &error), &error)) {
        FUZZ_REQUIRE(!file && arena->used == 0);
        return;
    }
    uint64_t end = sizeof(takt_gguf_start);
    for (const takt_gguf_value *value = file->values; value < file->values + file->value_count;
         value++) {
        takt_arena scratch = takt_arena_over(fuzz_scratch(), TAKT_FILE_SCRATCH_BYTES);
        const char *text = NULL;
        uint32_t whole = 0;
        FUZZ_REQUIRE(value->start == end && takt_gguf_find(file, value->key) == value);
        end = value->end;
        (void)fuzz_accepted(takt_gguf_unsigned(file, value->key, &whole, &error), &error);
        if (value->is_array) {
            walk_array(file, value, scratch);
        } else if (value->kind == TAKT_GGUF_STRING) {
            FUZZ_REQUIRE(takt_gguf_string(file, value->key, &scratch, &text, NULL, &error) ==
                         TAKT_OK);
            FUZZ_REQUIRE(strlen(text) <= value->count);
        }
    }
    takt_gguf_outline outline;
    FUZZ_REQUIRE(takt_gguf_skim(&file->input, &outline, &error) == TAKT_OK);
    FUZZ_REQUIRE(outline.metadata_end == end &&
                 outline.has_tokens == (takt_gguf_find(file, TAKT_GGUF_TOKENS_KEY) != NULL));
    takt_gguf_close(file);
}

void fuzz_one(fuzz_bytes input)
{
    const char *path = fuzz_path(NULL, "model-00001-of-00002.gguf");
    fuzz_write(path, fuzz_next_part(&input));
    fuzz_write(fuzz_path(NULL, "model-00002-of-00002.gguf"), input);
    read_values(path);
    takt_source *source = NULL;
    takt_error error = {0};
    takt_arena *arena = fuzz_arena();
    if (!fuzz_accepted(takt_source_open_model(&source, NULL, path, arena, &error), &error)) {
        FUZZ_REQUIRE(!source && arena->used == 0);
        return;
    }
    takt_llama_shape shape = {0};
    (void)fuzz_accepted(takt_shape_reader(&shape).check_weights(&shape, source, &error), &error);
    fuzz_read_tensors(source);
    takt_source_close(source);
}
