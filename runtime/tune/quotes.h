/* The examples that a night changed most, as text for its page. */
#ifndef TAKT_RUNTIME_TUNE_QUOTES_H
#define TAKT_RUNTIME_TUNE_QUOTES_H

#include "arena/arena.h"
#include "arena/text.h"
#include "runtime/tune/recipe.h"

typedef struct takt_quotes {
    const takt_tune_settings *settings;
    const takt_trial *trials; /* trial i is example i */
    uint32_t trial_count;
    const takt_examples *judged;
    bool has_forgotten; /* the guard's worst are quoted too */
} takt_quotes;

/* Writes them as the last members of a JSON object, each after a comma. They only illustrate the
 * verdict, so what cannot be read is left out, with a notice. */
void takt_quotes_write(takt_text *text, const takt_quotes *quotes, takt_arena scratch);

#endif
