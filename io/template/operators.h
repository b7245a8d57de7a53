/* What Jinja's operators, dots and square brackets do. */
#ifndef TAKT_IO_TEMPLATE_OPERATORS_H
#define TAKT_IO_TEMPLATE_OPERATORS_H

#include "io/template/value.h"

typedef enum takt_operator {
    TAKT_OPERATOR_EQUAL,
    TAKT_OPERATOR_UNEQUAL,
    TAKT_OPERATOR_LESS,
    TAKT_OPERATOR_AT_MOST,
    TAKT_OPERATOR_GREATER,
    TAKT_OPERATOR_AT_LEAST,
    TAKT_OPERATOR_IN,
    TAKT_OPERATOR_NOT_IN,
    TAKT_OPERATOR_JOIN,
    TAKT_OPERATOR_ADD,
    TAKT_OPERATOR_SUBTRACT,
    TAKT_OPERATOR_MULTIPLY,
    TAKT_OPERATOR_DIVIDE,
    TAKT_OPERATOR_FLOOR_DIVIDE,
    TAKT_OPERATOR_REMAINDER,
    TAKT_OPERATOR_POWER
} takt_operator;

takt_value takt_operate(takt_render *render, takt_operator operation, takt_value a, takt_value b);

/* `parent.key` and `parent[key]`, which differ only for the names of a dict's methods. */
takt_value takt_operate_attribute(takt_render *render, takt_value parent, takt_value key);
takt_value takt_operate_item(takt_render *render, takt_value parent, takt_value key);

/* `parent[start:stop:step]`; a bound may be none. */
takt_value takt_operate_slice(takt_render *render, takt_value parent, const takt_value bounds[3]);

/* In characters, for a string. */
uint32_t takt_value_length(takt_render *render, takt_value value);

/* The byte at which `part` first lies from `from` on, or last lies; -1 if nowhere. */
int64_t takt_string_find(takt_render *render, takt_value string, takt_value part, uint32_t from);
int64_t takt_string_find_last(takt_render *render, takt_value string, takt_value part);

#endif
