/* Finding a builtin by its name, and calling it. */
#ifndef TAKT_IO_TEMPLATE_CALL_H
#define TAKT_IO_TEMPLATE_CALL_H

#include "io/template/builtin.h"

/* `use` is one TAKT_AS_ value. Null if takt has none. */
const takt_builtin *takt_builtin_find(takt_value name, unsigned use);

/* Refuses the builtin of that name, which takt does not have. */
takt_value takt_builtin_lacking(takt_render *render, takt_value name, unsigned use);

takt_value takt_builtin_call(takt_render *render, const takt_builtin *builtin, unsigned use,
                             takt_value *arguments, uint32_t count);

#endif
