#include "io/template/call.h"

#include "io/template/print.h"

/* The filters that call another builtin for each item. */
enum {
    MAPS = 1,
    REJECTS = 2,
    BY_ATTRIBUTE = 4
};

const takt_builtin *takt_builtin_find(takt_value name, unsigned use)
{
    static const takt_builtin of_each[] = {
        {"map", TAKT_AS_FILTER, MAPS, NULL, NULL},
        {"select", TAKT_AS_FILTER, 0, NULL, NULL},
        {"reject", TAKT_AS_FILTER, REJECTS, NULL, NULL},
        {"selectattr", TAKT_AS_FILTER, BY_ATTRIBUTE, NULL, NULL},
        {"rejectattr", TAKT_AS_FILTER, REJECTS | BY_ATTRIBUTE, NULL, NULL},
        {0}};
    const takt_builtin *tables[] = {takt_scalar_builtins(), takt_string_builtins(),
                                    takt_list_builtins(), of_each};
    for (size_t i = 0; i < TAKT_COUNT_OF(tables); i++) {
        for (const takt_builtin *row = tables[i]; row->name; row++) {
            if ((row->uses & use) && takt_value_spells(name, row->name)) {
                return row;
            }
        }
    }
    return NULL;
}

takt_value takt_builtin_lacking(takt_render *render, takt_value name, unsigned use)
{
    name = takt_print_string(render, name);
    const char *kind = use == TAKT_AS_FILTER ? "filter" : use == TAKT_AS_TEST ? "test" : "method";
    return takt_render_refuse(render, "takt does not have the %s `%.*s`", kind,
                              takt_string_shown(name, 60), name.text);
}

/* The place of the parameter with that name; with no such name, the count of all. */
static uint32_t place_of(const char *parameters, const char *name, size_t bytes)
{
    uint32_t place = 0;
    for (const char *end = NULL; (end = strchr(parameters, ' ')); parameters = end + 1, place++) {
        if ((size_t)(end - parameters) == bytes && memcmp(parameters, name, bytes) == 0) {
            break;
        }
    }
    return place;
}

static takt_value call_plain(takt_render *render, const takt_builtin *builtin, unsigned use,
                             takt_value *arguments, uint32_t count)
{
    if ((builtin->uses & TAKT_OF_TEXT) && arguments[0].kind != TAKT_VALUE_STRING) {
        if (use == TAKT_AS_METHOD) {
            return takt_render_misuse(render, "call a method of strings on", arguments[0]);
        }
        arguments[0] = takt_print_string(render, arguments[0]);
    }
    takt_value placed[TAKT_BUILTIN_MAX_PARAMETERS] = {0};
    takt_arguments given = {builtin->parameters ? placed : arguments, count, builtin->variant};
    uint32_t most = builtin->parameters ? place_of(builtin->parameters, "", 0) : 0;
    for (uint32_t i = 0; builtin->parameters && i < count; i++) {
        uint32_t place = i;
        if (arguments[i].kind == TAKT_VALUE_KEYWORD) {
            place = place_of(builtin->parameters, arguments[i].text, arguments[i].count);
            i++;
        }
        if (place >= most) {
            return takt_render_refuse(render, "takt's `%s` does not take these arguments",
                                      builtin->name);
        }
        placed[place] = arguments[i];
    }
    return builtin->run(render, &given);
}

static takt_value keyword(const takt_value *arguments, uint32_t count, const char *name)
{
    for (uint32_t i = 0; i + 1 < count; i++) {
        takt_value spelt = takt_value_bytes(arguments[i].text, arguments[i].count, 0);
        if (arguments[i].kind == TAKT_VALUE_KEYWORD && takt_value_spells(spelt, name)) {
            return arguments[i + 1];
        }
    }
    return (takt_value){0};
}

/* After the items may come a path, and then a builtin's name and its arguments. The name's place
 * is reused for each item. */
static takt_value call_for_each(takt_render *render, int variant, takt_value *arguments,
                                uint32_t count)
{
    takt_value items = takt_value_truth(arguments[0]) ? takt_value_items(render, arguments[0])
                                                      : (takt_value){.kind = TAKT_VALUE_LIST};
    unsigned use = variant & MAPS ? TAKT_AS_FILTER : TAKT_AS_TEST;
    uint32_t name_at = variant & BY_ATTRIBUTE ? 2 : 1;
    takt_value path = name_at == 2 && count > 1 ? arguments[1] : (takt_value){0};
    takt_value fallback = {0};
    const takt_builtin *each = NULL;
    if ((variant & MAPS) && count > 1 && arguments[1].kind == TAKT_VALUE_KEYWORD) {
        path = keyword(arguments, count, "attribute");
        fallback = keyword(arguments, count, "default");
    } else if (count > name_at && items.count > 0) {
        takt_render_spend(render, 64);
        each = takt_builtin_find(arguments[name_at], use);
        if (!each || !each->run) {
            return takt_builtin_lacking(render, arguments[name_at], use);
        }
    }
    takt_value results = takt_value_reserve(render, TAKT_VALUE_GENERATOR, items.count);
    for (uint32_t i = 0; i < items.count && takt_render_spend(render, 4); i++) {
        takt_value result = takt_builtin_follow(render, items.items[i], path);
        if (each) {
            arguments[name_at] = result;
            result = call_plain(render, each, use, arguments + name_at, count - name_at);
        }
        if (variant & MAPS) {
            takt_list_add(render, &results,
                          !result.kind && takt_value_is_set(fallback) ? fallback : result);
        } else if (takt_value_truth(result) == !(variant & REJECTS)) {
            takt_list_add(render, &results, items.items[i]);
        }
    }
    return results;
}

takt_value takt_builtin_call(takt_render *render, const takt_builtin *builtin, unsigned use,
                             takt_value *arguments, uint32_t count)
{
    return builtin->run ? call_plain(render, builtin, use, arguments, count)
                        : call_for_each(render, builtin->variant, arguments, count);
}
