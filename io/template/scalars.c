/* Jinja's tests, the filters of numbers and of any value, and transformers' own functions. */
#include <math.h>
#include <stdio.h>

#include "io/format/json.h"
#include "io/template/builtin.h"
#include "io/template/operators.h"
#include "io/template/print.h"

#define KIND(name) (1 << TAKT_VALUE_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT))

static takt_value is_kind(takt_render *render, const takt_arguments *arguments)
{
    (void)render;
    return takt_value_boolean((arguments->variant >> arguments->at[0].kind & 1) != 0);
}

static takt_value is_truth(takt_render *render, const takt_arguments *arguments)
{
    (void)render;
    takt_value value = arguments->at[0];
    return takt_value_boolean(value.kind == TAKT_VALUE_BOOLEAN &&
                              value.integer == arguments->variant);
}

static takt_value is_same(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    bool is_shared = at[0].kind <= TAKT_VALUE_STRING || at[0].items == at[1].items;
    return takt_value_boolean(at[0].kind == at[1].kind && is_shared &&
                              takt_value_equal(render, at[0], at[1]));
}

static takt_value compare(takt_render *render, const takt_arguments *arguments)
{
    return takt_operate(render, (takt_operator)arguments->variant, arguments->at[0],
                        arguments->at[1]);
}

static takt_value leaves(takt_render *render, const takt_arguments *arguments)
{
    takt_value divisor = arguments->at[1].kind ? arguments->at[1] : takt_value_integer(2);
    takt_value rest = takt_operate(render, TAKT_OPERATOR_REMAINDER, arguments->at[0], divisor);
    return takt_operate(render, TAKT_OPERATOR_EQUAL, rest, takt_value_integer(arguments->variant));
}

static takt_value or_default(takt_render *render, const takt_arguments *arguments)
{
    (void)render;
    const takt_value *at = arguments->at;
    bool stands = takt_value_truth(at[2]) ? takt_value_truth(at[0]) : at[0].kind != 0;
    return stands ? at[0] : at[1].kind ? at[1] : takt_value_text("");
}

static takt_value absolute(takt_render *render, const takt_arguments *arguments)
{
    bool is_negative = takt_value_less(render, arguments->at[0], takt_value_integer(0));
    return takt_operate(render, TAKT_OPERATOR_MULTIPLY, arguments->at[0],
                        takt_value_integer(is_negative ? -1 : 1));
}

/* Undefined unless the string spells a decimal number. */
static takt_value number_in(takt_render *render, takt_value string)
{
    while (string.count > 0 && takt_render_spend(render, 1) && strchr(" \t\r\n+", *string.text)) {
        string = takt_string_part(string, 1, string.count);
    }
    bool is_negative = string.count > 0 && string.text[0] == '-';
    uint32_t at = is_negative;
    while (at + 1 < string.count && string.text[at] == '0' && string.text[at + 1] >= '0' &&
           string.text[at + 1] <= '9' && takt_render_spend(render, 1)) {
        at++;
    }
    takt_value text = takt_value_text(is_negative ? "{\"n\":-" : "{\"n\":");
    takt_string_append(render, &text, takt_string_part(string, at, string.count));
    takt_string_append_text(render, &text, "}", 0);
    takt_json object = {0};
    takt_error error;
    if (takt_render_spend(render, text.count) &&
        takt_json_parse(text.text, text.count, render->scratch, &object, &error) == TAKT_NO_SPACE) {
        render->status = takt_scratch_exhausted(render->scratch, render->error);
    }
    takt_json number = takt_json_member(object, "n");
    bool is_number = object.count == 1 && number.kind == TAKT_JSON_NUMBER;
    return is_number ? takt_value_of_json(render, number, 0) : (takt_value){0};
}

static takt_value convert(takt_render *render, const takt_arguments *arguments)
{
    takt_value value = arguments->at[0];
    bool to_real = arguments->variant == TAKT_VALUE_REAL;
    if (value.kind == TAKT_VALUE_UNDEFINED) {
        return takt_render_misuse(render, "make a number of", value);
    }
    value = value.kind == TAKT_VALUE_STRING ? number_in(render, value) : value;
    if (value.kind == TAKT_VALUE_DIGITS ||
        (!to_real && value.kind == TAKT_VALUE_REAL && !(fabs(value.real) < 9e18))) {
        return to_real || value.kind == TAKT_VALUE_REAL
                   ? takt_render_refuse(render, "an integer passes 64 bits")
                   : value;
    }
    if (!takt_value_is_number(value)) {
        takt_value zero = to_real ? takt_value_real(0) : takt_value_integer(0);
        return arguments->at[1].kind ? arguments->at[1] : zero;
    }
    if (to_real) {
        return takt_value_real(takt_value_as_real(value));
    }
    return takt_value_integer(value.kind == TAKT_VALUE_REAL ? (int64_t)value.real : value.integer);
}

static takt_value round_to(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    int64_t places = takt_value_is_whole(at[1]) ? at[1].integer : 0;
    if (!takt_value_is_number(at[0]) || places < 0 || places > 15) {
        return takt_render_misuse(render, "round to so many places", at[0]);
    }
    double scale = 1;
    for (int64_t i = 0; i < places; i++) {
        scale *= 10;
    }
    double real = takt_value_as_real(at[0]);
    double scaled = real * scale;
    if (takt_value_spells(at[2], "ceil") || takt_value_spells(at[2], "floor")) {
        return takt_value_real((at[2].text[0] == 'c' ? ceil(scaled) : floor(scaled)) / scale);
    }
    /* A product that was rounded onto a tie is none. */
    double lost = fma(real, scale, -scaled);
    if (lost != 0 && scaled - floor(scaled) == 0.5) {
        scaled += lost > 0 ? 0.25 : -0.25;
    }
    return takt_value_is_whole(at[0]) ? at[0] : takt_value_real(nearbyint(scaled) / scale);
}

static takt_value to_json(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    takt_print_style style = {.is_json = true,
                              .is_ascii = takt_value_truth(at[1]),
                              .indent = at[2],
                              .sorts_keys = takt_value_truth(at[4])};
    if (takt_value_is_whole(at[2])) {
        style.indent = takt_operate(render, TAKT_OPERATOR_MULTIPLY, takt_value_text(" "), at[2]);
    }
    if (takt_value_is_set(at[3])) {
        style.after_item = takt_operate_item(render, at[3], takt_value_integer(0));
        style.after_key = takt_operate_item(render, at[3], takt_value_integer(1));
    }
    return takt_print(render, at[0], &style);
}

static takt_value raise_exception(takt_render *render, const takt_arguments *arguments)
{
    takt_value message = takt_print_string(render, arguments->at[0]);
    return takt_render_refuse(render, "the template says \"%.*s\"", takt_string_shown(message, 400),
                              message.text);
}

typedef struct date {
    unsigned year, month, day, weekday, day_of_year;
} date;

static date date_of(uint32_t days)
{
    date now = {.year = 1970, .month = 1, .weekday = (days + 4) % 7};
    for (;;) {
        bool leaps = now.year % 4 == 0 && (now.year % 100 != 0 || now.year % 400 == 0);
        unsigned length = now.month == 2 ? 28U + leaps : 30 + (now.month + now.month / 8) % 2;
        if (days < length) {
            now.day = days + 1;
            now.day_of_year += now.day;
            return now;
        }
        days -= length;
        now.day_of_year = now.month == 12 ? 0 : now.day_of_year + length;
        now.year += now.month == 12;
        now.month = now.month % 12 + 1;
    }
}

/* As strftime writes the start of that day in the C locale. False for an unknown letter. */
static bool write_field(const date *now, char letter, bool pads, takt_words *words)
{
    static const char months[][10] = {"January",   "February", "March",    "April",
                                      "May",       "June",     "July",     "August",
                                      "September", "October",  "November", "December"};
    static const char days[][10] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                    "Thursday", "Friday", "Saturday"};
    const struct {
        char letter;
        int width; /* of a number, or the most of a word */
        unsigned number;
        const char *word;
    } fields[] = {{'Y', 4, now->year, NULL},
                  {'y', 2, now->year % 100, NULL},
                  {'m', 2, now->month, NULL},
                  {'d', 2, now->day, NULL},
                  {'e', 2, now->day, NULL},
                  {'j', 3, now->day_of_year, NULL},
                  {'w', 1, now->weekday, NULL},
                  {'H', 2, 0, NULL},
                  {'I', 2, 12, NULL},
                  {'M', 2, 0, NULL},
                  {'S', 2, 0, NULL},
                  {'f', 6, 0, NULL},
                  {'B', 9, 0, months[now->month - 1]},
                  {'b', 3, 0, months[now->month - 1]},
                  {'A', 9, 0, days[now->weekday]},
                  {'a', 3, 0, days[now->weekday]},
                  {'T', 8, 0, "00:00:00"},
                  {'p', 2, 0, "AM"},
                  {'Z', 0, 0, ""},
                  {'z', 0, 0, ""},
                  {'%', 1, 0, "%"}};
    size_t room = sizeof words->text;
    if (letter == 'F') {
        return snprintf(words->text, room, "%u-%02u-%02u", now->year, now->month, now->day) > 0;
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(fields); i++) {
        if (fields[i].letter == letter) {
            return (fields[i].word
                        ? snprintf(words->text, room, "%.*s", fields[i].width, fields[i].word)
                        : snprintf(words->text, room, letter == 'e' ? "%*u" : "%0*u",
                                   pads ? fields[i].width : 0, fields[i].number)) >= 0;
        }
    }
    return false;
}

static takt_value strftime_now(takt_render *render, const takt_arguments *arguments)
{
    takt_value format = takt_print_string(render, arguments->at[0]);
    takt_value text = takt_value_text("");
    takt_render_spend(render, render->day / 32);
    date now = date_of(render->day);
    for (uint32_t at = 0; at < format.count && render->status == TAKT_OK; at++) {
        if (format.text[at] != '%' || at + 1 == format.count) {
            takt_string_append(render, &text, takt_string_part(format, at, at + 1));
            continue;
        }
        bool pads = format.text[++at] != '-' || at + 1 == format.count;
        at += !pads;
        takt_words words;
        if (!write_field(&now, format.text[at], pads, &words)) {
            return takt_render_refuse(render, "takt cannot write a date as \"%.*s\"",
                                      takt_string_shown(format, 60), format.text);
        }
        takt_string_append_text(render, &text, words.text, takt_string_origin(format, at));
    }
    return text;
}

const takt_builtin *takt_scalar_builtins(void)
{
    static const takt_builtin table[] = {
        {"defined", TAKT_AS_TEST, 0xffff - KIND(UNDEFINED), is_kind, "self "},
        {"undefined", TAKT_AS_TEST, KIND(UNDEFINED), is_kind, "self "},
        {"none", TAKT_AS_TEST, KIND(NONE), is_kind, "self "},
        {"boolean", TAKT_AS_TEST, KIND(BOOLEAN), is_kind, "self "},
        {"integer", TAKT_AS_TEST, KIND(INTEGER) | KIND(DIGITS), is_kind, "self "},
        {"float", TAKT_AS_TEST, KIND(REAL), is_kind, "self "},
        {"number", TAKT_AS_TEST, KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL) | KIND(DIGITS), is_kind,
         "self "},
        {"string", TAKT_AS_TEST, KIND(STRING), is_kind, "self "},
        {"mapping", TAKT_AS_TEST, KIND(DICT), is_kind, "self "},
        {"sequence", TAKT_AS_TEST, SEQUENCES, is_kind, "self "},
        {"iterable", TAKT_AS_TEST, SEQUENCES | KIND(GENERATOR), is_kind, "self "},
        {"callable", TAKT_AS_TEST, KIND(UNDEFINED) | KIND(BUILTIN) | KIND(MACRO), is_kind, "self "},
        {"true", TAKT_AS_TEST, true, is_truth, "self "},
        {"false", TAKT_AS_TEST, false, is_truth, "self "},
        {"sameas", TAKT_AS_TEST, 0, is_same, "self other "},
        {"even", TAKT_AS_TEST, 0, leaves, "self "},
        {"odd", TAKT_AS_TEST, 1, leaves, "self "},
        {"divisibleby", TAKT_AS_TEST, 0, leaves, "self num "},
        {"in", TAKT_AS_TEST, TAKT_OPERATOR_IN, compare, "self seq "},
        {"equalto", TAKT_AS_TEST, TAKT_OPERATOR_EQUAL, compare, "a b "},
        {"eq", TAKT_AS_TEST, TAKT_OPERATOR_EQUAL, compare, "a b "},
        {"==", TAKT_AS_TEST, TAKT_OPERATOR_EQUAL, compare, "a b "},
        {"ne", TAKT_AS_TEST, TAKT_OPERATOR_UNEQUAL, compare, "a b "},
        {"!=", TAKT_AS_TEST, TAKT_OPERATOR_UNEQUAL, compare, "a b "},
        {"lessthan", TAKT_AS_TEST, TAKT_OPERATOR_LESS, compare, "a b "},
        {"lt", TAKT_AS_TEST, TAKT_OPERATOR_LESS, compare, "a b "},
        {"<", TAKT_AS_TEST, TAKT_OPERATOR_LESS, compare, "a b "},
        {"le", TAKT_AS_TEST, TAKT_OPERATOR_AT_MOST, compare, "a b "},
        {"<=", TAKT_AS_TEST, TAKT_OPERATOR_AT_MOST, compare, "a b "},
        {"greaterthan", TAKT_AS_TEST, TAKT_OPERATOR_GREATER, compare, "a b "},
        {"gt", TAKT_AS_TEST, TAKT_OPERATOR_GREATER, compare, "a b "},
        {">", TAKT_AS_TEST, TAKT_OPERATOR_GREATER, compare, "a b "},
        {"ge", TAKT_AS_TEST, TAKT_OPERATOR_AT_LEAST, compare, "a b "},
        {">=", TAKT_AS_TEST, TAKT_OPERATOR_AT_LEAST, compare, "a b "},
        {"default", TAKT_AS_FILTER, 0, or_default, "self default_value boolean "},
        {"d", TAKT_AS_FILTER, 0, or_default, "self default_value boolean "},
        {"abs", TAKT_AS_FILTER, 0, absolute, "self "},
        {"int", TAKT_AS_FILTER, TAKT_VALUE_INTEGER, convert, "self default "},
        {"float", TAKT_AS_FILTER, TAKT_VALUE_REAL, convert, "self default "},
        {"round", TAKT_AS_FILTER, 0, round_to, "self precision method "},
        {"tojson", TAKT_AS_FILTER, 0, to_json, "self ensure_ascii indent separators sort_keys "},
        {"raise_exception", TAKT_AS_GLOBAL, 0, raise_exception, "message "},
        {"strftime_now", TAKT_AS_GLOBAL, 0, strftime_now, "format "},
        {0}};
    return table;
}
