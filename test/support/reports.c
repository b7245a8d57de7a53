#include "test/support/reports.h"

#include <stdio.h>
#include <string.h>

#include "test/support/test.h"

takt_sink test_sink(takt_text *text)
{
    return (takt_sink){.write = text->write, .context = text->context};
}

takt_json test_parse(const char *text)
{
    /* The parser takes only objects, and a trace is an array. */
    size_t room = strlen(text) + 16;
    char *wrapped = test_memory(room);
    size_t bytes = (size_t)snprintf(wrapped, room, "{\"all\": %s}", text);
    takt_arena arena = test_arena((size_t)8 << 20);
    takt_json object;
    takt_error error = {0};
    REQUIRE_OK(takt_json_parse(wrapped, bytes, &arena, &object, &error), &error);
    return takt_json_member(object, "all");
}

double test_number(takt_json object, const char *key)
{
    double number = 0;
    REQUIRE(takt_json_double(takt_json_member(object, key), &number));
    return number;
}

uint64_t test_whole(takt_json object, const char *key)
{
    uint64_t number = 0;
    REQUIRE(takt_json_unsigned(takt_json_member(object, key), &number));
    return number;
}

void test_require_odd_name(const char *svg, const char *trace, const char *terminal)
{
    REQUIRE(strstr(svg, "\xc3\xa9.csv") && !strstr(svg, "<b ") && !strstr(svg, "&\\"));
    REQUIRE(strstr(terminal, "<b a=\"1\">&\\") && !strchr(terminal, '\033'));
    char title[256];
    takt_json about = takt_json_member(takt_json_first(test_parse(trace)), "args");
    REQUIRE(takt_json_string(takt_json_member(about, "title"), title, sizeof title));
    REQUIRE(strstr(title, TEST_ODD_NAME));
}
