#include "runtime/app/cli/arguments.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/app/cli/messages.h"
#include "runtime/app/run/words.h"

/* The lists come last, so that they crowd no other flag out. */
static const struct kept_flag {
    const char *name;
    const char *unless; /* any of these was given */
    bool is_for_eval;
} kept[] = {
    {"--data-format", "--data-format", true},
    {"--learn", "--learn", true},
    {"--chat-template", "--chat-template", true},
    {"--epochs", "--steps --epochs --more-steps --endless", false},
    {"--eval-every", "--eval-every", false},
    {"--eval-batches", "--eval-batches", false},
    {"--tensorboard", "--tensorboard", false},
    {"--eval-data", "--eval-data", false},
    {"--data", "--data", false},
};

typedef struct listing {
    char text[sizeof((takt_checkpoint_info *)0)->arguments];
    size_t length;
} listing;

static bool add(listing *to, const char *name, const char *value)
{
    size_t room = sizeof to->text - to->length;
    size_t length = (size_t)snprintf(to->text + to->length, room, "%s=%s\n", name, value);
    to->length += length < room ? length : 0;
    return length < room && !strchr(value, '\n');
}

static bool add_flag(listing *to, const flag *entry, const cli_options *options)
{
    const void *field = (const char *)options + entry->offset;
    uint64_t bits = flag_bits(entry, options);
    if (bits == 0) {
        return true;
    }
    if (entry->kind == FLAG_PATHS) {
        const flag_paths *paths = field;
        uint32_t added = 0;
        while (added < paths->count && add(to, entry->name, paths->items[added].path)) {
            added++;
        }
        return added == paths->count;
    }
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRIu64, bits);
    const char *value = entry->kind == FLAG_TEXT ? *(const char *const *)field : number;
    for (const flag_choice *choice = entry->choices; choice && choice->name; choice++) {
        value = choice->value == bits ? choice->name : value;
    }
    return add(to, entry->name, value);
}

const char *arguments_list(const cli_options *options)
{
    static listing all;
    const flag_parser *parser = &options->parser;
    all = (listing){0};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        const flag *entry = parser->flags;
        while (strcmp(entry->name, kept[i].name) != 0) {
            entry++;
        }
        size_t length = all.length;
        all.length = add_flag(&all, entry, options) ? all.length : length;
        all.text[all.length] = '\0';
    }
    return all.text;
}

static bool is_wanted(const flag_parser *given, const char *line)
{
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        size_t length = strlen(kept[i].name);
        if (strncmp(line, kept[i].name, length) == 0 && line[length] == '=') {
            return !flags_given(given, kept[i].unless) &&
                   (kept[i].is_for_eval || given->command_bit != COMMAND_EVAL);
        }
    }
    return false;
}

/* No flag turns validation off, so files that are gone must not keep a run from resuming. */
static void drop_missing_validation(cli_options *options)
{
    for (uint32_t i = 0; i < options->eval_data.count; i++) {
        const char *path = options->eval_data.items[i].path;
        if (!strpbrk(path, "*?[") && access(path, F_OK) != 0) {
            takt_error text = {0};
            explain(&text, "the checkpoint's --eval-data %s is gone, so this run has no validation",
                    path);
            takt_log log = messages_log(options->quiet);
            log.write(log.context, TAKT_LOG_NOTICE, text.message);
            options->eval_data.count = 0;
        }
    }
}

void arguments_inherit(cli_options *options, char *lines)
{
    const flag_parser given = options->parser;
    for (char *line = strsep(&lines, "\n"); line; line = strsep(&lines, "\n")) {
        takt_error ignored;
        if (is_wanted(&given, line)) {
            (void)flags_parse(&options->parser, (char *[]){line, NULL}, options, &ignored);
        }
    }
    if (!flags_given(&given, "--eval-data") && strcmp(given.command, "audit") != 0) {
        drop_missing_validation(options);
    }
    /* A run that has moved must not make folders where it used to be. */
    const char *events = options->config.tensorboard_folder;
    if (events && !flags_given(&given, "--tensorboard") &&
        (strcmp(given.command, "train") != 0 || access(events, W_OK) != 0)) {
        options->config.tensorboard_folder = NULL;
    }
    if (options->files.epochs > 0) {
        options->config.last_step = UINT64_MAX;
    }
}
