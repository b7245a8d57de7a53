/* A function that templates can call: a filter, a test, a method or a global one. */
#ifndef TAKT_IO_TEMPLATE_BUILTIN_H
#define TAKT_IO_TEMPLATE_BUILTIN_H

#include "io/template/value.h"

enum {
    TAKT_BUILTIN_MAX_PARAMETERS = 6
};

/* How it is called. A row may serve in several ways. */
enum {
    TAKT_AS_FILTER = 1,
    TAKT_AS_TEST = 2,
    TAKT_AS_METHOD = 4,
    TAKT_AS_GLOBAL = 8,
    TAKT_OF_TEXT = 16 /* a method of strings, or a filter that makes a string of its subject */
};

/* The subject of a filter, test or method is at[0]. */
typedef struct takt_arguments {
    const takt_value *at;
    uint32_t count; /* where the builtin has no `parameters`; keywords count too */
    int variant;
} takt_arguments;

typedef struct takt_builtin {
    const char *name; /* null after a table's last row */
    unsigned uses;
    int variant;
    takt_value (*run)(takt_render *render, const takt_arguments *arguments);
    /* Their names, each followed by a space; one that is not given is undefined. With null, the
     * arguments are passed as they come. */
    const char *parameters;
} takt_builtin;

/* The tables of strings.c, lists.c and scalars.c. */
const takt_builtin *takt_string_builtins(void);
const takt_builtin *takt_list_builtins(void);
const takt_builtin *takt_scalar_builtins(void);

/* What a path such as "function.name" leads to; the item itself where the path is not set. */
takt_value takt_builtin_follow(takt_render *render, takt_value item, takt_value path);

takt_value takt_builtin_lower(takt_render *render, takt_value string);

#endif
