/* The conversations that come with takt, as JSON Lines. They are model-written. */
#ifndef TAKT_RUNTIME_TUNE_SHIPPED_H
#define TAKT_RUNTIME_TUNE_SHIPPED_H

#include <stddef.h>

/* To mix in, and to measure forgetting on. No prompt is in both. */
const char *takt_night_general_text(size_t *bytes);
const char *takt_night_guard_text(size_t *bytes);

#endif
