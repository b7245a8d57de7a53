/* Compiling an expression to code that leaves its value on the stack. */
#ifndef TAKT_IO_TEMPLATE_EXPRESSION_H
#define TAKT_IO_TEMPLATE_EXPRESSION_H

#include "io/template/emitter.h"

enum {
    TAKT_EXPRESSION_TUPLE = 1,  /* `a, b` is one */
    TAKT_EXPRESSION_NO_IF = 2,  /* it ends before an `if` */
    TAKT_EXPRESSION_FILTERS = 4 /* it starts with the name of a filter, for what is on the stack */
};

/* Stops before the first word that cannot go on with it. */
void takt_compile_expression(takt_emitter *emitter, unsigned options);

#endif
