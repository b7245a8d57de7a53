/* A page's style sheet. */
#ifndef TAKT_IO_PAGE_STYLE_H
#define TAKT_IO_PAGE_STYLE_H

#include "arena/text.h"

void takt_page_style(takt_text *text);

#endif
