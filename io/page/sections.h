/* The parts of a page, from its top to its end. One with nothing to say writes nothing. */
#ifndef TAKT_IO_PAGE_SECTIONS_H
#define TAKT_IO_PAGE_SECTIONS_H

#include "io/page/facts.h"

typedef void takt_section(takt_text *text, const takt_page_facts *facts);

/* run.c */
takt_section takt_section_run_verdict, takt_section_curves, takt_section_setup;

/* nights.c */
takt_section takt_section_night_verdict, takt_section_changes, takt_section_nights;

#endif
