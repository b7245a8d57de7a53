/* A text, and then a tokenizer.json or a GGUF file. */
#include <string.h>

#include "io/tokenizer/tokenizer.h"
#include "test/fuzz/fuzz.h"

static void check_whole(const takt_tokenizer *tokenizer, takt_encoding whole, size_t text_bytes)
{
    for (uint32_t i = 0; i < whole.count; i++) {
        size_t bytes = 0;
        const char *text = takt_tokenizer_decode(tokenizer, whole.ids[i], &bytes);
        (void)takt_tokenizer_id(tokenizer, text, bytes);
        FUZZ_REQUIRE(whole.ids[i] < takt_tokenizer_size(tokenizer));
        FUZZ_REQUIRE(whole.ends[i] <= text_bytes && (i == 0 || whole.ends[i - 1] <= whole.ends[i]));
    }
}

/* Wherever the first part ends, it and the rest give the ids of the whole. */
static void check_parts(takt_tokenizer *tokenizer, takt_passage passage, takt_encoding whole,
                        size_t bytes, takt_arena *arena)
{
    takt_error error = {0};
    takt_encoding first = {0};
    takt_encoding rest = {0};
    takt_passage part = passage;
    part.bytes = bytes;
    part.is_continued = true;
    if (!fuzz_accepted(takt_tokenizer_encode(tokenizer, &part, arena, &first, &error), &error)) {
        return;
    }
    passage.text += first.used_bytes;
    passage.bytes -= first.used_bytes;
    passage.continues = first.used_bytes > 0;
    FUZZ_REQUIRE(first.used_bytes <= bytes &&
                 (passage.bytes == 0 || (*passage.text & 0xc0) != 0x80));
    if (fuzz_accepted(takt_tokenizer_encode(tokenizer, &passage, arena, &rest, &error), &error)) {
        FUZZ_REQUIRE(first.count + rest.count == whole.count);
        FUZZ_REQUIRE(memcmp(first.ids, whole.ids, first.count * sizeof *whole.ids) == 0);
        FUZZ_REQUIRE(memcmp(rest.ids, whole.ids + first.count, rest.count * sizeof *rest.ids) == 0);
    }
}

void fuzz_one(fuzz_bytes input)
{
    fuzz_bytes text = fuzz_next_part(&input);
    const char *file = fuzz_path(NULL, "tokenizer.json");
    fuzz_write(file, input);
    const char *model = input.count > 0 && input.at[0] == 'G' ? file : fuzz_path(NULL, ".");
    takt_arena *arena = fuzz_arena();
    takt_tokenizer *tokenizer = NULL;
    takt_error error = {0};
    if (!fuzz_accepted(takt_tokenizer_open(&tokenizer, model, arena, &error), &error)) {
        FUZZ_REQUIRE(arena->used == 0);
        return;
    }
    takt_passage passage = {text.at, text.count, .post_processes = true};
    passage.is_users = text.count % 4 ? fuzz_memory(text.count) : NULL;
    takt_encoding whole = {0};
    if (!fuzz_accepted(takt_tokenizer_encode(tokenizer, &passage, arena, &whole, &error), &error)) {
        return;
    }
    check_whole(tokenizer, whole, text.count);
    uint64_t used = arena->used;
    for (size_t bytes = 0; bytes < text.count; bytes += 1 + text.count / 24) {
        check_parts(tokenizer, passage, whole, bytes, arena);
        takt_arena_rewind(arena, used);
    }
}
