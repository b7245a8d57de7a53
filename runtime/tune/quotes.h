/* The examples that a night changed most, as text for its page. */
#ifndef TAKT_RUNTIME_TUNE_QUOTES_H
#define TAKT_RUNTIME_TUNE_QUOTES_H

#include "arena/text.h"
#include "runtime/tune/record.h"

/* Writes them as the last members of a JSON object, each after a comma. They only illustrate the
 * verdict, so what cannot be read is left out, with a notice. */
void takt_quotes_write(takt_text *text, const takt_night_record *record, takt_arena scratch);

#endif
