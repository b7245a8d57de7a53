/* One example, a chat template for it, and a byte that says which turns are learnt. */
#include "io/examples/encoder.h"
#include "io/format/json.h"
#include "test/fuzz/fuzz.h"

void fuzz_one(fuzz_bytes input)
{
    takt_arena *arena = fuzz_arena();
    fuzz_bytes line = fuzz_next_part(&input);
    fuzz_bytes source = fuzz_next_part(&input);
    takt_examples_settings settings = {.model = "test/data/chat",
                                       .learn = (takt_learn)(fuzz_next_byte(&input) % 3)};
    takt_json record = {0};
    takt_encoder *encoder = NULL;
    takt_example example = {0};
    takt_error error = {0};
    if (!fuzz_accepted(takt_json_parse_python(line.at, line.count, arena, &record, &error),
                       &error)) {
        return;
    }
    if (source.count > 0) {
        settings.chat_template = fuzz_path(NULL, "chat_template.jinja");
        fuzz_write(settings.chat_template, source);
    }
    takt_status status = takt_encoder_open(&encoder, &settings, arena, &error);
    FUZZ_REQUIRE(status == TAKT_OK || source.count > 0);
    if (!fuzz_accepted(status, &error) ||
        !fuzz_accepted(takt_encoder_encode(encoder, record, arena, &example, &error), &error)) {
        return;
    }
    for (uint32_t i = 0; i < example.count; i++) {
        uint32_t token = example.tokens[i];
        FUZZ_REQUIRE((token & TAKT_TOKEN_ID) <
                     takt_tokenizer_size(takt_encoder_tokenizer(encoder)));
        FUZZ_REQUIRE(!(token & TAKT_TOKEN_LAST) && (i > 0 || !(token & TAKT_TOKEN_LEARNT)));
    }
}
