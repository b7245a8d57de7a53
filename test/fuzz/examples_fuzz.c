/* Files of examples. The input is a byte for the name, the file, and what is appended to it. */
#include <string.h>

#include "takt_examples.h"
#include "takt_model_folder.h"
#include "test/fuzz/fuzz.h"

static bool prepare(takt_examples *examples, const takt_examples_settings *settings)
{
    takt_error error = {0};
    takt_status status =
        takt_examples_prepare(examples, settings, fuzz_scratch(), TAKT_FILE_SCRATCH_BYTES, &error);
    if (!fuzz_accepted(status, &error)) {
        return false;
    }
    for (uint64_t i = 0, end = 0; i < examples->count; i++) {
        uint64_t first = 0;
        uint64_t count = 0;
        FUZZ_REQUIRE(takt_examples_locate(examples, i, &first, &count, &error) == TAKT_OK);
        uint32_t *tokens = fuzz_memory(count * sizeof *tokens);
        FUZZ_REQUIRE(takt_examples_read(examples, first, count, tokens, &error) == TAKT_OK);
        FUZZ_REQUIRE(first == end && !(tokens[0] & TAKT_TOKEN_LEARNT));
        FUZZ_REQUIRE(tokens[count - 1] & TAKT_TOKEN_LAST);
        end = first + count;
    }
    FUZZ_REQUIRE(!settings->earlier ||
                 takt_examples_save(examples, settings->earlier, &error) == TAKT_OK);
    takt_examples_close(examples);
    return true;
}

void fuzz_one(fuzz_bytes input)
{
    const char *path = fuzz_path(NULL, fuzz_next_byte(&input) % 2 ? "log.jsonl" : "log");
    takt_examples_settings settings = {
        .files = {.path = path},
        .model = "test/data/chat",
        .earlier = fuzz_path(NULL, "kept"),
        .folder = fuzz_path(NULL, "."),
    };
    fuzz_bytes start = fuzz_next_part(&input);
    char *whole = fuzz_memory(start.count + input.count + 1);
    memcpy(whole, start.at, start.count);
    memcpy(whole + start.count, input.at, input.count);
    takt_examples again;
    takt_examples fresh;
    fuzz_write(path, start);
    (void)prepare(&again, &settings);
    fuzz_write(path, (fuzz_bytes){whole, start.count + input.count});
    bool is_accepted = prepare(&again, &settings);
    settings.earlier = NULL;
    FUZZ_REQUIRE(prepare(&fresh, &settings) == is_accepted);
    FUZZ_REQUIRE(!is_accepted || again.checksum == fresh.checksum);
}
