/* Values as text, the way Python's str, repr and json.dumps write them. */
#ifndef TAKT_IO_TEMPLATE_PRINT_H
#define TAKT_IO_TEMPLATE_PRINT_H

#include "io/template/value.h"

typedef struct takt_print_style {
    bool is_json, is_ascii, sorts_keys;
    /* Strings; or else one line, ", " and ": ". */
    takt_value indent, after_item, after_key;
} takt_print_style;

/* With a zeroed style, this is repr. */
takt_value takt_print(takt_render *render, takt_value value, const takt_print_style *style);

takt_value takt_print_string(takt_render *render, takt_value value);

/* As markup, with HTML's five characters escaped unless it is markup already. */
takt_value takt_print_escaped(takt_render *render, takt_value value);

#endif
