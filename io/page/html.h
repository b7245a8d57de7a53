/* Text and numbers on a page, whatever the locale. */
#ifndef TAKT_IO_PAGE_HTML_H
#define TAKT_IO_PAGE_HTML_H

#include "arena/text.h"
#include "io/format/json_log.h"

/* Markup of takt's own. */
void takt_html(takt_text *text, const char *markup);

/* Users' text, of which about the first 700 bytes are shown. A character that would steer the text
 * around it, or that cannot be seen, is spelt out, and a byte that is no UTF-8 becomes U+FFFD. */
void takt_html_text(takt_text *text, const char *string);

/* The same for a JSON string; another value gives nothing. */
void takt_html_string(takt_text *text, takt_json string);

/* A tile with a figure. `note` is markup. */
void takt_html_tile(takt_text *text, const char *label, const char *figure, const char *note);

/* Each of these is a dash for a number that is not finite. */
takt_words takt_show_fixed(double number, int decimals); /* "12,345.60" */
takt_words takt_show_count(uint64_t count);              /* "12,345" */
takt_words takt_show_short(double number);               /* "12.3k", "0.25", "2e-4" */
takt_words takt_show_loss(double loss);                  /* "2.314", "123.4" */
takt_words takt_show_change(double from, double to);     /* "+4.2%", "-82%", "31 times" */
takt_words takt_show_seconds(double seconds);            /* "3 min 20 s" */
takt_words takt_show_time(double seconds_since_1970);    /* "3 Feb 2026, 02:30", in UTC */

/* For a coordinate: a share from 0 to 1, as a number from 0 to 100. */
takt_words takt_show_place(double share);

#endif
