#include <stdio.h>
#include <string.h>

#include "io/format/json_file.h"
#include "io/template/template.h"
#include "test/support/test.h"

typedef struct rig {
    takt_arena arena;
    takt_error error;
    takt_render render;
    takt_value variables;
    takt_value text;
} rig;

static rig *new_rig(size_t bytes)
{
    rig *r = test_memory(sizeof *r);
    r->arena = test_arena(bytes);
    r->render = (takt_render){.scratch = &r->arena, .error = &r->error};
    r->variables = takt_value_reserve(&r->render, TAKT_VALUE_DICT, 4);
    return r;
}

static void give(rig *r, const char *name, takt_value value)
{
    takt_dict_set(&r->render, &r->variables, takt_value_text(name), value);
}

static takt_status run_bytes(rig *r, takt_value source)
{
    const takt_template *compiled = NULL;
    takt_status status =
        takt_template_compile(&compiled, source.text, source.count, &r->arena, &r->error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_render render = {.scratch = &r->arena, .error = &r->error, .day = r->render.day};
    r->text = takt_template_render(compiled, &render, r->variables);
    return render.status;
}

static takt_status run(rig *r, const char *source)
{
    return run_bytes(r, takt_value_text(source));
}

static bool gives(rig *r, const char *source, const char *text)
{
    return test_succeeded(run(r, source), &r->error) && takt_value_spells(r->text, text);
}

static const char *repeated(const char *start, const char *middle, size_t count, const char *end)
{
    char *text = test_memory(strlen(start) + count * strlen(middle) + strlen(end) + 1);
    char *at = stpcpy(text, start);
    for (size_t i = 0; i < count; i++) {
        at = stpcpy(at, middle);
    }
    stpcpy(at, end);
    return text;
}

TEST(it_writes_what_jinja_writes_and_fails_where_that_fails)
{
    rig *r = new_rig(32 << 20);
    takt_input input = {.folder = "test/data/templates", .name = "expected.json"};
    takt_json expected = {0};
    REQUIRE_OK(takt_json_read_file(&input, &r->arena, &expected, &r->error), &r->error);
    r->variables = takt_value_of_json(&r->render, takt_json_member(expected, "variables"), 0);
    takt_value cases = takt_value_of_json(&r->render, takt_json_member(expected, "jinja"), 0);
    REQUIRE(cases.count > 90);
    for (uint32_t i = 0; i < cases.count; i++) {
        takt_value source = takt_dict_get(&r->render, cases.items[i], "source");
        takt_value text = takt_dict_get(&r->render, cases.items[i], "text");
        takt_status status = run_bytes(r, source);
        bool agrees = text.kind == TAKT_VALUE_NONE
                          ? status == TAKT_INVALID && strncmp(r->error.message, "line ", 5) == 0
                          : status == TAKT_OK && takt_value_equal(&r->render, text, r->text);
        if (!agrees) {
            takt_value got = status == TAKT_OK ? r->text : takt_value_text(r->error.message);
            printf("\n%.*s\ngave %.*s\n", (int)source.count, source.text, (int)got.count, got.text);
        }
        CU_ASSERT(agrees);
    }
}

TEST(what_is_not_supported_is_named_with_its_line)
{
    rig *r = new_rig(4 << 20);
    static const char *const cases[][2] = {
        {"a\n\n{% include 'b' %}", "line 3: takt does not have the tag `include`"},
        {"{#\n#}{% call m() %}{% endcall %}", "line 2: takt does not have the tag `call`"},
        {"{{ 'a\r\nb' }}\n{{ 1 | wordwrap }}", "line 3: takt does not have the filter `wordwrap`"},
        {"\n{{ 1 is escaped }}", "line 2: takt does not have the test `escaped`"},
        {"{{ [1] | map('urlize') | list }}", "line 1: takt does not have the filter `urlize`"},
        {"{{ 'a'.zfill(2) }}", "line 1: takt does not have the method `zfill`"},
        {"{{ 'a' | trim(nothing=1) }}", "`trim` does not take these arguments"},
        {"{{ '{:>4}'.format(1) }}", "the field {:>4}"},
        {"{{ '%5.2f' % 1 }}", "formats only with"},
        {"{% for a in b recursive %}{% endfor %}", "`recursive`"},
        {"{{ strftime_now('%U') }}", "cannot write a date as \"%U\""},
        {"\n{% for a in b %}\n{% if a %}{% endif %}\n\n", "line 2: `for` has no `endfor`"},
        {"{% if a %}\n{% endfor %}", "line 2: `endfor` cannot end the `if` of line 1"},
        {"\n{{ 'a' + nothing }}", "line 2: cannot add a string and `nothing`, which is undefined"},
        {"\n{{ raise_exception('no ' ~ 1) }}", "line 2: the template says \"no 1\""},
        {"a\n\xe9", "line 2: it is not text in UTF-8"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        EXPECT_ERROR(run(r, cases[i][0]), TAKT_INVALID, &r->error, cases[i][1]);
    }
}

TEST(depth_steps_and_output_are_bounded)
{
    rig *r = new_rig(64 << 20);
    give(r, "full", takt_value_bytes(test_memory(TAKT_VALUE_MAX_BYTES), TAKT_VALUE_MAX_BYTES, 0));
    const char *const cases[][2] = {
        {repeated("{{ ", "(", 100, "1"), "an expression lies more than 64 deep"},
        {repeated("", "{% if 1 %}", 100, ""), "blocks lie more than 64 deep"},
        {repeated("", "a", TAKT_TEMPLATE_MAX_BYTES + 1, ""), "longer than 256"},
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deep"},
        {"{% set n = namespace(v=[]) %}{% for i in range(70) %}{% set n.v = [n.v] %}{% endfor %}"
         "{{ n.v }}",
         "values lie more than 64 deep"},
        {"{% set a = 'a' * 99999 %}{% for i in range(99999) %}{{ '' if 'b' in a }}{% endfor %}",
         "more than 67108864 steps"},
        {"{{ full }}{{ 1 }}", "a text of more than 16"},
        {"{{ [1] * 2000000 }}", "a list of more than"},
        {"{{ 2 ** 63 }}", "passes 64 bits"},
    };
    uint64_t mark = r->arena.used;
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        takt_arena_rewind(&r->arena, mark);
        EXPECT_ERROR(run(r, cases[i][0]), TAKT_INVALID, &r->error, cases[i][1]);
    }
    takt_arena_rewind(&r->arena, mark);
    CU_ASSERT(gives(r, repeated("{{ [", "1, ", 5000, "] | sum }}"), "5000"));
}

TEST(a_text_that_is_gathered_piece_by_piece_takes_linear_memory)
{
    rig *r = new_rig(8 << 20);
    CU_ASSERT(gives(r,
                    "{% set n = namespace(t='') %}{% for i in range(20000) %}"
                    "{% set n.t = n.t + 'ten bytes.' %}{% endfor %}{{ n.t | length }}",
                    "200000"));
}

TEST(too_little_memory_is_reported_wherever_it_runs_out)
{
    rig *r = new_rig(1 << 20);
    const char *source =
        "{% macro m(a) %}{{ a | tojson(indent=1, sort_keys=true) }}{% endmacro %}"
        "{% set n = namespace() %}{% for w in 'b a'.split() | sort if w %}"
        "{% set n.v = {w: [w | upper, '7' | int][::-1]} %}{% endfor %}{{ m(n.v) }}";
    takt_status status = TAKT_NO_SPACE;
    uint64_t mark = r->arena.used;
    for (uint64_t bytes = mark; status == TAKT_NO_SPACE && bytes < 1 << 20; bytes += 24) {
        takt_arena_rewind(&r->arena, mark);
        r->arena.capacity = bytes;
        status = run(r, source);
    }
    REQUIRE_OK(status, &r->error);
    CU_ASSERT(takt_value_spells(r->text, "{\n \"b\": [\n  7,\n  \"B\"\n ]\n}"));
}

TEST(the_date_is_the_start_of_the_given_day)
{
    rig *r = new_rig(1 << 20);
    const char *source = "{{ strftime_now('%A %a %-d %d %e %B %b %m %Y %y %j %F %H:%M %%') }}";
    r->render.day = 19782;
    CU_ASSERT(
        gives(r, source, "Thursday Thu 29 29 29 February Feb 02 2024 24 060 2024-02-29 00:00 %"));
    r->render.day = 47791;
    CU_ASSERT(
        gives(r, source, "Saturday Sat 6 06  6 November Nov 11 2100 00 310 2100-11-06 00:00 %"));
}

/* Only the users write q's and only the template writes z's, so each byte shows its own origin. */
TEST(every_byte_keeps_its_origin_through_any_chain_of_filters)
{
    static const char *const steps[] = {"|trim",
                                        "|upper",
                                        "|lower",
                                        "|title",
                                        "|tojson",
                                        "|reverse",
                                        "|replace(' ','z')",
                                        "|indent('z')",
                                        "|list|join('z')",
                                        "|list|sort|join",
                                        "|list|string",
                                        "|e",
                                        "[1:]",
                                        "[::2]",
                                        "~'z'~u",
                                        "*2",
                                        ".split()|join",
                                        ".partition(' ')|join('z')",
                                        ".rstrip('zq')",
                                        "|map('upper')|unique|join",
                                        ".splitlines()|tojson(indent='z')"};
    rig *r = new_rig(16 << 20);
    give(r, "u", takt_value_bytes(" q\nqq é'q ", strlen(" q\nqq é'q "), TAKT_ORIGIN_USERS));
    uint64_t state = test_seed();
    uint64_t mark = r->arena.used;
    uint64_t seen = 0;
    for (int round = 0; round < 1500; round++) {
        takt_arena_rewind(&r->arena, mark);
        char source[256];
        char *at = stpcpy(source, "{{ (((('z{}z'.format(u) + 'z%s' % u)");
        for (int i = 0; i < 3; i++) {
            at = stpcpy(stpcpy(at, steps[test_below(&state, TAKT_COUNT_OF(steps))]), ")");
        }
        stpcpy(at, " }}");
        REQUIRE_OK(run(r, source), &r->error);
        for (uint32_t i = 0; i < r->text.count; i++) {
            int letter = r->text.text[i] | 0x20;
            bool is_users = takt_string_origin(r->text, i) & TAKT_ORIGIN_USERS;
            REQUIRE((letter != 'q' || is_users) && (letter != 'z' || !is_users));
            seen += letter == 'q';
        }
    }
    CU_ASSERT(seen > 1500);
}
