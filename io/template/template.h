/* The part of Jinja that chat templates use, with the settings of transformers. docs/templates.md
 * lists it. Nothing here recurses. */
#ifndef TAKT_IO_TEMPLATE_TEMPLATE_H
#define TAKT_IO_TEMPLATE_TEMPLATE_H

#include "io/template/value.h"

enum {
    TAKT_TEMPLATE_MAX_BYTES = 256 << 10
};

typedef struct takt_template takt_template;

/* The result lies in `memory`, needs nothing else, and never changes. TAKT_INVALID names the line.
 * A filter, test or method that takt lacks is refused only by a rendering that reaches it. */
takt_status takt_template_compile(const takt_template **compiled, const char *source, size_t bytes,
                                  takt_arena *memory, takt_error *error);

bool takt_template_has_generation_marks(const takt_template *compiled);

/* `variables` is a dict. The text lies in the rendering's scratch memory, and a failure names the
 * line. While a loop is on a dict that has a turn in its origin, what it writes has that turn. */
takt_value takt_template_render(const takt_template *compiled, takt_render *render,
                                takt_value variables);

#endif
