#include "io/template/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

typedef struct printer {
    takt_render *render;
    const takt_print_style *style;
    takt_value text;
} printer;

static void put(printer *to, const char *text, uint16_t origin)
{
    takt_string_append_text(to->render, &to->text, text, origin);
}

static bool is_printable(int32_t point)
{
    utf8proc_category_t category = utf8proc_category(point);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

/* False for a character that stands for itself. */
static bool escape(const takt_print_style *style, int32_t point, char quote, char escaped[16])
{
    if (point >= ' ' && point < 0x7f && point != quote && point != '\\') {
        return false;
    }
    const char *named = style->is_json ? "\n\r\t\b\f" : "\n\r\t";
    const char *found = point > 0 && point < ' ' ? strchr(named, point) : NULL;
    unsigned code = (unsigned)point & 0x1fffff;
    if (found || point == quote || point == '\\') {
        (void)snprintf(escaped, 16, "\\%c", found ? "nrtbf"[found - named] : point);
    } else if (style->is_json ? point >= ' ' && !style->is_ascii : is_printable(point)) {
        return false;
    } else if (!style->is_json && (code < 0x100 || code > 0xffff)) {
        (void)snprintf(escaped, 16, code < 0x100 ? "\\x%02x" : "\\U%08x", code);
    } else if (code > 0xffff) {
        (void)snprintf(escaped, 16, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + code % 0x400);
    } else {
        (void)snprintf(escaped, 16, "\\u%04x", code);
    }
    return true;
}

static void put_string(printer *to, takt_value string)
{
    bool has_double_quotes = to->style->is_json || (memchr(string.text, '\'', string.count) &&
                                                    !memchr(string.text, '"', string.count));
    const char *quote = has_double_quotes ? "\"" : "'";
    put(to, quote, string.origin);
    uint32_t done = 0;
    for (uint32_t at = 0; at < string.count && to->render->status == TAKT_OK;) {
        uint32_t start = at;
        char escaped[16];
        if (escape(to->style, takt_string_next(string, &at), *quote, escaped)) {
            takt_string_append(to->render, &to->text, takt_string_part(string, done, start));
            put(to, escaped, takt_string_origin(string, start));
            done = at;
        }
    }
    takt_string_append(to->render, &to->text, takt_string_part(string, done, string.count));
    put(to, quote, string.origin);
}

static const char *word_for_real(double real, bool is_json)
{
    if (isnan(real)) {
        return is_json ? "NaN" : "nan";
    }
    return (is_json ? "-Infinity" : "-inf") + (real > 0);
}

static void put_flat(printer *to, takt_value value)
{
    static const char truths[][6] = {"False", "True", "false", "true"};
    bool is_json = to->style->is_json;
    takt_words words;
    switch (value.kind) {
    case TAKT_VALUE_NONE:
        put(to, is_json ? "null" : "None", 0);
        break;
    case TAKT_VALUE_BOOLEAN:
        put(to, truths[2 * is_json + (value.integer != 0)], value.origin);
        break;
    case TAKT_VALUE_INTEGER:
        (void)snprintf(words.text, sizeof words.text, "%" PRId64, value.integer);
        put(to, words.text, value.origin);
        break;
    case TAKT_VALUE_REAL:
        takt_render_spend(to->render, 256);
        words = takt_json_number(value.real);
        put(to, isfinite(value.real) ? words.text : word_for_real(value.real, is_json),
            value.origin);
        break;
    case TAKT_VALUE_DIGITS:
        takt_string_append(to->render, &to->text, value);
        break;
    case TAKT_VALUE_STRING:
        put_string(to, value);
        break;
    default:
        if (value.kind == TAKT_VALUE_UNDEFINED && !is_json) {
            put(to, "Undefined", 0);
        } else {
            takt_render_misuse(to->render, is_json ? "make JSON of" : "write", value);
        }
    }
}

static void put_separator(printer *to, takt_value given, const char *usual, uint16_t origin)
{
    if (given.kind == TAKT_VALUE_STRING) {
        takt_string_append(to->render, &to->text, given);
    } else {
        put(to, usual, origin);
    }
}

static void break_line(printer *to, size_t depth, uint16_t origin)
{
    if (to->style->indent.kind == TAKT_VALUE_STRING) {
        put(to, "\n", origin);
        for (size_t i = 0; i < depth; i++) {
            takt_string_append(to->render, &to->text, to->style->indent);
        }
    }
}

static const char *bracket(const printer *to, takt_value parent, bool closes)
{
    if (parent.kind == TAKT_VALUE_TUPLE && !to->style->is_json) {
        return !closes ? "(" : parent.count == 1 ? ",)" : ")";
    }
    return parent.kind == TAKT_VALUE_DICT ? (closes ? "}" : "{") : (closes ? "]" : "[");
}

static takt_value with_sorted_keys(takt_render *render, takt_value dict)
{
    takt_value keys = takt_value_items(render, dict);
    keys = takt_list_sort(render, keys, keys, false);
    takt_value sorted = takt_value_reserve(render, TAKT_VALUE_DICT, dict.count);
    for (uint32_t i = 0; i < keys.count && render->status == TAKT_OK; i++) {
        const takt_value *value = takt_dict_find(render, dict, keys.items[i]);
        takt_dict_set(render, &sorted, keys.items[i], value ? *value : (takt_value){0});
    }
    sorted.origin = dict.origin;
    return sorted;
}

/* Writes what comes before the item, and returns that. */
static takt_value begin_item(printer *to, takt_value parent, size_t index, size_t depth)
{
    if (index > 0) {
        bool is_indented = to->style->indent.kind == TAKT_VALUE_STRING;
        put_separator(to, to->style->after_item, is_indented ? "," : ", ", parent.origin);
    }
    break_line(to, depth, parent.origin);
    if (parent.kind != TAKT_VALUE_DICT) {
        return parent.items[index];
    }
    takt_value key = parent.items[2 * index];
    const char *quote = to->style->is_json && key.kind != TAKT_VALUE_STRING ? "\"" : "";
    put(to, quote, key.origin);
    put_flat(to, key);
    put(to, quote, key.origin);
    put_separator(to, to->style->after_key, ": ", parent.origin);
    return parent.items[2 * index + 1];
}

takt_value takt_print(takt_render *render, takt_value value, const takt_print_style *style)
{
    printer to = {render, style, takt_value_text("")};
    struct {
        takt_value value;
        size_t next;
    } open[TAKT_VALUE_MAX_DEPTH];
    size_t depth = 0;
    while (render->status == TAKT_OK) {
        if (value.kind != TAKT_VALUE_DICT && !takt_value_is_list(value)) {
            put_flat(&to, value);
        } else if (depth == TAKT_VALUE_MAX_DEPTH) {
            takt_render_refuse(render, "values lie more than %d deep", TAKT_VALUE_MAX_DEPTH);
        } else {
            bool sorts = style->sorts_keys && value.kind == TAKT_VALUE_DICT;
            open[depth].value = sorts ? with_sorted_keys(render, value) : value;
            open[depth++].next = 0;
            put(&to, bracket(&to, value, false), value.origin);
        }
        while (depth > 0 && open[depth - 1].next == open[depth - 1].value.count) {
            value = open[--depth].value;
            if (value.count > 0) {
                break_line(&to, depth, value.origin);
            }
            put(&to, bracket(&to, value, true), value.origin);
        }
        if (depth == 0) {
            break;
        }
        value = begin_item(&to, open[depth - 1].value, open[depth - 1].next++, depth);
    }
    return to.text;
}

takt_value takt_print_string(takt_render *render, takt_value value)
{
    if (value.kind == TAKT_VALUE_STRING) {
        return value;
    }
    return value.kind ? takt_print(render, value, &(takt_print_style){0}) : takt_value_text("");
}

takt_value takt_print_escaped(takt_render *render, takt_value value)
{
    static const char characters[] = "&<>'\"";
    static const char entities[][6] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    takt_value string = takt_print_string(render, value);
    if (string.is_markup) {
        return string;
    }
    takt_value escaped = takt_value_text("");
    for (uint32_t at = 0; at < string.count && render->status == TAKT_OK; at++) {
        const char *found = memchr(characters, string.text[at], TAKT_COUNT_OF(entities));
        if (found) {
            takt_string_append_text(render, &escaped, entities[found - characters],
                                    takt_string_origin(string, at));
        } else {
            takt_string_append(render, &escaped, takt_string_part(string, at, at + 1));
        }
    }
    escaped.is_markup = true;
    return escaped;
}
