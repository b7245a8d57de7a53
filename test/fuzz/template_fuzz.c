/* A template, and its variables as JSON. */
#include <string.h>

#include "arena/text.h"
#include "io/format/json.h"
#include "io/template/template.h"
#include "test/fuzz/fuzz.h"

enum {
    STEPS = 1 << 18 /* of the whole allowance, to keep each input quick */
};

static bool is_utf8(fuzz_bytes bytes)
{
    const char *text = memcpy(fuzz_memory(bytes.count + 1), bytes.at, bytes.count);
    for (size_t at = 0, length = 0; at < bytes.count; at += length) {
        length = takt_character_bytes(text + at);
        if (length == 0) {
            return false;
        }
    }
    return true;
}

void fuzz_one(fuzz_bytes input)
{
    takt_arena *arena = fuzz_arena();
    fuzz_bytes source = fuzz_next_part(&input);
    const takt_template *compiled = NULL;
    takt_json json = {0};
    takt_error error = {0};
    if (!fuzz_accepted(takt_template_compile(&compiled, source.at, source.count, arena, &error),
                       &error)) {
        return;
    }
    (void)takt_json_parse_python(input.at, input.count, arena, &json, &error);
    takt_render render = {
        .scratch = arena, .error = &error, .steps = TAKT_RENDER_MAX_STEPS - STEPS, .day = 20000};
    takt_value variables = json.kind ? takt_value_of_json(&render, json, TAKT_ORIGIN_USERS | 1)
                                     : (takt_value){.kind = TAKT_VALUE_DICT};
    takt_value text = takt_template_render(compiled, &render, variables);
    if (!fuzz_accepted(render.status, &error)) {
        return;
    }
    FUZZ_REQUIRE(!is_utf8(input) || is_utf8((fuzz_bytes){text.text, text.count}));
    for (uint32_t at = 0; at < text.count; at++) {
        uint16_t origin = takt_string_origin(text, at);
        FUZZ_REQUIRE((origin & TAKT_ORIGIN_TURN) <= (json.kind ? 1 : 0));
    }
}
