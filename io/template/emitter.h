/* Writing a template's program as its source is read. After a failure nothing is written. */
#ifndef TAKT_IO_TEMPLATE_EMITTER_H
#define TAKT_IO_TEMPLATE_EMITTER_H

#include "io/template/lexer.h"
#include "io/template/program.h"

typedef struct takt_emitter {
    takt_lexer lexer;
    struct takt_template program;
    uint32_t code_capacity, constant_capacity, variable_capacity;
} takt_emitter;

/* Returns the instruction's place. */
uint32_t takt_emit(takt_emitter *emitter, takt_opcode opcode, uint32_t count, int32_t operand);
void takt_emit_push(takt_emitter *emitter, takt_value constant);

/* Aims the jump at the next instruction. */
void takt_emit_landing(takt_emitter *emitter, uint32_t jump);

/* Moves the code from `middle` on in front of that from `first` on. */
void takt_emit_exchange(takt_emitter *emitter, uint32_t first, uint32_t middle);

/* These return an operand. */
int32_t takt_emit_constant(takt_emitter *emitter, takt_value constant);
int32_t takt_emit_variable(takt_emitter *emitter, takt_value name);

#endif
