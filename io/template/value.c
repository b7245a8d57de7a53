#include "io/template/value.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "io/format/json.h"

takt_value takt_render_refuse(takt_render *render, const char *format, ...)
{
    if (render->status == TAKT_OK) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(render->error->message, TAKT_MESSAGE_BYTES, format, arguments);
        va_end(arguments);
        render->status = render->error->status = TAKT_INVALID;
    }
    return (takt_value){0};
}

takt_value takt_render_misuse(takt_render *render, const char *action, takt_value value)
{
    static const char names[][20] = {"an undefined value", "none",       "a boolean",
                                     "an integer",         "a float",    "so long an integer",
                                     "a string",           "a list",     "a tuple",
                                     "a generator",        "a dict",     "a namespace",
                                     "the loop",           "a function", "a macro",
                                     "a keyword"};
    if (value.kind == TAKT_VALUE_UNDEFINED && value.count > 0) {
        return takt_render_refuse(render, "cannot %s `%.*s`, which is undefined", action,
                                  takt_string_shown(value, 60), value.text);
    }
    return takt_render_refuse(render, "cannot %s %s", action, names[value.kind]);
}

bool takt_render_spend(takt_render *render, uint64_t steps)
{
    render->steps += steps;
    if (render->steps > TAKT_RENDER_MAX_STEPS) {
        takt_render_refuse(render, "it takes more than %d steps", TAKT_RENDER_MAX_STEPS);
    }
    return render->status == TAKT_OK;
}

void *takt_render_take(takt_render *render, uint64_t bytes)
{
    if (!takt_render_spend(render, bytes / 64)) {
        return NULL;
    }
    void *block = takt_arena_take(render->scratch, TAKT_PURPOSE_PLAN, bytes, 1);
    if (!block) {
        render->status = takt_scratch_exhausted(render->scratch, render->error);
    }
    return block;
}

int takt_string_shown(takt_value string, uint32_t most_bytes)
{
    uint32_t bytes = takt_min32(string.count, most_bytes);
    while (bytes > 0 && bytes < string.count && (string.text[bytes] & 0xc0) == 0x80) {
        bytes--;
    }
    return (int)bytes;
}

int32_t takt_string_next(takt_value string, uint32_t *at)
{
    const uint8_t *bytes = (const uint8_t *)string.text + *at;
    int32_t point = bytes[0];
    utf8proc_ssize_t length =
        point < 0x80 ? 1 : utf8proc_iterate(bytes, string.count - *at, &point);
    *at += length > 0 ? (uint32_t)length : 1;
    return length > 0 ? point : 0xfffd;
}

int32_t takt_string_previous(takt_value string, uint32_t *at)
{
    do {
        --*at;
    } while (*at > 0 && (string.text[*at] & 0xc0) == 0x80);
    uint32_t start = *at;
    return takt_string_next(string, &start);
}

bool takt_point_is_space(int32_t point)
{
    if (point < 0x80) {
        return (point >= '\t' && point <= '\r') || (point >= 0x1c && point <= ' ');
    }
    utf8proc_category_t category = utf8proc_category(point);
    return point == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool takt_string_is_blank(takt_value string, uint32_t from, uint32_t to)
{
    while (from < to) {
        if (!takt_point_is_space(takt_string_next(string, &from))) {
            return false;
        }
    }
    return true;
}

static void fill(takt_buffer *buffer, takt_value piece, uint16_t turn)
{
    uint16_t *origins = buffer->origins + buffer->used;
    memcpy(buffer->text + buffer->used, piece.text, piece.count);
    buffer->used += piece.count;
    const uint16_t *from =
        piece.buffer ? piece.buffer->origins + (piece.text - piece.buffer->text) : NULL;
    for (uint32_t i = 0; i < piece.count; i++) {
        uint16_t origin = from ? from[i] : piece.origin;
        origins[i] = origin & (TAKT_ORIGIN_TURN | TAKT_ORIGIN_USERS) ? origin : origin | turn;
    }
}

void takt_string_append(takt_render *render, takt_value *string, takt_value piece)
{
    uint64_t bytes = (uint64_t)string->count + piece.count;
    if (bytes > TAKT_VALUE_MAX_BYTES) {
        takt_render_refuse(render, "it makes a text of more than %s",
                           takt_words_bytes(TAKT_VALUE_MAX_BYTES).text);
    }
    if (!takt_render_spend(render, 1 + piece.count / 16) || piece.count == 0) {
        return;
    }
    takt_buffer *buffer = string->buffer;
    if (!buffer || string->text + string->count != buffer->text + buffer->used ||
        piece.count > buffer->capacity - buffer->used) {
        uint32_t capacity = (uint32_t)bytes + (buffer ? takt_max32(string->count, 128) : 128);
        capacity = takt_min32(capacity, TAKT_VALUE_MAX_BYTES);
        buffer = takt_render_take(render, sizeof *buffer + 3 * (uint64_t)capacity);
        if (!buffer) {
            return;
        }
        uint16_t *origins = (uint16_t *)(buffer + 1);
        *buffer = (takt_buffer){(char *)(origins + capacity), origins, 0, capacity};
        fill(buffer, *string, string->buffer ? 0 : render->turn);
        string->buffer = buffer;
        string->text = buffer->text;
    }
    fill(buffer, piece, render->turn);
    string->count = (uint32_t)bytes;
}

void takt_string_append_text(takt_render *render, takt_value *string, const char *text,
                             uint16_t origin)
{
    takt_string_append(render, string, takt_value_bytes(text, strlen(text), origin));
}

void takt_string_append_point(takt_render *render, takt_value *string, int32_t point,
                              uint16_t origin)
{
    uint8_t bytes[4];
    size_t length = (size_t)utf8proc_encode_char(point, bytes);
    takt_string_append(render, string, takt_value_bytes((const char *)bytes, length, origin));
}

takt_value takt_value_reserve(takt_render *render, takt_value_kind kind, uint64_t capacity)
{
    if (capacity > TAKT_VALUE_MAX_ITEMS) {
        takt_render_refuse(render, "it makes a list of more than %d items", TAKT_VALUE_MAX_ITEMS);
    }
    uint64_t item_bytes = sizeof(takt_value) * (kind == TAKT_VALUE_DICT ? 2 : 1);
    return (takt_value){.kind = (uint8_t)kind,
                        .items = takt_render_take(render, capacity * item_bytes)};
}

void takt_list_add(takt_render *render, takt_value *list, takt_value item)
{
    if (takt_render_spend(render, 1) && list->items) {
        list->items[list->count++] = item;
    }
}

static bool flat_equal(takt_render *render, const takt_value *a, const takt_value *b)
{
    if (takt_value_is_number(*a) && takt_value_is_number(*b)) {
        return takt_value_is_whole(*a) && takt_value_is_whole(*b)
                   ? a->integer == b->integer
                   : takt_value_as_real(*a) == takt_value_as_real(*b);
    }
    if (a->kind != b->kind || a->kind <= TAKT_VALUE_NONE) {
        return a->kind == b->kind;
    }
    if (a->kind == TAKT_VALUE_STRING || a->kind == TAKT_VALUE_DIGITS) {
        return a->count == b->count && takt_render_spend(render, a->count / 64) &&
               memcmp(a->text, b->text, a->count) == 0;
    }
    return a->items == b->items && a->count == b->count;
}

takt_value *takt_dict_find(takt_render *render, takt_value dict, takt_value key)
{
    takt_render_spend(render, dict.count / 4);
    for (size_t i = 0; i < dict.count; i++) {
        if (flat_equal(render, &dict.items[2 * i], &key)) {
            return &dict.items[2 * i + 1];
        }
    }
    return NULL;
}

takt_value takt_dict_get(takt_render *render, takt_value dict, const char *key)
{
    const takt_value *found =
        dict.kind == TAKT_VALUE_DICT ? takt_dict_find(render, dict, takt_value_text(key)) : NULL;
    return found ? *found : (takt_value){0};
}

void takt_dict_set(takt_render *render, takt_value *dict, takt_value key, takt_value value)
{
    if (key.kind > TAKT_VALUE_STRING) {
        takt_render_misuse(render, "make a key of", key);
    }
    takt_value *found = takt_dict_find(render, *dict, key);
    if (found) {
        *found = value;
    } else if (render->status == TAKT_OK && dict->items) {
        dict->items[2 * (size_t)dict->count] = key;
        dict->items[2 * (size_t)dict->count++ + 1] = value;
    }
}

takt_value takt_dict_copy(takt_render *render, takt_value dict, uint32_t spare)
{
    takt_value copy = takt_value_reserve(render, TAKT_VALUE_DICT, (uint64_t)dict.count + spare);
    if (copy.items && dict.count > 0) {
        memcpy(copy.items, dict.items, 2 * sizeof(takt_value) * dict.count);
        copy.count = dict.count;
    }
    copy.origin = dict.origin;
    return copy;
}

takt_value takt_value_items(takt_render *render, takt_value value)
{
    if (takt_value_is_list(value)) {
        value.kind = TAKT_VALUE_LIST;
        return value;
    }
    bool is_dict = value.kind == TAKT_VALUE_DICT;
    if (!is_dict && value.kind != TAKT_VALUE_STRING) {
        if (value.kind != TAKT_VALUE_UNDEFINED) {
            takt_render_misuse(render, "loop over", value);
        }
        return (takt_value){.kind = TAKT_VALUE_LIST};
    }
    takt_value list = takt_value_reserve(render, TAKT_VALUE_LIST, value.count);
    for (uint32_t at = 0; at < value.count && list.items;) {
        uint32_t start = at;
        if (is_dict) {
            takt_list_add(render, &list, value.items[2 * (size_t)at++]);
        } else {
            takt_string_next(value, &at);
            takt_list_add(render, &list, takt_string_part(value, start, at));
        }
    }
    return list;
}

bool takt_value_truth(takt_value value)
{
    switch (value.kind) {
    case TAKT_VALUE_BOOLEAN:
    case TAKT_VALUE_INTEGER:
    case TAKT_VALUE_REAL:
        return takt_value_as_real(value) != 0;
    case TAKT_VALUE_STRING:
    case TAKT_VALUE_LIST:
    case TAKT_VALUE_TUPLE:
    case TAKT_VALUE_DICT:
        return value.count > 0;
    default:
        return takt_value_is_set(value);
    }
}

static bool has_room(takt_render *render, size_t depth)
{
    if (depth == TAKT_VALUE_MAX_DEPTH) {
        takt_render_refuse(render, "values lie more than %d deep", TAKT_VALUE_MAX_DEPTH);
    }
    return depth < TAKT_VALUE_MAX_DEPTH;
}

bool takt_value_equal(takt_render *render, takt_value a, takt_value b)
{
    struct {
        const takt_value *a, *b;
        size_t next;
    } open[TAKT_VALUE_MAX_DEPTH];
    size_t depth = 0;
    const takt_value *left = &a;
    const takt_value *right = &b;
    while (right && takt_render_spend(render, 1)) {
        if (!flat_equal(render, left, right)) {
            bool nests = takt_value_is_list(*left) || left->kind == TAKT_VALUE_DICT;
            if (!nests || left->kind != right->kind || left->count != right->count ||
                !has_room(render, depth)) {
                return false;
            }
            open[depth].a = left;
            open[depth].b = right;
            open[depth++].next = 0;
        }
        while (depth > 0 && open[depth - 1].next == open[depth - 1].a->count) {
            depth--;
        }
        if (depth == 0) {
            return true;
        }
        size_t index = open[depth - 1].next++;
        left = open[depth - 1].a;
        right = open[depth - 1].b;
        bool is_dict = left->kind == TAKT_VALUE_DICT;
        right =
            is_dict ? takt_dict_find(render, *right, left->items[2 * index]) : &right->items[index];
        left = &left->items[is_dict ? 2 * index + 1 : index];
    }
    return false;
}

bool takt_value_less(takt_render *render, takt_value a, takt_value b)
{
    while (takt_value_is_list(a) && a.kind == b.kind && render->status == TAKT_OK) {
        uint32_t shared = takt_min32(a.count, b.count);
        uint32_t at = 0;
        while (at < shared && takt_value_equal(render, a.items[at], b.items[at])) {
            at++;
        }
        if (at == shared) {
            return a.count < b.count;
        }
        a = a.items[at];
        b = b.items[at];
    }
    if (takt_value_is_number(a) && takt_value_is_number(b)) {
        return takt_value_is_whole(a) && takt_value_is_whole(b)
                   ? a.integer < b.integer
                   : takt_value_as_real(a) < takt_value_as_real(b);
    }
    if (a.kind == TAKT_VALUE_STRING && b.kind == TAKT_VALUE_STRING) {
        uint32_t shared = takt_min32(a.count, b.count);
        int order = takt_render_spend(render, shared / 64) ? memcmp(a.text, b.text, shared) : 0;
        return order < 0 || (order == 0 && a.count < b.count);
    }
    takt_render_misuse(render, "compare that with",
                       takt_value_is_number(a) || a.kind == TAKT_VALUE_STRING ? b : a);
    return false;
}

takt_value takt_list_sort(takt_render *render, takt_value items, takt_value keys, bool falls)
{
    uint32_t count = items.count;
    uint32_t *order = takt_render_take(render, 2 * sizeof *order * count);
    takt_value sorted = takt_value_reserve(render, TAKT_VALUE_LIST, count);
    if (!order || !sorted.items) {
        return sorted;
    }
    uint32_t *merged = order + count;
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
    }
    for (uint32_t width = 1; width < count && takt_render_spend(render, count); width *= 2) {
        for (uint32_t start = 0; start < count; start += 2 * width) {
            uint32_t middle = takt_min32(start + width, count);
            uint32_t end = takt_min32(middle + width, count);
            for (uint32_t to = start, a = start, b = middle; to < end; to++) {
                bool takes_b = a == middle ||
                               (b < end && takt_value_less(render, keys.items[order[falls ? a : b]],
                                                           keys.items[order[falls ? b : a]]));
                merged[to] = order[takes_b ? b++ : a++];
            }
        }
        memcpy(order, merged, count * sizeof *order);
    }
    for (uint32_t i = 0; i < count; i++) {
        takt_list_add(render, &sorted, items.items[order[i]]);
    }
    return sorted;
}

static takt_value number_of(takt_json json)
{
    const char *text = json.token->text;
    bool is_negative = text[0] == '-';
    uint32_t at = is_negative;
    int64_t integer = 0;
    bool overflows = false;
    for (; at < json.token->bytes && text[at] >= '0' && text[at] <= '9'; at++) {
        overflows |= __builtin_mul_overflow(integer, 10, &integer);
        overflows |= __builtin_add_overflow(integer, text[at] - '0', &integer);
    }
    if (at == json.token->bytes) {
        return overflows ? (takt_value){.kind = TAKT_VALUE_DIGITS, .count = at, .text = text}
                         : takt_value_integer(is_negative ? -integer : integer);
    }
    double real = text[0] == 'N' ? NAN : is_negative ? -INFINITY : INFINITY;
    takt_json_double(json, &real);
    return takt_value_real(real);
}

/* A list or a dict is still empty. */
static takt_value start_of(takt_render *render, takt_json json)
{
    switch (json.kind) {
    case TAKT_JSON_ABSENT:
        return (takt_value){0};
    case TAKT_JSON_NULL:
        return (takt_value){.kind = TAKT_VALUE_NONE};
    case TAKT_JSON_BOOLEAN:
        return takt_value_boolean(json.token->text[0] == 't');
    case TAKT_JSON_NUMBER:
        return number_of(json);
    case TAKT_JSON_ARRAY:
        return takt_value_reserve(render, TAKT_VALUE_LIST, json.count);
    case TAKT_JSON_OBJECT:
        return takt_value_reserve(render, TAKT_VALUE_DICT, json.count);
    default:
        break;
    }
    if (!memchr(json.token->text, '\\', json.token->bytes)) {
        return takt_value_bytes(json.token->text + 1, json.token->bytes - 2, 0);
    }
    char *text = takt_render_take(render, json.token->bytes);
    return text ? takt_value_bytes(text, takt_json_decode(json, text), 0) : takt_value_text("");
}

takt_value takt_value_of_json(takt_render *render, takt_json json, uint16_t origin)
{
    struct {
        takt_value value;
        takt_json child; /* the item or key that is being read */
    } open[TAKT_VALUE_MAX_DEPTH];
    size_t depth = 0;
    while (render->status == TAKT_OK) {
        takt_value value = start_of(render, json);
        value.origin = origin;
        takt_json next = takt_json_first(json);
        while (!next.kind) {
            if (depth == 0) {
                return value;
            }
            takt_value parent = open[--depth].value;
            if (parent.kind == TAKT_VALUE_DICT) {
                takt_value key = start_of(render, open[depth].child);
                key.origin = origin;
                takt_dict_set(render, &parent, key, value);
            } else {
                takt_list_add(render, &parent, value);
            }
            value = parent;
            next = takt_json_next(open[depth].child);
        }
        if (has_room(render, depth)) {
            open[depth].value = value;
            open[depth++].child = next;
            json = value.kind == TAKT_VALUE_DICT ? takt_json_value(next) : next;
        }
    }
    return (takt_value){0};
}
