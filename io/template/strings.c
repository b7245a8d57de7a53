/* The methods and filters of strings. */
#include <utf8proc.h>

#include "io/template/builtin.h"
#include "io/template/operators.h"
#include "io/template/print.h"

enum {
    LEFT = 1,
    RIGHT = 2,
    STRICT = 4
};

static takt_value string_of(takt_render *render, takt_value argument)
{
    if (argument.kind == TAKT_VALUE_STRING) {
        return argument;
    }
    takt_render_misuse(render, "take for a string", argument);
    return takt_value_text("");
}

static bool is_among(takt_render *render, int32_t point, takt_value characters)
{
    if (characters.kind != TAKT_VALUE_STRING) {
        return takt_render_spend(render, 1) && takt_point_is_space(point);
    }
    for (uint32_t at = 0; at < characters.count && takt_render_spend(render, 1);) {
        if (takt_string_next(characters, &at) == point) {
            return true;
        }
    }
    return false;
}

static takt_value stripped(takt_render *render, takt_value string, takt_value characters, int sides)
{
    uint32_t from = 0;
    uint32_t to = string.count;
    for (uint32_t at = from; (sides & LEFT) && at < to; from = at) {
        if (!is_among(render, takt_string_next(string, &at), characters)) {
            break;
        }
    }
    for (uint32_t at = to; (sides & RIGHT) && at > from; to = at) {
        if (!is_among(render, takt_string_previous(string, &at), characters) || at < from) {
            break;
        }
    }
    return takt_string_part(string, from, to);
}

static takt_value strip(takt_render *render, const takt_arguments *arguments)
{
    return stripped(render, arguments->at[0], arguments->at[1], arguments->variant);
}

typedef enum letter_case {
    LOWER,
    UPPER,
    CAPITALIZED,
    TITLE,       /* a word starts after anything but a letter */
    TITLE_FILTER /* after white space, a dash or an opening bracket */
} letter_case;

static bool is_in_categories(int32_t point, utf8proc_category_t first, utf8proc_category_t last)
{
    return utf8proc_category(point) >= first && utf8proc_category(point) <= last;
}

static takt_value recase(takt_render *render, takt_value string, letter_case wanted)
{
    takt_value changed = takt_value_text("");
    bool starts_word = wanted != LOWER;
    for (uint32_t at = 0; at < string.count && render->status == TAKT_OK;) {
        uint16_t origin = takt_string_origin(string, at);
        int32_t point = takt_string_next(string, &at);
        if (starts_word && point == 0xdf) {
            bool is_all_upper = wanted == UPPER || wanted == TITLE_FILTER;
            takt_string_append_text(render, &changed, is_all_upper ? "SS" : "Ss", origin);
        } else {
            takt_string_append_point(
                render, &changed, starts_word ? utf8proc_toupper(point) : utf8proc_tolower(point),
                origin);
        }
        if (wanted == TITLE) {
            starts_word = !is_in_categories(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
        } else if (wanted == TITLE_FILTER) {
            starts_word =
                takt_point_is_space(point) || (point > 0 && point < 0x80 && strchr("-({[<", point));
        } else {
            starts_word = wanted == UPPER;
        }
    }
    return changed;
}

takt_value takt_builtin_lower(takt_render *render, takt_value string)
{
    return recase(render, string, LOWER);
}

static takt_value change_case(takt_render *render, const takt_arguments *arguments)
{
    return recase(render, arguments->at[0], (letter_case)arguments->variant);
}

static takt_value has_case(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    bool is_lower = takt_value_equal(render, string, recase(render, string, LOWER));
    bool is_upper = takt_value_equal(render, string, recase(render, string, UPPER));
    return takt_value_boolean(is_lower != is_upper && is_lower == (arguments->variant == LOWER));
}

enum {
    LETTERS = 1,
    DIGITS = 2,
    SPACES = 4
};

static takt_value consists(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    bool holds = string.count > 0;
    for (uint32_t at = 0; at < string.count && holds && takt_render_spend(render, 1);) {
        int32_t point = takt_string_next(string, &at);
        int classes =
            LETTERS * is_in_categories(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) +
            DIGITS * (utf8proc_category(point) == UTF8PROC_CATEGORY_ND) +
            SPACES * takt_point_is_space(point);
        holds = (classes & arguments->variant) != 0;
    }
    return takt_value_boolean(holds);
}

static bool has_at(takt_render *render, takt_value string, takt_value part, int side)
{
    part = string_of(render, part);
    return part.count <= string.count && takt_render_spend(render, 1 + part.count / 64) &&
           memcmp(string.text + (side == LEFT ? 0 : string.count - part.count), part.text,
                  part.count) == 0;
}

/* The subject between the optional bounds that follow the first argument. */
static takt_value bounded(takt_render *render, const takt_arguments *arguments)
{
    takt_value none = {.kind = TAKT_VALUE_NONE};
    const takt_value *at = arguments->at;
    takt_value bounds[3] = {at[2].kind ? at[2] : none, at[3].kind ? at[3] : none, none};
    return at[2].kind ? string_of(render, takt_operate_slice(render, at[0], bounds)) : at[0];
}

static takt_value has_end(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = bounded(render, arguments);
    takt_value ends = arguments->at[1];
    bool is_many = takt_value_is_list(ends);
    bool has = false;
    for (uint32_t i = 0; i < (is_many ? ends.count : 1) && !has && render->status == TAKT_OK; i++) {
        has = has_at(render, string, is_many ? ends.items[i] : ends, arguments->variant);
    }
    return takt_value_boolean(has);
}

static takt_value remove_end(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    takt_value end = string_of(render, arguments->at[1]);
    uint32_t bytes = has_at(render, string, end, arguments->variant) ? end.count : 0;
    return arguments->variant == LEFT ? takt_string_part(string, bytes, string.count)
                                      : takt_string_part(string, 0, string.count - bytes);
}

static int64_t search(takt_render *render, takt_value string, takt_value part, int side)
{
    return side & LEFT ? takt_string_find(render, string, part, 0)
                       : takt_string_find_last(render, string, part);
}

static takt_value find(takt_render *render, const takt_arguments *arguments)
{
    takt_value whole = arguments->at[0];
    takt_value string = bounded(render, arguments);
    int64_t at = search(render, string, string_of(render, arguments->at[1]), arguments->variant);
    if (at < 0) {
        return arguments->variant & STRICT ? takt_render_refuse(render, "`index` finds nothing")
                                           : takt_value_integer(-1);
    }
    whole.count = (uint32_t)(string.text - whole.text + at);
    return takt_value_integer(takt_value_length(render, whole));
}

/* Cuts the next field off one side of *rest. False, and no change, where no separator is left. */
static bool cut(takt_render *render, takt_value *rest, takt_value separator, int side,
                takt_value *field)
{
    int64_t found = -1;
    if (separator.kind == TAKT_VALUE_STRING) {
        found = search(render, *rest, separator, side);
    } else {
        separator.count = 0;
        for (uint32_t at = side == LEFT ? 0 : rest->count;
             found < 0 && (side == LEFT ? at < rest->count : at > 0) &&
             takt_render_spend(render, 1);) {
            uint32_t before = at;
            int32_t point =
                side == LEFT ? takt_string_next(*rest, &at) : takt_string_previous(*rest, &at);
            found = takt_point_is_space(point) ? (int64_t)before : -1;
        }
    }
    if (found < 0) {
        return false;
    }
    takt_value before = takt_string_part(*rest, 0, (uint32_t)found);
    takt_value after = takt_string_part(*rest, (uint32_t)found + separator.count, rest->count);
    *field = side == LEFT ? before : after;
    *rest = side == LEFT ? after : before;
    return true;
}

/* With no list, it only counts. */
static uint32_t split_into(takt_render *render, const takt_arguments *arguments, takt_value *list)
{
    takt_value rest = arguments->at[0];
    takt_value separator = arguments->at[1];
    bool at_spaces = separator.kind != TAKT_VALUE_STRING;
    int64_t most = takt_value_is_whole(arguments->at[2]) ? arguments->at[2].integer : -1;
    uint32_t count = 0;
    for (bool goes_on = true; goes_on; count++) {
        rest = at_spaces ? stripped(render, rest, separator, arguments->variant) : rest;
        if (at_spaces && rest.count == 0) {
            break;
        }
        takt_value field = rest;
        goes_on = count != most && cut(render, &rest, separator, arguments->variant, &field);
        if (list) {
            takt_list_add(render, list, field);
        }
    }
    return count;
}

static takt_value split(takt_render *render, const takt_arguments *arguments)
{
    if (takt_value_is_set(arguments->at[1]) && string_of(render, arguments->at[1]).count == 0) {
        return takt_render_refuse(render, "cannot split at an empty string");
    }
    takt_value list =
        takt_value_reserve(render, TAKT_VALUE_LIST, split_into(render, arguments, NULL));
    split_into(render, arguments, &list);
    for (uint32_t i = 0; arguments->variant == RIGHT && i < list.count / 2; i++) {
        takt_value first = list.items[i];
        list.items[i] = list.items[list.count - 1 - i];
        list.items[list.count - 1 - i] = first;
    }
    return list;
}

static takt_value partition(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    takt_value separator = string_of(render, arguments->at[1]);
    int64_t found = search(render, string, separator, arguments->variant);
    uint32_t from = found >= 0 ? (uint32_t)found : arguments->variant == LEFT ? string.count : 0;
    uint32_t to = from + (found >= 0 ? separator.count : 0);
    takt_value parts = takt_value_reserve(render, TAKT_VALUE_TUPLE, 3);
    takt_list_add(render, &parts, takt_string_part(string, 0, from));
    takt_list_add(render, &parts, takt_string_part(string, from, to));
    takt_list_add(render, &parts, takt_string_part(string, to, string.count));
    return parts;
}

/* The line that starts at *at, without its end; *at moves past that. */
static takt_value next_line(takt_render *render, takt_value string, uint32_t *at)
{
    uint32_t start = *at;
    while (*at < string.count) {
        uint32_t end = *at;
        int32_t point = takt_string_next(string, at);
        render->steps++;
        if ((point >= '\n' && point <= '\r') || (point >= 0x1c && point <= 0x1e) || point == 0x85 ||
            point == 0x2028 || point == 0x2029) {
            *at += point == '\r' && *at < string.count && string.text[*at] == '\n';
            return takt_string_part(string, start, end);
        }
    }
    return takt_string_part(string, start, string.count);
}

static takt_value split_lines(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    uint32_t count = 0;
    for (uint32_t at = 0; at < string.count; count++) {
        next_line(render, string, &at);
    }
    takt_value lines = takt_value_reserve(render, TAKT_VALUE_LIST, count);
    for (uint32_t at = 0; at < string.count;) {
        uint32_t start = at;
        takt_value line = next_line(render, string, &at);
        bool keeps_end = takt_value_truth(arguments->at[1]);
        takt_list_add(render, &lines, keeps_end ? takt_string_part(string, start, at) : line);
    }
    return lines;
}

static takt_value indent(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    takt_value margin = arguments->at[1].kind ? arguments->at[1] : takt_value_integer(4);
    if (margin.kind != TAKT_VALUE_STRING) {
        margin = takt_operate(render, TAKT_OPERATOR_MULTIPLY, takt_value_text(" "), margin);
    }
    margin = string_of(render, margin);
    takt_string_append_text(render, &string, "\n", 0);
    takt_value text = takt_value_text("");
    for (uint32_t at = 0; at < string.count && render->status == TAKT_OK;) {
        bool is_first = at == 0;
        takt_value line = next_line(render, string, &at);
        takt_string_append_text(render, &text, is_first ? "" : "\n", 0);
        if (is_first ? takt_value_truth(arguments->at[2])
                     : line.count > 0 || takt_value_truth(arguments->at[3])) {
            takt_string_append(render, &text, margin);
        }
        takt_string_append(render, &text, line);
    }
    return text;
}

static takt_value replace(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = arguments->at[0];
    takt_value old = takt_print_string(render, arguments->at[1]);
    takt_value fresh = takt_print_string(render, arguments->at[2]);
    int64_t most = takt_value_is_whole(arguments->at[3]) ? arguments->at[3].integer : -1;
    takt_value text = takt_value_text("");
    uint32_t done = 0;
    uint32_t from = 0;
    for (int64_t count = 0; count != most; count++) {
        int64_t found = takt_string_find(render, string, old, from);
        if (found < 0) {
            break;
        }
        takt_string_append(render, &text, takt_string_part(string, done, (uint32_t)found));
        takt_string_append(render, &text, fresh);
        from = done = (uint32_t)found + old.count;
        if (old.count == 0 && from < string.count) {
            takt_string_next(string, &from);
        } else {
            from += old.count == 0;
        }
    }
    takt_value rest = takt_string_part(string, done, string.count);
    if (text.count == 0) {
        return rest;
    }
    takt_string_append(render, &text, rest);
    return text;
}

/* What `{}`, `{0}` or `{name}` stands for. */
static takt_value field_of(takt_render *render, const takt_arguments *arguments, takt_value name,
                           uint32_t *next)
{
    bool is_digit = name.count == 1 && name.text[0] >= '0' && name.text[0] <= '9';
    uint32_t wanted = name.count == 0 ? (*next)++ : is_digit ? (uint32_t)name.text[0] - '0' : ~0U;
    for (uint32_t i = 1; i < arguments->count; i++) {
        takt_value argument = arguments->at[i];
        bool is_keyword = argument.kind == TAKT_VALUE_KEYWORD;
        argument.kind = TAKT_VALUE_STRING;
        i += is_keyword;
        if (is_keyword ? takt_value_equal(render, argument, name) : i - 1 == wanted) {
            return arguments->at[i];
        }
    }
    return takt_render_refuse(render, "takt cannot fill in the field {%.*s} of a format",
                              takt_string_shown(name, 60), name.text);
}

static takt_value format(takt_render *render, const takt_arguments *arguments)
{
    takt_value pattern = arguments->at[0];
    takt_value text = takt_value_text("");
    uint32_t next = 0;
    for (uint32_t at = 0; at < pattern.count && render->status == TAKT_OK; at++) {
        char letter = pattern.text[at];
        takt_value piece = takt_string_part(pattern, at, at + 1);
        if ((letter == '{' || letter == '}') && at + 1 < pattern.count &&
            pattern.text[at + 1] == letter) {
            at++;
        } else if (letter == '{' || letter == '}') {
            int64_t end = takt_string_find(render, pattern, takt_value_text("}"), at);
            if (end <= at) {
                return takt_render_refuse(render, "a brace of the format stands alone");
            }
            takt_value name = takt_string_part(pattern, at + 1, (uint32_t)end);
            piece = takt_print_string(render, field_of(render, arguments, name, &next));
            at = (uint32_t)end;
        }
        takt_string_append(render, &text, piece);
    }
    return text;
}

static takt_value format_filter(takt_render *render, const takt_arguments *arguments)
{
    takt_value values = takt_value_reserve(render, TAKT_VALUE_TUPLE, arguments->count);
    for (uint32_t i = 1; i < arguments->count; i++) {
        takt_list_add(render, &values, arguments->at[i]);
    }
    return takt_operate(render, TAKT_OPERATOR_REMAINDER, arguments->at[0], values);
}

static takt_value escape(takt_render *render, const takt_arguments *arguments)
{
    return takt_print_escaped(render, arguments->at[0]);
}

static takt_value as_string(takt_render *render, const takt_arguments *arguments)
{
    takt_value string = takt_print_string(render, arguments->at[0]);
    string.is_markup |= arguments->variant != 0;
    return string;
}

enum {
    FILTER = TAKT_AS_FILTER | TAKT_OF_TEXT,
    METHOD = TAKT_AS_METHOD | TAKT_OF_TEXT,
    TEST = TAKT_AS_TEST | TAKT_OF_TEXT
};

const takt_builtin *takt_string_builtins(void)
{
    static const takt_builtin table[] = {
        {"trim", FILTER, LEFT | RIGHT, strip, "value chars "},
        {"strip", METHOD, LEFT | RIGHT, strip, "self chars "},
        {"lstrip", METHOD, LEFT, strip, "self chars "},
        {"rstrip", METHOD, RIGHT, strip, "self chars "},
        {"lower", FILTER | METHOD, LOWER, change_case, "self "},
        {"upper", FILTER | METHOD, UPPER, change_case, "self "},
        {"capitalize", FILTER | METHOD, CAPITALIZED, change_case, "self "},
        {"title", METHOD, TITLE, change_case, "self "},
        {"title", FILTER, TITLE_FILTER, change_case, "self "},
        {"lower", TEST, LOWER, has_case, "self "},
        {"upper", TEST, UPPER, has_case, "self "},
        {"islower", METHOD, LOWER, has_case, "self "},
        {"isupper", METHOD, UPPER, has_case, "self "},
        {"isalpha", METHOD, LETTERS, consists, "self "},
        {"isalnum", METHOD, LETTERS | DIGITS, consists, "self "},
        {"isdigit", METHOD, DIGITS, consists, "self "},
        {"isspace", METHOD, SPACES, consists, "self "},
        {"startswith", METHOD, LEFT, has_end, "self prefix start end "},
        {"endswith", METHOD, RIGHT, has_end, "self suffix start end "},
        {"removeprefix", METHOD, LEFT, remove_end, "self prefix "},
        {"removesuffix", METHOD, RIGHT, remove_end, "self suffix "},
        {"find", METHOD, LEFT, find, "self sub start end "},
        {"rfind", METHOD, RIGHT, find, "self sub start end "},
        {"rindex", METHOD, RIGHT | STRICT, find, "self sub start end "},
        {"split", METHOD, LEFT, split, "self sep maxsplit "},
        {"rsplit", METHOD, RIGHT, split, "self sep maxsplit "},
        {"partition", METHOD, LEFT, partition, "self sep "},
        {"rpartition", METHOD, RIGHT, partition, "self sep "},
        {"splitlines", METHOD, 0, split_lines, "self keepends "},
        {"indent", FILTER, 0, indent, "self width first blank "},
        {"replace", FILTER | METHOD, 0, replace, "self old new count "},
        {"format", METHOD, 0, format, NULL},
        {"format", TAKT_AS_FILTER, 0, format_filter, NULL},
        {"escape", FILTER, 0, escape, "self "},
        {"e", FILTER, 0, escape, "self "},
        {"string", TAKT_AS_FILTER, false, as_string, "self "},
        {"safe", TAKT_AS_FILTER, true, as_string, "self "},
        {0}};
    return table;
}
