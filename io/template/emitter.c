#include "io/template/emitter.h"

/* The array, with room for one more item; null after a failure. */
static void *grown(takt_render *render, void *items, uint32_t count, uint32_t *capacity,
                   size_t item_bytes)
{
    if (count < *capacity) {
        return render->status == TAKT_OK ? items : NULL;
    }
    *capacity = 2 * count + 32;
    void *larger = takt_render_take(render, *capacity * item_bytes);
    return larger && items ? memcpy(larger, items, count * item_bytes) : larger;
}

uint32_t takt_emit(takt_emitter *emitter, takt_opcode opcode, uint32_t count, int32_t operand)
{
    struct takt_template *program = &emitter->program;
    if (count > TAKT_TEMPLATE_MAX_OPERANDS) {
        takt_render_refuse(emitter->lexer.render, "more than %d values are listed",
                           TAKT_TEMPLATE_MAX_OPERANDS);
    }
    takt_instruction *code = grown(emitter->lexer.render, program->code, program->code_count,
                                   &emitter->code_capacity, sizeof *code);
    if (!code) {
        return 0;
    }
    program->code = code;
    program->most_operands = takt_max32(program->most_operands, count);
    code[program->code_count] =
        (takt_instruction){(uint16_t)opcode, (uint16_t)count, operand, emitter->lexer.line};
    return program->code_count++;
}

void takt_emit_push(takt_emitter *emitter, takt_value constant)
{
    takt_emit(emitter, TAKT_DO_CONSTANT, 0, takt_emit_constant(emitter, constant));
}

void takt_emit_landing(takt_emitter *emitter, uint32_t jump)
{
    if (emitter->lexer.render->status == TAKT_OK) {
        emitter->program.code[jump].operand = (int32_t)(emitter->program.code_count - jump);
    }
}

static void reverse(takt_instruction *code, uint32_t from, uint32_t to)
{
    for (; from + 1 < to; from++, to--) {
        takt_instruction first = code[from];
        code[from] = code[to - 1];
        code[to - 1] = first;
    }
}

void takt_emit_exchange(takt_emitter *emitter, uint32_t first, uint32_t middle)
{
    uint32_t end = emitter->program.code_count;
    if (takt_render_spend(emitter->lexer.render, end - first)) {
        reverse(emitter->program.code, first, middle);
        reverse(emitter->program.code, middle, end);
        reverse(emitter->program.code, first, end);
    }
}

static int32_t add(takt_render *render, takt_value **values, uint32_t *count, uint32_t *capacity,
                   takt_value value)
{
    takt_value *items = grown(render, *values, *count, capacity, sizeof value);
    if (!items) {
        return 0;
    }
    *values = items;
    items[*count] = value;
    return (int32_t)(*count)++;
}

int32_t takt_emit_constant(takt_emitter *emitter, takt_value constant)
{
    return add(emitter->lexer.render, &emitter->program.constants, &emitter->program.constant_count,
               &emitter->constant_capacity, constant);
}

int32_t takt_emit_variable(takt_emitter *emitter, takt_value name)
{
    takt_render *render = emitter->lexer.render;
    struct takt_template *program = &emitter->program;
    for (uint32_t i = 0; i < program->variable_count; i++) {
        if (takt_value_equal(render, program->names[i], name)) {
            return (int32_t)i;
        }
    }
    if (program->variable_count == TAKT_TEMPLATE_MAX_VARIABLES) {
        takt_render_refuse(render, "it has more than %d variables", TAKT_TEMPLATE_MAX_VARIABLES);
    }
    return add(render, &program->names, &program->variable_count, &emitter->variable_capacity,
               name);
}
