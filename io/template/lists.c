/* The methods and filters of lists and dicts, and the functions that make them. */
#include "io/template/builtin.h"
#include "io/template/operators.h"
#include "io/template/print.h"

enum {
    MAX_RANGE = 100000 /* as in Jinja's sandbox */
};

takt_value takt_builtin_follow(takt_render *render, takt_value item, takt_value path)
{
    if (path.kind != TAKT_VALUE_STRING) {
        return takt_value_is_set(path) ? takt_operate_item(render, item, path) : item;
    }
    for (uint32_t at = 0; at <= path.count && render->status == TAKT_OK; at++) {
        int64_t dot = takt_string_find(render, path, takt_value_text("."), at);
        takt_value key = takt_string_part(path, at, dot < 0 ? path.count : (uint32_t)dot);
        at += key.count;
        bool is_digit = key.count == 1 && key.text[0] >= '0' && key.text[0] <= '9';
        item =
            takt_operate_item(render, item, is_digit ? takt_value_integer(key.text[0] - '0') : key);
    }
    return item;
}

static takt_value length(takt_render *render, const takt_arguments *arguments)
{
    return takt_value_integer(takt_value_length(render, arguments->at[0]));
}

static takt_value list(takt_render *render, const takt_arguments *arguments)
{
    return takt_value_items(render, arguments->at[0]);
}

static takt_value item_at_end(takt_render *render, const takt_arguments *arguments)
{
    takt_value whole = arguments->at[0];
    whole = whole.kind == TAKT_VALUE_STRING ? whole : takt_value_items(render, whole);
    return takt_operate_item(render, whole, takt_value_integer(arguments->variant));
}

static takt_value reverse(takt_render *render, const takt_arguments *arguments)
{
    takt_value whole = arguments->at[0];
    takt_value bounds[3] = {
        {.kind = TAKT_VALUE_NONE}, {.kind = TAKT_VALUE_NONE}, takt_value_integer(-1)};
    if (whole.kind != TAKT_VALUE_STRING) {
        whole = takt_value_items(render, whole);
        whole.kind = TAKT_VALUE_GENERATOR;
    }
    return takt_operate_slice(render, whole, bounds);
}

/* The variant is the place of the items; the separator has the other. */
static takt_value join(takt_render *render, const takt_arguments *arguments)
{
    takt_value items = takt_value_items(render, arguments->at[arguments->variant]);
    takt_value separator = takt_print_string(render, arguments->at[1 - arguments->variant]);
    takt_value text = takt_value_text("");
    for (uint32_t i = 0; i < items.count && render->status == TAKT_OK; i++) {
        takt_value item = takt_builtin_follow(render, items.items[i], arguments->at[2]);
        takt_string_append(render, &text, i > 0 ? separator : takt_value_text(""));
        takt_string_append(render, &text, takt_print_string(render, item));
    }
    return text;
}

enum {
    KEYS,
    VALUES,
    PAIRS,
    PAIRS_FILTER
};

static takt_value members_of(takt_render *render, takt_value dict, int part)
{
    if (dict.kind != TAKT_VALUE_DICT) {
        if (part != PAIRS_FILTER || dict.kind != TAKT_VALUE_UNDEFINED) {
            takt_render_misuse(render, "list the members of", dict);
        }
        dict.count = 0;
    }
    takt_value members = takt_value_reserve(
        render, part == PAIRS_FILTER ? TAKT_VALUE_GENERATOR : TAKT_VALUE_LIST, dict.count);
    for (size_t i = 0; i < dict.count; i++) {
        takt_value pair = {.kind = TAKT_VALUE_TUPLE, .count = 2, .items = &dict.items[2 * i]};
        takt_list_add(render, &members, part >= PAIRS ? pair : pair.items[part]);
    }
    return members;
}

static takt_value members(takt_render *render, const takt_arguments *arguments)
{
    return members_of(render, arguments->at[0], arguments->variant);
}

static takt_value get(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    if (at[0].kind != TAKT_VALUE_DICT) {
        return takt_render_misuse(render, "call `get` on", at[0]);
    }
    const takt_value *found = takt_dict_find(render, at[0], at[1]);
    return found ? *found : at[2].kind ? at[2] : (takt_value){.kind = TAKT_VALUE_NONE};
}

/* Nothing can change a list or a dict, so it is its own copy. */
static takt_value copy(takt_render *render, const takt_arguments *arguments)
{
    takt_value whole = arguments->at[0];
    bool can = whole.kind == TAKT_VALUE_DICT || whole.kind == TAKT_VALUE_LIST;
    return can ? whole : takt_render_misuse(render, "copy", whole);
}

/* With the variant set, the place of the first match; else their count. */
static takt_value matches(takt_render *render, const takt_arguments *arguments)
{
    takt_value whole = arguments->at[0];
    takt_value part = arguments->at[1];
    int64_t count = 0;
    if (whole.kind == TAKT_VALUE_STRING && part.kind == TAKT_VALUE_STRING && part.count > 0) {
        for (int64_t at = 0; (at = takt_string_find(render, whole, part, (uint32_t)at)) >= 0;
             at += part.count, count++) {
            if (arguments->variant) {
                whole.count = (uint32_t)at;
                return takt_value_integer(takt_value_length(render, whole));
            }
        }
    } else if (takt_value_is_list(whole)) {
        for (uint32_t i = 0; i < whole.count && render->status == TAKT_OK; i++) {
            count += takt_value_equal(render, whole.items[i], part);
            if (arguments->variant && count > 0) {
                return takt_value_integer(i);
            }
        }
    } else {
        return takt_render_misuse(render, "search for that in", whole);
    }
    return arguments->variant ? takt_render_refuse(render, "`index` finds nothing")
                              : takt_value_integer(count);
}

/* What Jinja orders the items by. */
static takt_value keys_of(takt_render *render, takt_value items, takt_value minds_case,
                          takt_value path)
{
    takt_value keys = takt_value_reserve(render, TAKT_VALUE_LIST, items.count);
    for (uint32_t i = 0; i < items.count && render->status == TAKT_OK; i++) {
        takt_value key = takt_builtin_follow(render, items.items[i], path);
        bool folds = key.kind == TAKT_VALUE_STRING && !takt_value_truth(minds_case);
        takt_list_add(render, &keys, folds ? takt_builtin_lower(render, key) : key);
    }
    return keys;
}

static takt_value sort(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    takt_value items = takt_value_items(render, at[0]);
    return takt_list_sort(render, items, keys_of(render, items, at[2], at[3]),
                          takt_value_truth(at[1]));
}

static takt_value sort_dict(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    takt_value pairs = members_of(render, at[0], PAIRS);
    takt_value place = takt_value_integer(takt_value_spells(at[2], "value"));
    return takt_list_sort(render, pairs, keys_of(render, pairs, at[1], place),
                          takt_value_truth(at[3]));
}

static takt_value extreme(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    takt_value items = takt_value_items(render, at[0]);
    items = takt_list_sort(render, items, keys_of(render, items, at[1], at[2]), arguments->variant);
    return takt_operate_item(render, items, takt_value_integer(0));
}

static takt_value unique(takt_render *render, const takt_arguments *arguments)
{
    takt_value items = takt_value_items(render, arguments->at[0]);
    takt_value keys = keys_of(render, items, arguments->at[1], arguments->at[2]);
    takt_value kept = takt_value_reserve(render, TAKT_VALUE_GENERATOR, items.count);
    takt_value seen = keys;
    for (seen.count = 0; seen.count < keys.count && render->status == TAKT_OK; seen.count++) {
        if (!takt_operate(render, TAKT_OPERATOR_IN, keys.items[seen.count], seen).integer) {
            takt_list_add(render, &kept, items.items[seen.count]);
        }
    }
    return kept;
}

static takt_value sum(takt_render *render, const takt_arguments *arguments)
{
    takt_value items = takt_value_items(render, arguments->at[0]);
    takt_value total = arguments->at[2].kind ? arguments->at[2] : takt_value_integer(0);
    for (uint32_t i = 0; i < items.count && takt_render_spend(render, 1); i++) {
        total = takt_operate(render, TAKT_OPERATOR_ADD, total,
                             takt_builtin_follow(render, items.items[i], arguments->at[1]));
    }
    return total;
}

static takt_value cycle(takt_render *render, const takt_arguments *arguments)
{
    if (arguments->at[0].kind != TAKT_VALUE_LOOP || arguments->count < 2) {
        return takt_render_misuse(render, "call `cycle` so on", arguments->at[0]);
    }
    takt_value choice =
        arguments->at[1 + (arguments->at[0].loop->number - 1) % (arguments->count - 1)];
    return choice.kind == TAKT_VALUE_KEYWORD ? takt_render_misuse(render, "cycle over", choice)
                                             : choice;
}

static takt_value range(takt_render *render, const takt_arguments *arguments)
{
    const takt_value *at = arguments->at;
    takt_value bounds[3] = {at[1].kind ? at[0] : takt_value_integer(0), at[at[1].kind ? 1 : 0],
                            at[2].kind ? at[2] : takt_value_integer(1)};
    for (size_t i = 0; i < 3; i++) {
        if (!takt_value_is_whole(bounds[i]) || bounds[i].integer != (int32_t)bounds[i].integer) {
            return takt_render_misuse(render, "make such a range with", bounds[i]);
        }
    }
    int64_t step = bounds[2].integer;
    int64_t span = bounds[1].integer - bounds[0].integer;
    int64_t count = step == 0 ? INT64_MAX : (span + step + (step > 0 ? -1 : 1)) / step;
    if (count > MAX_RANGE) {
        return takt_render_refuse(render, "a range has more than %d numbers", MAX_RANGE);
    }
    takt_value numbers = takt_value_reserve(render, TAKT_VALUE_LIST, count > 0 ? (size_t)count : 0);
    for (int64_t i = 0; i < count; i++) {
        takt_list_add(render, &numbers, takt_value_integer(bounds[0].integer + i * step));
    }
    return numbers;
}

static takt_value make_dict(takt_render *render, const takt_arguments *arguments)
{
    bool has_start = arguments->count > 0 && arguments->at[0].kind != TAKT_VALUE_KEYWORD;
    takt_value start = has_start ? arguments->at[0] : (takt_value){.kind = TAKT_VALUE_DICT};
    takt_value pairs = start.kind == TAKT_VALUE_DICT ? members_of(render, start, PAIRS)
                                                     : takt_value_items(render, start);
    takt_value dict = takt_value_reserve(render, TAKT_VALUE_DICT, pairs.count + arguments->count);
    dict.origin = start.origin;
    for (uint32_t i = 0; i < pairs.count && render->status == TAKT_OK; i++) {
        takt_value pair = pairs.items[i];
        if (!takt_value_is_list(pair) || pair.count != 2) {
            return takt_render_misuse(render, "make a dict's member of", pair);
        }
        takt_dict_set(render, &dict, pair.items[0], pair.items[1]);
    }
    for (uint32_t i = has_start; i < arguments->count; i += 2) {
        takt_value key = arguments->at[i];
        if (key.kind != TAKT_VALUE_KEYWORD) {
            return takt_render_misuse(render, "make a dict's member of", key);
        }
        key.kind = TAKT_VALUE_STRING;
        takt_dict_set(render, &dict, key, arguments->at[i + 1]);
    }
    if (arguments->variant == TAKT_VALUE_DICT) {
        return dict;
    }
    takt_value space = takt_value_reserve(render, TAKT_VALUE_NAMESPACE, 1);
    takt_list_add(render, &space, dict);
    return space;
}

const takt_builtin *takt_list_builtins(void)
{
    static const takt_builtin table[] = {
        {"length", TAKT_AS_FILTER, 0, length, "self "},
        {"count", TAKT_AS_FILTER, 0, length, "self "},
        {"list", TAKT_AS_FILTER, 0, list, "self "},
        {"first", TAKT_AS_FILTER, 0, item_at_end, "self "},
        {"last", TAKT_AS_FILTER, -1, item_at_end, "self "},
        {"reverse", TAKT_AS_FILTER, 0, reverse, "self "},
        {"join", TAKT_AS_FILTER, 0, join, "self d attribute "},
        {"join", TAKT_AS_METHOD | TAKT_OF_TEXT, 1, join, "self items "},
        {"keys", TAKT_AS_METHOD, KEYS, members, "self "},
        {"values", TAKT_AS_METHOD, VALUES, members, "self "},
        {"items", TAKT_AS_METHOD, PAIRS, members, "self "},
        {"items", TAKT_AS_FILTER, PAIRS_FILTER, members, "self "},
        {"get", TAKT_AS_METHOD, 0, get, "self key default "},
        {"copy", TAKT_AS_METHOD, 0, copy, "self "},
        {"count", TAKT_AS_METHOD, false, matches, "self value "},
        {"index", TAKT_AS_METHOD, true, matches, "self value "},
        {"sort", TAKT_AS_FILTER, 0, sort, "self reverse case_sensitive attribute "},
        {"dictsort", TAKT_AS_FILTER, 0, sort_dict, "self case_sensitive by reverse "},
        {"min", TAKT_AS_FILTER, false, extreme, "self case_sensitive attribute "},
        {"max", TAKT_AS_FILTER, true, extreme, "self case_sensitive attribute "},
        {"unique", TAKT_AS_FILTER, 0, unique, "self case_sensitive attribute "},
        {"sum", TAKT_AS_FILTER, 0, sum, "self attribute start "},
        {"cycle", TAKT_AS_METHOD, 0, cycle, NULL},
        {"range", TAKT_AS_GLOBAL, 0, range, "start stop step "},
        {"dict", TAKT_AS_GLOBAL, TAKT_VALUE_DICT, make_dict, NULL},
        {"namespace", TAKT_AS_GLOBAL, TAKT_VALUE_NAMESPACE, make_dict, NULL},
        {0}};
    return table;
}
