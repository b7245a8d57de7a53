/* The tokenizers package sorts characters by Unicode 16, and normalizes them by Unicode 9. These
 * make up for libraries with other versions, from 14 to 16. */
#ifndef TAKT_IO_TOKENIZER_VERSIONS_H
#define TAKT_IO_TOKENIZER_VERSIONS_H

#include <stdbool.h>
#include <stdint.h>

/* The character itself if Unicode 14 has it, and otherwise an older one that lies near it, of the
 * same category and as many bytes. */
uint32_t takt_unicode_stand_in(uint32_t point);

/* Whether a normalizer must leave it alone, and combine nothing with it. */
bool takt_unicode_is_inert(uint32_t point);

#endif
