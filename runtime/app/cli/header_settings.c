#include "runtime/app/cli/header_settings.h"

#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/literal.h"
#include "runtime/app/run/words.h"
#include "takt_settings.h"

enum {
    LONGEST_REMARK = 46
};

static void print_real(const char *name, double value, const char *remark)
{
    int columns = header_define(name);
    header_remark(columns + literal_real(value), remark);
}

static void print_text(const char *name, const char *text, size_t bytes)
{
    (void)header_define(name);
    (void)literal_text(text, bytes);
    printf("\n");
}

static void print_field(void *context, const char *field, double value)
{
    bool *has_begun = context;
    printf("%s \\\n    SET(%s, ", *has_begun ? "" : "#define TAKT_SHAPE_FIELDS(SET)", field);
    (void)literal_real(value);
    printf(")");
    *has_begun = true;
}

/* What only a model's folder can say. */
static void print_rest_of_shape(const cli_options *options)
{
    const takt_llama_shape *shape = &options->shape;
    if (shape->rope_factor != 0) {
        print_real("ROPE_FACTOR", shape->rope_factor, "rotary scaling");
        print_real("ROPE_LOW_FREQUENCY_FACTOR", shape->rope_low_frequency_factor, NULL);
        print_real("ROPE_HIGH_FREQUENCY_FACTOR", shape->rope_high_frequency_factor, NULL);
        header_count("ROPE_ORIGINAL_POSITIONS", shape->rope_original_positions, NULL);
    }
    bool has_fields = false;
    takt_llama_shape_visit(shape, print_field, &has_fields);
    printf("%s", has_fields ? "\n" : "");
    if (shape->has_padding) {
        header_count("PADDING_TOKEN", shape->padding_token, "its embedding gets no gradient");
    }
    header_count("POSITIONS", shape->max_positions, "only for exports");
    if (shape->has_begin) {
        header_count("BEGIN_TOKEN", shape->begin_token, NULL);
    }
    for (uint32_t i = 0; i < shape->end_token_count; i++) {
        printf("%s%u%s", i ? ", " : "#define TAKT_END_TOKENS ", shape->end_tokens[i],
               i + 1 < shape->end_token_count ? "" : "\n");
    }
}

/* What a header says beside a flag's own macro. */
static void print_extras(const cli_options *options, const char *name)
{
    const takt_config *config = &options->config;
    bool is_night = options->parser.command_bit == COMMAND_TUNE;
    if (strcmp(name, "--rope-theta") == 0 && !is_night) {
        print_rest_of_shape(options);
    } else if (strcmp(name, "--schedule") == 0 && config->schedule_csv && !options->freeze) {
        print_text("SCHEDULE_CSV", config->schedule_csv, config->schedule_csv_bytes);
    } else if (strcmp(name, "--checkpoint-dir") == 0 && config->numbers_runs) {
        header_count("NUMBER_RUNS", 1, "saves in takt-runs/N; or set TAKT_CHECKPOINT_DIR");
    } else if (strcmp(name, "--timeout") == 0 && config->trace && !is_night) {
        header_count("TRACE", 1, "the arena keeps the times of a step's jobs");
    }
}

/* All that decides a run's result is written, so that a later default cannot change it. A night
 * chooses for the model, the data and the CPU that it finds. */
static bool is_written(const cli_options *options, const flag *entry)
{
    const takt_config *config = &options->config;
    if (options->parser.command_bit == COMMAND_TUNE) {
        return flags_given(&options->parser, entry->name) || strcmp(entry->name, "--threads") == 0;
    }
    if ((strcmp(entry->name, "--steps") == 0 &&
         (config->more_steps || options->endless || options->files.epochs)) ||
        (strcmp(entry->name, "--lr") == 0 && config->recipe.learning_rate == TAKT_AUTO_RATE) ||
        (strcmp(entry->name, "--warmup") == 0 && config->recipe.warmup_steps == TAKT_AUTO_WARMUP) ||
        (strcmp(entry->name, "--schedule") == 0 && options->freeze) ||
        (strcmp(entry->name, "--checkpoint-dir") == 0 && config->numbers_runs)) {
        return false;
    }
    return flags_given(&options->parser, entry->name) || entry->use == TAKT_USE_RECIPE ||
           (flag_bits(entry, options) != 0 && entry->use != TAKT_USE_SAVED);
}

void header_check_flags(const cli_options *options)
{
    /* What a header implies, and what is about the header itself. */
    static const char needless[] = " --resume --seal --format --freeze --columns ";
    const flag_parser *parser = &options->parser;
    for (size_t i = 0; i < parser->flag_count; i++) {
        takt_error text = {0};
        explain(&text, " %s ", parser->flags[i].name);
        if (parser->given[i] && !parser->flags[i].macro && !strstr(needless, text.message)) {
            (void)refuse(&text, "the firmware has no counterpart of %s, and will run without it",
                         parser->flags[i].name);
            options->config.log.write(options->config.log.context, TAKT_LOG_NOTICE, text.message);
        }
    }
}

static bool is_one_bit(uint64_t bits)
{
    return (bits & (bits - 1)) == 0;
}

static int print_choices(const flag *entry, uint64_t value)
{
    int columns = 0;
    bool joins = entry->kind == FLAG_LIST && !is_one_bit(value);
    for (const flag_choice *choice = entry->choices; choice->name; choice++) {
        if (joins ? is_one_bit(choice->value) && (value & choice->value) : choice->value == value) {
            columns += printf("%s%s", !joins ? "" : columns ? " | " : "(", choice->macro);
        }
    }
    return columns + printf("%s", joins ? ")" : "");
}

static int print_paths(const flag_paths *paths)
{
    int columns = 0;
    for (uint32_t i = 0; i < paths->count; i++) {
        printf("%s", i ? ", \\\n    " : "");
        columns = literal_text(paths->items[i].path, strlen(paths->items[i].path));
    }
    return columns;
}

static int print_value(const cli_options *options, const flag *entry)
{
    const void *field = (const char *)options + entry->offset;
    const char *const *texts = field;
    int columns = 0;
    switch (entry->kind) {
    case FLAG_REAL:
        return literal_real(*(const double *)field);
    case FLAG_PATHS:
        return print_paths(field);
    case FLAG_CHOICE:
    case FLAG_LIST:
        return print_choices(entry, flag_bits(entry, options));
    case FLAG_TEXT:
    case FLAG_TEXTS:
        for (size_t i = 0; i < entry->bytes / sizeof *texts && texts[i]; i++) {
            columns += printf("%s", i ? ", " : "");
            columns += literal_text(texts[i], strlen(texts[i]));
        }
        return columns;
    default:
        return literal_count(flag_bits(entry, options));
    }
}

void header_print_run(const cli_options *options)
{
    const flag_parser *parser = &options->parser;
    const char *group = "";
    const char *printed = "";
    for (const flag *entry = parser->flags; entry < parser->flags + parser->flag_count; entry++) {
        group = entry->kind == FLAG_HEADING ? entry->name : group;
        if (!entry->macro) {
            continue;
        }
        bool written = is_written(options, entry);
        if (strcmp(group, printed) != 0 &&
            (written || (strcmp(group, "Checkpoints") == 0 && options->config.numbers_runs))) {
            header_heading(printed = group);
        }
        if (written) {
            int columns = printf("#define %s ", entry->macro);
            columns += print_value(options, entry);
            bool is_short = strlen(entry->help) <= LONGEST_REMARK && !strstr(entry->help, "--");
            header_remark(columns, is_short ? entry->help : NULL);
        }
        print_extras(options, entry->name);
    }
}
