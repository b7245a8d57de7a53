#include "runtime/app/cli/flags.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

enum {
    LONGEST_WORD = 40,
    HELP_INDENT = 28,
    HELP_COLUMNS = 100
};

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    uint8_t table[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    size_t rows = strnlen(a, LONGEST_WORD);
    size_t columns = strnlen(b, LONGEST_WORD);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
                size_t ways[] = {table[i - 1][j] + 1U, table[i][j - 1] + 1U,
                                 table[i - 1][j - 1] + (size_t)(tolower(a[i - 1]) != b[j - 1]),
                                 swapped ? table[i - 2][j - 2] + 1U : best};
                for (size_t way = 0; way < COUNT_OF(ways); way++) {
                    best = ways[way] < best ? ways[way] : best;
                }
            }
            table[i][j] = (uint8_t)best;
        }
    }
    return table[rows][columns];
}

void suggestion_offer(suggestion *search, const char *word)
{
    size_t length = strlen(search->typed);
    size_t distance = edit_distance(search->typed, word);
    bool close = distance <= 1 + length / 7;
    bool begins = length >= 4 && strncmp(search->typed, word, length) == 0;
    bool extends = strlen(word) >= 5 && strncmp(search->typed, word, strlen(word)) == 0;
    if ((close || begins || extends) && (!search->best || distance < search->distance)) {
        search->best = word;
        search->distance = distance;
    }
}

const char *read_real(const char *text, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    bool decimal = (size_t)(end - text) <= strspn(text, "0123456789.eE+-");
    return end > text && decimal && isfinite(*value) && !signbit(*value) ? end : NULL;
}

static takt_status read_count(const flag *entry, const char *text, void *field, takt_error *error)
{
    uint64_t most = entry->bytes < sizeof(uint64_t) ? UINT32_MAX : UINT64_MAX;
    most = entry->most ? entry->most : most;
    char *end = NULL;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < entry->least) {
        return refuse(error, "%s %s: give a whole number, %" PRIu64 " or more", entry->name, text,
                      entry->least);
    }
    if (errno != 0 || value > most) {
        return refuse(error, "%s %s is too large; give at most %" PRIu64, entry->name, text, most);
    }
    memcpy(field, &value, entry->bytes);
    return TAKT_OK;
}

static takt_status read_size(const flag *entry, const char *text, uint64_t *bytes,
                             takt_error *error)
{
    static const char units[] = "kmgtp";
    double value = 0;
    const char *rest = read_real(text, &value);
    if (rest) {
        rest += *rest == ' ';
        const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
        if (unit) {
            value = ldexp(value, 10 * (int)(unit - units + 1));
            rest += strcasecmp(rest + 1, "ib") == 0 || strcasecmp(rest + 1, "i") == 0 ? 2 : 1;
        }
        rest += tolower((unsigned char)*rest) == 'b';
    }
    if (!rest || *rest || value < 1 || value >= 0x1p63) {
        return refuse(error, "%s %s: give a size such as 512M, 512MiB or 2g", entry->name, text);
    }
    *bytes = (uint64_t)value;
    return TAKT_OK;
}

static takt_status read_number(const flag *entry, const char *text, void *field, takt_error *error)
{
    double value = 0;
    const char *end = read_real(text, &value);
    if (entry->kind == FLAG_SECONDS) {
        if (!end || *end || value < 0.001 || value > 4e6) {
            return refuse(error, "%s %s: give seconds, from 0.001 to 4000000", entry->name, text);
        }
        *(uint32_t *)field = (uint32_t)lround(value * 1000);
        return TAKT_OK;
    }
    if (!end || *end) {
        return refuse(error, "%s %s: give a number, 0 or more, such as 0.1 or 3e-4", entry->name,
                      text);
    }
    *(double *)field = value;
    return TAKT_OK;
}

static void explain_choices(const flag *entry, takt_error *error)
{
    const char *separator = entry->kind == FLAG_LIST ? "any of " : "one of ";
    for (const flag_choice *choice = entry->choices; choice->name; choice++) {
        explain(error, "%s%s", separator, choice->name);
        separator = ", ";
    }
}

static bool stands_alone(const char *word)
{
    return strcmp(word, "all") == 0 || strcmp(word, "none") == 0 || strcmp(word, "auto") == 0;
}

static takt_status read_choices(const flag *entry, const char *text, void *field, takt_error *error)
{
    uint32_t value = 0;
    for (const char *word = text; word;) {
        size_t length = strcspn(word, entry->kind == FLAG_LIST ? "," : "");
        const flag_choice *choice = entry->choices;
        while (choice->name && (strncmp(choice->name, word, length) != 0 || choice->name[length])) {
            choice++;
        }
        if (!choice->name) {
            (void)refuse(error, "%s: '%.*s' is unknown; give ", entry->name, (int)length, word);
            explain_choices(entry, error);
            return TAKT_INVALID;
        }
        if (stands_alone(choice->name) && strchr(text, ',')) {
            return refuse(error, "%s %s: give '%s' by itself", entry->name, text, choice->name);
        }
        value |= choice->value;
        word = word[length] ? word + length + 1 + strspn(word + length + 1, " ") : NULL;
    }
    if (entry->kind == FLAG_NAME) {
        *(const char **)field = text;
    } else {
        *(uint32_t *)field = value;
    }
    return TAKT_OK;
}

static takt_status add_text(const flag *entry, const char *text, const char **texts,
                            takt_error *error)
{
    for (size_t i = 0; i < entry->most; i++) {
        if (!texts[i] || strcmp(texts[i], text) == 0) {
            texts[i] = text;
            return TAKT_OK;
        }
    }
    return refuse(error, "%s is given too often; give at most %" PRIu64, entry->name, entry->most);
}

static takt_status add_path(const flag *entry, flag_path path, flag_paths *paths, takt_error *error)
{
    if (paths->count == MAX_PATHS) {
        return refuse(error, "%s names more than %d files; join some of them", entry->name,
                      MAX_PATHS);
    }
    void *items = paths->items;
    takt_status status =
        items ? TAKT_OK : map_scratch(&items, MAX_PATHS * sizeof path, entry->name, error);
    if (status == TAKT_OK) {
        paths->items = items;
        paths->items[paths->count++] = path;
    }
    return status;
}

static takt_status read_value(const flag *entry, const char *text, void *field, takt_error *error)
{
    if (entry->kind == FLAG_SWITCH) {
        *(bool *)field = true;
        return text ? refuse(error, "%s takes no value; drop '=%s'", entry->name, text) : TAKT_OK;
    }
    if (!text || !*text) {
        return refuse(error, "%s needs a value: %s %s", entry->name, entry->name,
                      entry->placeholder);
    }
    switch (entry->kind) {
    case FLAG_COUNT:
        return read_count(entry, text, field, error);
    case FLAG_REAL:
    case FLAG_SECONDS:
        return read_number(entry, text, field, error);
    case FLAG_SIZE:
        return read_size(entry, text, field, error);
    case FLAG_TEXTS:
        return add_text(entry, text, field, error);
    case FLAG_PATHS:
        return add_path(entry, (flag_path){text, true}, field, error);
    case FLAG_TEXT:
        *(const char **)field = text;
        return TAKT_OK;
    default:
        return read_choices(entry, text, field, error);
    }
}

static bool applies(const flag_parser *parser, const flag *entry)
{
    while (entry->kind != FLAG_HEADING) {
        entry--;
    }
    return (entry->commands & parser->command_bit) != 0;
}

static const flag *find_flag(const flag_parser *parser, const char *argument, takt_error *error)
{
    char name[LONGEST_WORD * 2];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    suggestion search = {.typed = name};
    bool elsewhere = false;
    for (const flag *entry = parser->flags; entry < parser->flags + parser->flag_count; entry++) {
        if (entry->kind == FLAG_HEADING) {
            continue;
        }
        if (!applies(parser, entry)) {
            elsewhere = elsewhere || strcmp(entry->name, name) == 0;
        } else if (strcmp(entry->name, name) == 0) {
            return entry;
        } else {
            suggestion_offer(&search, entry->name);
        }
    }
    (void)refuse(error, "%s is not a flag of 'takt %s'; ", name, parser->command);
    if (search.best && !elsewhere) {
        explain(error, "did you mean %s?", search.best);
    } else {
        explain(error, "see 'takt %s --help'", parser->command);
    }
    return NULL;
}

takt_status flags_parse(flag_parser *parser, char **arguments, void *target, takt_error *error)
{
    assert(parser->flag_count <= MAX_FLAGS && parser->flags[0].kind == FLAG_HEADING);
    bool only_operands = false;
    takt_status status = TAKT_OK;
    for (; *arguments && status == TAKT_OK; arguments++) {
        const char *argument = *arguments;
        if (only_operands || argument[0] != '-') {
            if (parser->operand_count == parser->most_operands || !*argument) {
                return refuse(error, "'takt %s' did not expect '%s'; see 'takt %s --help'",
                              parser->command, argument, parser->command);
            }
            parser->operands[parser->operand_count++] = argument;
            continue;
        }
        if (strcmp(argument, "--") == 0) {
            only_operands = true;
            continue;
        }
        const flag *entry = find_flag(parser, argument, error);
        if (!entry) {
            return TAKT_INVALID;
        }
        const char *value = strchr(argument, '=');
        if (value) {
            value++;
        } else if (entry->kind != FLAG_SWITCH && arguments[1] &&
                   strncmp(arguments[1], "--", 2) != 0) {
            value = *++arguments;
        }
        parser->given[entry - parser->flags] = true;
        void *field = (char *)target + entry->offset;
        status = read_value(entry, value, field, error);
        while (status == TAKT_OK && entry->kind == FLAG_PATHS && arguments[1] &&
               arguments[1][0] != '-') {
            status = add_path(entry, (flag_path){*++arguments, false}, field, error);
        }
    }
    return status;
}

const char *flags_given(const flag_parser *parser, const char *names)
{
    while (*names) {
        size_t length = strcspn(names, " ");
        for (size_t i = 0; i < parser->flag_count; i++) {
            const char *name = parser->flags[i].name;
            if (parser->given[i] && strncmp(name, names, length) == 0 && !name[length]) {
                return name;
            }
        }
        names += length + (names[length] == ' ');
    }
    return NULL;
}

void flags_borrow(flag_parser *parser, flag flags[MAX_FLAGS], const char *names, const flag *own,
                  size_t own_count)
{
    const flag *heading = parser->flags;
    size_t count = 0;
    for (size_t i = 0; i < parser->flag_count; i++) {
        const flag *entry = &parser->flags[i];
        heading = entry->kind == FLAG_HEADING ? entry : heading;
        parser->given[i] = true;
        if (heading->commands & parser->command_bit && flags_given(parser, names)) {
            flags[count++] = *heading;
            flags[count++] = *entry;
        }
        parser->given[i] = false;
    }
    memcpy(&flags[count], own, own_count * sizeof *own);
    parser->flags = flags;
    parser->flag_count = count + own_count;
}

uint64_t flag_bits(const flag *entry, const void *target)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)target + entry->offset,
           entry->bytes < sizeof bits ? entry->bytes : sizeof bits);
    return bits;
}

static double number_in(const flag *entry, const void *target)
{
    return entry->kind == FLAG_REAL      ? *(const double *)((const char *)target + entry->offset)
           : entry->kind == FLAG_COUNT   ? (double)flag_bits(entry, target)
           : entry->kind == FLAG_SECONDS ? (double)flag_bits(entry, target) / 1000
                                         : 0;
}

static void print_flag(const flag *entry, const void *defaults)
{
    takt_error text = {0};
    double number = number_in(entry, defaults);
    bool is_plain = number > 0 && number < 1e19;
    const char *remark = strstr(entry->help, " (default ");
    explain(&text, "%.*s", remark ? (int)(remark - entry->help) : INT_MAX, entry->help);
    for (const flag_choice *choice = entry->choices; choice && choice->name; choice++) {
        if (choice == entry->choices) {
            explain(&text, "; ");
            explain_choices(entry, &text);
        }
        if (choice->macro && choice->value == flag_bits(entry, defaults)) {
            explain(&text, " (default %s)", choice->name);
        }
    }
    if (is_plain) {
        explain(&text, " (default %g)", number);
    } else if (remark) {
        explain(&text, "%s", remark);
    }
    int column = printf("  %s %s", entry->name, entry->placeholder ? entry->placeholder : "");
    for (const char *word = text.message; *word;) {
        int length = (int)strcspn(word, " ");
        if (column + 1 + length > HELP_COLUMNS) {
            column = printf("\n") - 1;
        }
        column +=
            printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, word);
        word += length + (word[length] == ' ');
    }
    printf("\n");
}

void flags_print_help(const flag_parser *parser, const void *defaults)
{
    const char *heading = "";
    for (const flag *entry = parser->flags; entry < parser->flags + parser->flag_count; entry++) {
        if (!applies(parser, entry)) {
            continue;
        }
        if (entry->kind != FLAG_HEADING) {
            print_flag(entry, defaults);
        } else if (strcmp(entry->name, heading) != 0) {
            heading = entry->name;
            printf("\n%s\n", heading);
        }
    }
}
