/* From one example, in any of the forms of docs/data.md, to its tokens and their marks. An encoder
 * lives in the arena that opens it, and one thread uses it at a time. */
#ifndef TAKT_IO_EXAMPLES_ENCODER_H
#define TAKT_IO_EXAMPLES_ENCODER_H

#include "io/tokenizer/tokenizer.h"
#include "takt_examples.h"
#include "takt_json.h"

typedef struct takt_encoder takt_encoder;

/* A model without a chat template opens, and its first conversation is refused. */
takt_status takt_encoder_open(takt_encoder **encoder, const takt_examples_settings *settings,
                              takt_arena *memory, takt_error *error);

/* Differs between encoders that may give other tokens or marks. */
uint64_t takt_encoder_identity(const takt_encoder *encoder);

takt_tokenizer *takt_encoder_tokenizer(const takt_encoder *encoder);

/* The token that ends a document or a completion, or TAKT_NO_TOKEN. */
uint32_t takt_encoder_end_token(const takt_encoder *encoder);

/* With every mark but TAKT_TOKEN_LAST. It may have no learnt token, or none at all. */
typedef struct takt_example {
    uint32_t *tokens;
    uint32_t count;
    /* Turns to learn whose tool calls, or whose whole text, the template leaves out. One of which
     * nothing is left is not learnt. */
    uint32_t shortened_count;
} takt_example;

/* The example lies in `scratch`, until the caller rewinds that. The caller adds the file and the
 * line to a message. */
takt_status takt_encoder_encode(takt_encoder *encoder, takt_json record, takt_arena *scratch,
                                takt_example *example, takt_error *error);

#endif
