#include "io/template/operators.h"

#include <math.h>

#include "io/template/print.h"

int64_t takt_string_find(takt_render *render, takt_value string, takt_value part, uint32_t from)
{
    if (from > string.count || render->status != TAKT_OK) {
        return -1;
    }
    const char *found = memmem(string.text + from, string.count - from, part.text, part.count);
    int64_t at = found ? found - string.text : -1;
    takt_render_spend(render, 1 + ((found ? (uint32_t)at : string.count) - from + part.count) / 16);
    return at;
}

int64_t takt_string_find_last(takt_render *render, takt_value string, takt_value part)
{
    int64_t at = (int64_t)string.count - part.count;
    for (; at >= 0 && takt_render_spend(render, 1 + part.count / 64); at--) {
        if (memcmp(string.text + at, part.text, part.count) == 0) {
            return at;
        }
    }
    return -1;
}

uint32_t takt_value_length(takt_render *render, takt_value value)
{
    uint32_t length = 0;
    if (value.kind == TAKT_VALUE_STRING) {
        takt_render_spend(render, value.count / 16);
        for (uint32_t at = 0; at < value.count; at++) {
            length += (value.text[at] & 0xc0) != 0x80;
        }
    } else if (takt_value_is_list(value) || value.kind == TAKT_VALUE_DICT) {
        length = value.count;
    } else if (value.kind != TAKT_VALUE_UNDEFINED) {
        takt_render_misuse(render, "take the length of", value);
    }
    return length;
}

static bool contains(takt_render *render, takt_value whole, takt_value part)
{
    if (whole.kind == TAKT_VALUE_STRING) {
        if (part.kind != TAKT_VALUE_STRING) {
            takt_render_misuse(render, "search a string for", part);
        }
        return takt_string_find(render, whole, part, 0) >= 0;
    }
    if (whole.kind == TAKT_VALUE_DICT) {
        return takt_dict_find(render, whole, part) != NULL;
    }
    if (!takt_value_is_list(whole)) {
        if (whole.kind != TAKT_VALUE_UNDEFINED) {
            takt_render_misuse(render, "look inside", whole);
        }
        return false;
    }
    for (uint32_t i = 0; i < whole.count && render->status == TAKT_OK; i++) {
        if (takt_value_equal(render, whole.items[i], part)) {
            return true;
        }
    }
    return false;
}

static takt_value whole_arithmetic(takt_render *render, takt_operator operation, int64_t a,
                                   int64_t b)
{
    int64_t result = 1;
    bool overflows = false;
    if (operation == TAKT_OPERATOR_ADD) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (operation == TAKT_OPERATOR_SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (operation == TAKT_OPERATOR_MULTIPLY) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (operation == TAKT_OPERATOR_POWER) {
        for (int64_t i = 0; i < b && !overflows && takt_render_spend(render, 1); i++) {
            overflows = __builtin_mul_overflow(result, a, &result);
        }
    } else if (a == INT64_MIN && b == -1) {
        overflows = true;
    } else {
        bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
        result = operation == TAKT_OPERATOR_REMAINDER ? a % b + rounds_up * b : a / b - rounds_up;
    }
    return overflows ? takt_render_refuse(render, "an integer passes 64 bits")
                     : takt_value_integer(result);
}

static takt_value arithmetic(takt_render *render, takt_operator operation, takt_value a,
                             takt_value b)
{
    if (!takt_value_is_number(a) || !takt_value_is_number(b)) {
        return takt_render_misuse(render, "calculate with", takt_value_is_number(a) ? b : a);
    }
    double x = takt_value_as_real(a);
    double y = takt_value_as_real(b);
    if (y == 0 && operation >= TAKT_OPERATOR_DIVIDE && operation <= TAKT_OPERATOR_REMAINDER) {
        return takt_render_refuse(render, "it divides by zero");
    }
    if (takt_value_is_whole(a) && takt_value_is_whole(b) && operation != TAKT_OPERATOR_DIVIDE &&
        (operation != TAKT_OPERATOR_POWER || y >= 0)) {
        return whole_arithmetic(render, operation, a.integer, b.integer);
    }
    switch (operation) {
    case TAKT_OPERATOR_ADD:
        return takt_value_real(x + y);
    case TAKT_OPERATOR_SUBTRACT:
        return takt_value_real(x - y);
    case TAKT_OPERATOR_MULTIPLY:
        return takt_value_real(x * y);
    case TAKT_OPERATOR_DIVIDE:
        return takt_value_real(x / y);
    case TAKT_OPERATOR_POWER:
        return takt_render_refuse(render, "takt has `**` only for whole numbers");
    default:
        break;
    }
    double rest = fmod(x, y);
    rest += rest != 0 && (rest < 0) != (y < 0) ? y : 0;
    return takt_value_real(operation == TAKT_OPERATOR_REMAINDER ? rest : round((x - rest) / y));
}

static void extend(takt_render *render, takt_value *whole, takt_value part)
{
    if (part.kind == TAKT_VALUE_STRING) {
        takt_string_append(render, whole, part);
        return;
    }
    for (uint32_t i = 0; i < part.count && render->status == TAKT_OK; i++) {
        takt_list_add(render, whole, part.items[i]);
    }
}

static bool is_sequence(takt_value value)
{
    return value.kind == TAKT_VALUE_STRING || takt_value_is_list(value);
}

static takt_value add(takt_render *render, takt_value a, takt_value b)
{
    if (a.kind != b.kind) {
        return a.kind == TAKT_VALUE_STRING ? takt_render_misuse(render, "add a string and", b)
                                           : takt_render_misuse(render, "add a list and", b);
    }
    if (a.is_markup != b.is_markup) {
        a = takt_print_escaped(render, a);
        b = takt_print_escaped(render, b);
    }
    takt_value sum = a;
    if (a.kind != TAKT_VALUE_STRING) {
        sum = takt_value_reserve(render, a.kind, (uint64_t)a.count + b.count);
        extend(render, &sum, a);
    }
    extend(render, &sum, b);
    return sum;
}

static takt_value repeat(takt_render *render, takt_value part, int64_t times)
{
    uint64_t count = times > 0 && part.count > 0 ? takt_min((uint64_t)times, UINT32_MAX) : 0;
    takt_value whole = part.kind == TAKT_VALUE_STRING
                           ? takt_value_text("")
                           : takt_value_reserve(render, part.kind, count * part.count);
    for (uint64_t i = 0; i < count && render->status == TAKT_OK; i++) {
        extend(render, &whole, part);
    }
    return whole;
}

static takt_value fill_in(takt_render *render, takt_value format, takt_value values)
{
    bool is_tuple = values.kind == TAKT_VALUE_TUPLE;
    uint32_t count = is_tuple ? values.count : 1;
    uint32_t used = 0;
    takt_value text = takt_value_text("");
    for (uint32_t at = 0; at < format.count && render->status == TAKT_OK; at++) {
        int letter = format.text[at] != '%' ? '%' : ++at < format.count ? format.text[at] : '?';
        takt_value piece = takt_string_part(format, at, at + 1);
        if (letter != '%' && used < count) {
            takt_value value = is_tuple ? values.items[used] : values;
            if (letter != 's' && letter != 'r' &&
                (letter != 'd' || value.kind != TAKT_VALUE_INTEGER)) {
                return takt_render_refuse(render, "takt formats only with %%s, %%r and %%d");
            }
            piece = letter == 's' ? takt_print_string(render, value)
                                  : takt_print(render, value, &(takt_print_style){0});
        }
        used += letter != '%';
        takt_string_append(render, &text, used <= count ? piece : takt_value_text(""));
    }
    return used == count ? text : takt_render_refuse(render, "the format does not fit its values");
}

takt_value takt_operate(takt_render *render, takt_operator operation, takt_value a, takt_value b)
{
    switch (operation) {
    case TAKT_OPERATOR_EQUAL:
    case TAKT_OPERATOR_UNEQUAL:
        return takt_value_boolean(takt_value_equal(render, a, b) ==
                                  (operation == TAKT_OPERATOR_EQUAL));
    case TAKT_OPERATOR_LESS:
        return takt_value_boolean(takt_value_less(render, a, b));
    case TAKT_OPERATOR_GREATER:
        return takt_value_boolean(takt_value_less(render, b, a));
    case TAKT_OPERATOR_AT_MOST:
        return takt_value_boolean(takt_value_less(render, a, b) || takt_value_equal(render, a, b));
    case TAKT_OPERATOR_AT_LEAST:
        return takt_value_boolean(takt_value_less(render, b, a) || takt_value_equal(render, a, b));
    case TAKT_OPERATOR_IN:
    case TAKT_OPERATOR_NOT_IN:
        return takt_value_boolean(contains(render, b, a) == (operation == TAKT_OPERATOR_IN));
    case TAKT_OPERATOR_JOIN:
        a = takt_print_string(render, a);
        a.is_markup = false;
        takt_string_append(render, &a, takt_print_string(render, b));
        return a;
    default:
        break;
    }
    if (operation == TAKT_OPERATOR_ADD && is_sequence(a)) {
        return add(render, a, b);
    }
    if (operation == TAKT_OPERATOR_MULTIPLY && is_sequence(a) && takt_value_is_whole(b)) {
        return repeat(render, a, b.integer);
    }
    if (operation == TAKT_OPERATOR_MULTIPLY && is_sequence(b) && takt_value_is_whole(a)) {
        return repeat(render, b, a.integer);
    }
    if (operation == TAKT_OPERATOR_REMAINDER && a.kind == TAKT_VALUE_STRING) {
        return fill_in(render, a, b);
    }
    return arithmetic(render, operation, a, b);
}

static takt_value missing(takt_value key)
{
    bool is_name = key.kind == TAKT_VALUE_STRING;
    return is_name ? (takt_value){.count = key.count, .text = key.text} : (takt_value){0};
}

static takt_value of_loop(const takt_loop *loop, takt_value key)
{
    int64_t number = loop->number;
    const struct {
        char name[10];
        int64_t value;
    } counts[] = {{"index0", number - 1},
                  {"index", number},
                  {"length", loop->count},
                  {"revindex", loop->count - number + 1},
                  {"revindex0", loop->count - number},
                  {"depth", 1},
                  {"depth0", 0}};
    if (takt_value_spells(key, "first") || takt_value_spells(key, "last")) {
        return takt_value_boolean(number == (key.text[0] == 'f' ? 1 : loop->count));
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(counts); i++) {
        if (takt_value_spells(key, counts[i].name)) {
            return takt_value_integer(counts[i].value);
        }
    }
    if (takt_value_spells(key, "previtem") && number > 1) {
        return loop->items[number - 2];
    }
    bool has_next = takt_value_spells(key, "nextitem") && number < loop->count;
    return has_next ? loop->items[number] : missing(key);
}

/* In Jinja, `schema.items` is a dict's method even where the dict has such a key. */
static bool is_method(takt_value parent, takt_value key)
{
    return parent.kind == TAKT_VALUE_DICT &&
           (takt_value_spells(key, "items") || takt_value_spells(key, "keys") ||
            takt_value_spells(key, "values") || takt_value_spells(key, "get"));
}

takt_value takt_operate_attribute(takt_render *render, takt_value parent, takt_value key)
{
    return is_method(parent, key) ? (takt_value){.kind = TAKT_VALUE_BUILTIN}
                                  : takt_operate_item(render, parent, key);
}

/* The byte at which the character of that number starts. */
static uint32_t byte_of(takt_value string, int64_t index)
{
    uint32_t at = 0;
    for (; index > 0 && at < string.count; index--) {
        takt_string_next(string, &at);
    }
    return at;
}

takt_value takt_operate_item(takt_render *render, takt_value parent, takt_value key)
{
    if (parent.kind == TAKT_VALUE_DICT || parent.kind == TAKT_VALUE_NAMESPACE) {
        const takt_value *found =
            takt_dict_find(render, parent.kind == TAKT_VALUE_DICT ? parent : *parent.items, key);
        if (!found && is_method(parent, key)) {
            return (takt_value){.kind = TAKT_VALUE_BUILTIN};
        }
        return found ? *found : missing(key);
    }
    if (parent.kind == TAKT_VALUE_LOOP) {
        return of_loop(parent.loop, key);
    }
    if (parent.kind == TAKT_VALUE_UNDEFINED) {
        return takt_render_misuse(render, "look inside", parent);
    }
    if (!is_sequence(parent) || !takt_value_is_whole(key)) {
        return missing(key);
    }
    int64_t length = takt_value_length(render, parent);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length) {
        return missing(key);
    }
    return parent.kind == TAKT_VALUE_STRING
               ? takt_string_part(parent, byte_of(parent, index), byte_of(parent, index + 1))
               : parent.items[index];
}

static int64_t clamp(takt_value bound, int64_t usual, int64_t length, bool falls)
{
    if (!takt_value_is_whole(bound)) {
        return usual;
    }
    int64_t index = bound.integer < 0 ? bound.integer + length : bound.integer;
    return index < 0 ? -(int64_t)falls : index >= length ? length - falls : index;
}

takt_value takt_operate_slice(takt_render *render, takt_value parent, const takt_value bounds[3])
{
    for (size_t i = 0; i < 3; i++) {
        if (bounds[i].kind != TAKT_VALUE_NONE && !takt_value_is_whole(bounds[i])) {
            return takt_render_misuse(render, "slice at", bounds[i]);
        }
    }
    int64_t step = bounds[2].kind == TAKT_VALUE_NONE ? 1 : bounds[2].integer;
    if (!is_sequence(parent)) {
        return takt_render_misuse(render, "slice", parent);
    }
    if (step == 0 || step < INT32_MIN || step > INT32_MAX) {
        return takt_render_refuse(render, "a slice cannot have that step");
    }
    int64_t length = takt_value_length(render, parent);
    int64_t start = clamp(bounds[0], step < 0 ? length - 1 : 0, length, step < 0);
    int64_t stop = clamp(bounds[1], step < 0 ? -1 : length, length, step < 0);
    bool is_string = parent.kind == TAKT_VALUE_STRING;
    if (step == 1 && is_string) {
        return takt_string_part(parent, byte_of(parent, start),
                                byte_of(parent, stop > start ? stop : start));
    }
    if (step == 1) {
        parent.count = stop > start ? (uint32_t)(stop - start) : 0;
        parent.items = parent.count > 0 ? parent.items + start : NULL;
        return parent;
    }
    takt_value all = takt_value_items(render, parent);
    takt_value part =
        is_string ? takt_value_text("") : takt_value_reserve(render, parent.kind, all.count);
    for (int64_t i = start; (step < 0 ? i > stop : i < stop) && i < all.count; i += step) {
        if (is_string) {
            takt_string_append(render, &part, all.items[i]);
        } else {
            takt_list_add(render, &part, all.items[i]);
        }
    }
    return part;
}
