#include "io/format/lora.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

takt_lora takt_lora_complete(takt_lora lora)
{
    if (lora.rank > 0) {
        lora.alpha = lora.alpha == 0 ? 2.0 * lora.rank : lora.alpha;
        lora.targets = lora.targets ? lora.targets : TAKT_LORA_ALL;
    }
    return lora;
}

takt_lora takt_lora_of(const takt_lora_record *record)
{
    return (takt_lora){record->rank, record->is_rslora, record->alpha,
                       record->rank > 0 ? record->targets : NULL};
}

double takt_lora_scale(const takt_lora *lora)
{
    return takt_lora_complete(*lora).alpha / (lora->is_rslora ? sqrt(lora->rank) : lora->rank);
}

takt_lora_name takt_lora_name_of(const char *text)
{
    return (takt_lora_name){text, strlen(text)};
}

bool takt_lora_next(const char *targets, takt_lora_name *target)
{
    const char *start = target->text ? target->text + target->length : targets;
    start += strspn(start, ", ");
    *target = (takt_lora_name){start, strcspn(start, ", ")};
    return target->length > 0;
}

bool takt_lora_is(takt_lora_name name, const char *text)
{
    return strlen(text) == name.length && memcmp(text, name.text, name.length) == 0;
}

bool takt_lora_lists(const char *targets, takt_lora_name name)
{
    for (takt_lora_name target = {0}; takt_lora_next(targets, &target);) {
        if (target.length == name.length && takt_lora_matches(target, name)) {
            return true;
        }
    }
    return false;
}

bool takt_lora_matches(takt_lora_name target, takt_lora_name module)
{
    if (target.length > module.length) {
        return false;
    }
    const char *end = module.text + (module.length - target.length);
    return (end == module.text || end[-1] == '.') && memcmp(end, target.text, target.length) == 0;
}

takt_lora_name takt_lora_module_of(const char *weight)
{
    static const char ending[] = ".weight";
    size_t length = strlen(weight);
    size_t cut = sizeof ending - 1;
    bool cuts = length > cut && strcmp(weight + length - cut, ending) == 0;
    return (takt_lora_name){weight, cuts ? length - cut : length};
}

takt_lora_name takt_lora_last(takt_lora_name module)
{
    takt_lora_name last = {module.text + module.length, 0};
    while (last.length < module.length && last.text[-1] != '.') {
        last = (takt_lora_name){last.text - 1, last.length + 1};
    }
    return last;
}

takt_lora_name takt_lora_parent(takt_lora_name module)
{
    size_t rest = module.length - takt_lora_last(module).length;
    return (takt_lora_name){module.text, rest - (rest > 0)};
}

bool takt_lora_is_of_experts(takt_lora_name module)
{
    return takt_lora_is(takt_lora_last(takt_lora_parent(module)), TAKT_LORA_EXPERTS) &&
           takt_lora_lists(TAKT_LORA_GATE_UP "," TAKT_LORA_GATE "," TAKT_LORA_UP "," TAKT_LORA_DOWN,
                           takt_lora_last(module));
}

takt_lora takt_lora_of_module(takt_lora lora, takt_lora_name module)
{
    lora = takt_lora_complete(lora);
    if (takt_lora_matches(takt_lora_name_of(TAKT_LORA_EXPERTS "." TAKT_LORA_GATE), module)) {
        lora.rank *= 2;
        lora.alpha *= 2;
    }
    return lora;
}

bool takt_lora_add(char *targets, size_t bytes, takt_lora_name name)
{
    size_t used = strlen(targets);
    if (takt_lora_lists(targets, name)) {
        return true;
    }
    if (used + 1 + name.length >= bytes) {
        return false;
    }
    (void)snprintf(targets + used, bytes - used, "%s%.*s", used ? "," : "", (int)name.length,
                   name.text);
    return true;
}
