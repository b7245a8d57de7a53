/* Flags described by a table, from which both the parser and --help work. */
#ifndef TAKT_CLI_FLAGS_H
#define TAKT_CLI_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "takt_status.h"

/* With the type of the field that each fills. */
typedef enum flag_kind {
    FLAG_HEADING, /* no flag: the title of those below it, whose commands it gives */
    FLAG_SWITCH,  /* bool */
    FLAG_COUNT,   /* uint32_t or uint64_t */
    FLAG_REAL,    /* double, finite and not negative */
    FLAG_SIZE,    /* uint64_t bytes, from "512M" and the like */
    FLAG_SECONDS, /* uint32_t milliseconds */
    FLAG_TEXT,    /* const char * */
    FLAG_TEXTS,   /* const char *[most]: the flag may be repeated */
    FLAG_PATHS,   /* flag_paths: the flag may be repeated, and takes all the words or patterns after
                     it */
    FLAG_CHOICE,  /* uint32_t: the value of one of `choices` */
    FLAG_NAME,    /* const char *: one of `choices` */
    FLAG_LIST /* uint32_t: the bits of `choices` joined by commas; all, none and auto stand alone */
} flag_kind;

typedef struct flag_choice {
    const char *name; /* null ends the list */
    uint32_t value;
    const char *macro; /* the value in a header */
} flag_choice;

typedef struct flag {
    const char *name;
    const char *placeholder;
    flag_kind kind;
    size_t offset, bytes; /* of its field */
    const char *help;
    uint64_t least;
    uint64_t most; /* 0 for all that the field holds */
    const flag_choice *choices;
    unsigned commands; /* of a heading: a bit for each command that takes its flags */
    const char *macro; /* of a setting that a header has */
    unsigned use;      /* TAKT_USE_ */
} flag;

/* Rows of a table whose fields are those of a FLAG_TARGET. */
#define FLAG_GROUP(title, bits)                                                                    \
    {                                                                                              \
        .name = (title), .kind = FLAG_HEADING, .commands = (bits)                                  \
    }
#define FLAG(flag_name, value, type, field, ...)                                                   \
    {                                                                                              \
        .name = (flag_name), .placeholder = (value), .kind = FLAG_##type,                          \
        .offset = offsetof(FLAG_TARGET, field), .bytes = sizeof(((FLAG_TARGET *)0)->field),        \
        .help = __VA_ARGS__                                                                        \
    }

enum {
    MAX_FLAGS = 192,
    MAX_OPERANDS = 2,
    MAX_PATHS = 65536
};

typedef struct flag_path {
    const char *path;
    bool follows_flag; /* and not another path */
} flag_path;

typedef struct flag_paths {
    flag_path *items;
    uint32_t count;
} flag_paths;

typedef struct flag_parser {
    const flag *flags;
    size_t flag_count;
    const char *command;
    unsigned command_bit;
    unsigned most_operands;

    bool given[MAX_FLAGS];
    const char *operands[MAX_OPERANDS];
    unsigned operand_count;
} flag_parser;

/* Fills the fields of *target; texts point into `arguments`. The last of a repeated flag wins. */
takt_status flags_parse(flag_parser *parser, char **arguments, void *target, takt_error *error);

/* The first of these names, separated by spaces, that was given; or null. */
const char *flags_given(const flag_parser *parser, const char *names);

/* Narrows the parser's table to these names, separated by spaces, and adds a command's own flags
 * and their heading. The new table lies in `flags`. */
void flags_borrow(flag_parser *parser, flag flags[MAX_FLAGS], const char *names, const flag *own,
                  size_t own_count);

/* The bits of a field that is a switch, a number or a choice. */
uint64_t flag_bits(const flag *entry, const void *target);

/* Numbers that are not zero in *defaults are shown as the defaults. */
void flags_print_help(const flag_parser *parser, const void *defaults);

/* Reads a finite decimal number that is not negative; returns its end, or null if there is none. */
const char *read_real(const char *text, double *value);

/* Finds the word that was probably meant: offer each, then read `best`, which may be null. */
typedef struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *search, const char *word);

#endif
