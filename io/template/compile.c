/* Compiling a template's tags. */
#include "io/template/call.h"
#include "io/template/expression.h"
#include "io/template/template.h"

typedef enum block_kind {
    IF,
    FOR,
    SET,
    FILTER,
    MACRO,
    GENERATION
} block_kind;

static const char block_names[][12] = {"if", "for", "set", "filter", "macro", "generation"};

/* What `set` or `for` assigns to: names, or one field of a namespace. */
typedef struct target {
    int32_t variables[8];
    uint32_t count;
    bool unpacks;
    takt_value field;
} target;

typedef struct block {
    block_kind kind;
    uint32_t line;
    bool has_else;
    uint32_t jump;  /* to its next branch or its end; a loop's turns start here */
    uint32_t exits; /* the last jump to its end, or 0; each one's operand is the one before */
    target target;
    uint32_t filters_from, filters_to; /* their code, which the end tag moves behind the body */
} block;

typedef struct compiler {
    takt_emitter emitter;
    takt_render render;
    uint32_t depth;
    block blocks[TAKT_TEMPLATE_MAX_NESTING];
} compiler;

static void expect(compiler *c, const char *word, const char *quoted)
{
    if (!takt_lexer_take(&c->emitter.lexer, word)) {
        takt_lexer_expected(&c->emitter.lexer, quoted);
    }
}

static void begin(compiler *c, block opened)
{
    if (c->depth == TAKT_COUNT_OF(c->blocks)) {
        takt_render_refuse(&c->render, "blocks lie more than %d deep", TAKT_TEMPLATE_MAX_NESTING);
        return;
    }
    opened.line = c->emitter.lexer.line;
    c->blocks[c->depth++] = opened;
}

static void emit_exit(compiler *c, block *from)
{
    from->exits = takt_emit(&c->emitter, TAKT_DO_JUMP, 0, (int32_t)from->exits);
}

static void land_exits(compiler *c, block *of)
{
    while (of->exits > 0 && c->render.status == TAKT_OK) {
        uint32_t jump = of->exits;
        of->exits = (uint32_t)c->emitter.program.code[jump].operand;
        takt_emit_landing(&c->emitter, jump);
    }
}

static void emit_jump_back(compiler *c, uint32_t to)
{
    takt_emit(&c->emitter, TAKT_DO_JUMP, 0, (int32_t)to - (int32_t)c->emitter.program.code_count);
}

static target read_target(compiler *c)
{
    takt_lexer *lexer = &c->emitter.lexer;
    target to = {0};
    bool has_brackets = takt_lexer_take(lexer, "(");
    do {
        to.unpacks = to.count > 0;
        to.variables[to.count++] = takt_emit_variable(&c->emitter, takt_lexer_name(lexer));
    } while (to.count < TAKT_COUNT_OF(to.variables) && takt_lexer_take(lexer, ","));
    if (has_brackets) {
        expect(c, ")", "`)`");
    } else if (!to.unpacks && takt_lexer_take(lexer, ".")) {
        to.field = takt_lexer_name(lexer);
    }
    return to;
}

static void emit_assignment(compiler *c, const target *to)
{
    if (to->field.kind) {
        takt_emit(&c->emitter, TAKT_DO_LOAD, 0, to->variables[0]);
        takt_emit(&c->emitter, TAKT_DO_SET_FIELD, 0, takt_emit_constant(&c->emitter, to->field));
        return;
    }
    if (to->unpacks) {
        takt_emit(&c->emitter, TAKT_DO_UNPACK, to->count, 0);
    }
    for (uint32_t i = 0; i < to->count; i++) {
        takt_emit(&c->emitter, TAKT_DO_STORE, 0, to->variables[i]);
    }
}

static uint32_t emit_condition(compiler *c)
{
    takt_compile_expression(&c->emitter, TAKT_EXPRESSION_TUPLE);
    return takt_emit(&c->emitter, TAKT_DO_JUMP_UNLESS, 0, 0);
}

static uint32_t emit_loop_start(compiler *c, const target *to, bool sifts)
{
    takt_emit(&c->emitter, TAKT_DO_FOR, sifts, 0);
    uint32_t next = takt_emit(&c->emitter, TAKT_DO_NEXT, 0, 0);
    emit_assignment(c, to);
    return next;
}

/* Returns the jump over an `else`. */
static uint32_t emit_loop_end(compiler *c, block *loop)
{
    emit_jump_back(c, loop->jump);
    takt_emit_landing(&c->emitter, loop->jump);
    land_exits(c, loop);
    return takt_emit(&c->emitter, TAKT_DO_END_FOR, 0, 1);
}

static void begin_for(compiler *c)
{
    target to = read_target(c);
    expect(c, "in", "`in`");
    takt_compile_expression(&c->emitter, TAKT_EXPRESSION_TUPLE | TAKT_EXPRESSION_NO_IF);
    if (takt_lexer_take(&c->emitter.lexer, "if")) {
        block sieve = {.jump = emit_loop_start(c, &to, true)};
        takt_compile_expression(&c->emitter, 0);
        takt_emit(&c->emitter, TAKT_DO_KEEP, 0, 0);
        emit_loop_end(c, &sieve);
    }
    if (takt_lexer_sees(&c->emitter.lexer, "recursive")) {
        takt_render_refuse(&c->render, "takt does not have `recursive` loops");
    }
    begin(c, (block){.kind = FOR, .jump = emit_loop_start(c, &to, false)});
}

static void begin_capture(compiler *c, block opened, bool has_filters)
{
    opened.filters_from = c->emitter.program.code_count;
    if (has_filters) {
        takt_compile_expression(&c->emitter, TAKT_EXPRESSION_FILTERS);
    }
    opened.filters_to = takt_emit(&c->emitter, TAKT_DO_CAPTURE, 0, 0);
    begin(c, opened);
}

static void read_set(compiler *c)
{
    target to = read_target(c);
    if (takt_lexer_take(&c->emitter.lexer, "=")) {
        takt_compile_expression(&c->emitter, TAKT_EXPRESSION_TUPLE);
        emit_assignment(c, &to);
    } else {
        begin_capture(c, (block){.kind = SET, .target = to},
                      takt_lexer_take(&c->emitter.lexer, "|"));
    }
}

/* The parameters come first in the code, and then their defaults. */
static void begin_macro(compiler *c)
{
    takt_emitter *emitter = &c->emitter;
    takt_lexer *lexer = &emitter->lexer;
    target name = {.variables = {takt_emit_variable(emitter, takt_lexer_name(lexer))}, .count = 1};
    uint32_t start = takt_emit(emitter, TAKT_DO_MACRO, 0, 0);
    uint32_t count = 0;
    expect(c, "(", "`(`");
    while (!takt_lexer_take(lexer, ")") && c->render.status == TAKT_OK) {
        int32_t variable = takt_emit_variable(emitter, takt_lexer_name(lexer));
        uint32_t place = takt_emit(emitter, TAKT_DO_PARAMETER, count, variable);
        takt_emit_exchange(emitter, start + 1 + count, place);
        if (takt_lexer_take(lexer, "=")) {
            uint32_t jump = takt_emit(emitter, TAKT_DO_DEFAULT, count, 0);
            takt_compile_expression(emitter, 0);
            takt_emit(emitter, TAKT_DO_STORE, 0, variable);
            takt_emit_landing(emitter, jump);
        }
        count++;
        if (!takt_lexer_sees(lexer, ")")) {
            expect(c, ",", "`)`");
        }
    }
    if (c->render.status == TAKT_OK) {
        emitter->program.code[start].count = (uint16_t)count;
    }
    begin(c, (block){.kind = MACRO, .jump = start, .target = name});
}

static void read_branch(compiler *c, bool has_condition)
{
    block *open = c->depth > 0 ? &c->blocks[c->depth - 1] : NULL;
    if (!open || open->has_else || (open->kind != IF && (open->kind != FOR || has_condition))) {
        takt_render_refuse(&c->render, "this `%s` belongs to no `if`",
                           has_condition ? "elif" : "else");
        return;
    }
    open->has_else = !has_condition;
    if (open->kind == FOR) {
        open->jump = emit_loop_end(c, open);
        return;
    }
    emit_exit(c, open);
    takt_emit_landing(&c->emitter, open->jump);
    open->jump = has_condition ? emit_condition(c) : 0;
}

static void leave_turn(compiler *c, bool ends_loop)
{
    uint32_t depth = c->depth;
    while (depth > 0 && (c->blocks[depth - 1].kind == IF || c->blocks[depth - 1].has_else)) {
        depth--;
    }
    if (depth == 0 || c->blocks[depth - 1].kind != FOR) {
        takt_render_refuse(&c->render, "only an `if` may lie between `%s` and its loop",
                           ends_loop ? "break" : "continue");
    } else if (ends_loop) {
        emit_exit(c, &c->blocks[depth - 1]);
    } else {
        emit_jump_back(c, c->blocks[depth - 1].jump);
    }
}

static void end_block(compiler *c, block *open)
{
    takt_emitter *emitter = &c->emitter;
    if (open->kind == IF || open->kind == FOR) {
        if (open->kind == FOR && !open->has_else) {
            emit_loop_end(c, open);
        } else if (open->kind == FOR || !open->has_else) {
            takt_emit_landing(emitter, open->jump);
        }
        land_exits(c, open);
        return;
    }
    if (open->kind == MACRO) {
        takt_emit(emitter, TAKT_DO_RETURN, 0, 0);
        takt_emit_landing(emitter, open->jump);
    } else {
        takt_emit(emitter, TAKT_DO_END_CAPTURE, open->kind == GENERATION, 0);
        takt_emit_exchange(emitter, open->filters_from, open->filters_to);
    }
    if (open->target.count > 0) {
        emit_assignment(c, &open->target);
    } else {
        takt_emit(emitter, TAKT_DO_WRITE, 0, 0);
    }
}

static void read_end(compiler *c, takt_value tag)
{
    int shown = takt_string_shown(tag, 60);
    block *open = c->depth > 0 ? &c->blocks[c->depth - 1] : NULL;
    if (tag.count < 3 || memcmp(tag.text, "end", 3) != 0) {
        takt_render_refuse(&c->render, "takt does not have the tag `%.*s`", shown, tag.text);
    } else if (!open) {
        takt_render_refuse(&c->render, "`%.*s` ends nothing", shown, tag.text);
    } else if (!takt_value_spells(takt_string_part(tag, 3, tag.count), block_names[open->kind])) {
        takt_render_refuse(&c->render, "`%.*s` cannot end the `%s` of line %u", shown, tag.text,
                           block_names[open->kind], open->line);
    } else {
        end_block(c, open);
        c->depth--;
    }
}

static void emit_text(compiler *c, takt_value text)
{
    if (text.count > 0) {
        takt_emit_push(&c->emitter, text);
        takt_emit(&c->emitter, TAKT_DO_WRITE, 0, 0);
    }
}

static void read_statement(compiler *c)
{
    takt_lexer *lexer = &c->emitter.lexer;
    takt_value tag = takt_lexer_name(lexer);
    if (takt_value_spells(tag, "if")) {
        begin(c, (block){.kind = IF, .jump = emit_condition(c)});
    } else if (takt_value_spells(tag, "elif") || takt_value_spells(tag, "else")) {
        read_branch(c, takt_value_spells(tag, "elif"));
    } else if (takt_value_spells(tag, "for")) {
        begin_for(c);
    } else if (takt_value_spells(tag, "break") || takt_value_spells(tag, "continue")) {
        leave_turn(c, takt_value_spells(tag, "break"));
    } else if (takt_value_spells(tag, "set")) {
        read_set(c);
    } else if (takt_value_spells(tag, "macro")) {
        begin_macro(c);
    } else if (takt_value_spells(tag, "filter")) {
        begin_capture(c, (block){.kind = FILTER}, true);
    } else if (takt_value_spells(tag, "generation")) {
        c->emitter.program.has_generation_marks = true;
        begin_capture(c, (block){.kind = GENERATION}, false);
    } else if (takt_value_spells(tag, "raw") && lexer->kind == TAKT_WORD_END &&
               c->render.status == TAKT_OK) {
        emit_text(c, takt_lexer_raw_text(lexer));
        expect(c, "endraw", "`endraw`");
    } else {
        read_end(c, tag);
    }
    takt_lexer_take(lexer, ":");
}

static void read_tags(compiler *c)
{
    takt_lexer *lexer = &c->emitter.lexer;
    while (c->render.status == TAKT_OK) {
        emit_text(c, takt_lexer_text(lexer));
        if (lexer->tag == '{') {
            takt_compile_expression(&c->emitter, TAKT_EXPRESSION_TUPLE);
            takt_emit(&c->emitter, TAKT_DO_WRITE, 0, 0);
        } else if (lexer->tag == '%') {
            read_statement(c);
        } else if (!lexer->tag) {
            break;
        }
        if (lexer->kind != TAKT_WORD_END) {
            takt_lexer_expected(lexer, "the tag's end");
        }
    }
    if (c->depth > 0 && c->render.status == TAKT_OK) {
        const block *open = &c->blocks[c->depth - 1];
        lexer->line = open->line;
        takt_render_refuse(&c->render, "`%s` has no `end%s`", block_names[open->kind],
                           block_names[open->kind]);
    }
    takt_emit(&c->emitter, TAKT_DO_END, 0, 0);
}

static void make_globals(takt_render *render, takt_template *program)
{
    program->globals = takt_render_take(render, program->variable_count * sizeof(takt_value));
    for (uint32_t i = 0; program->globals && i < program->variable_count; i++) {
        takt_value name = program->names[i];
        const takt_builtin *builtin = takt_builtin_find(name, TAKT_AS_GLOBAL);
        program->globals[i] = builtin ? (takt_value){.kind = TAKT_VALUE_BUILTIN, .builtin = builtin}
                                      : (takt_value){.count = name.count, .text = name.text};
    }
}

takt_status takt_template_compile(const takt_template **compiled, const char *source, size_t bytes,
                                  takt_arena *memory, takt_error *error)
{
    if (bytes > TAKT_TEMPLATE_MAX_BYTES) {
        return takt_fail(error, TAKT_INVALID, "it is longer than %s",
                         takt_words_bytes(TAKT_TEMPLATE_MAX_BYTES).text);
    }
    compiler *c = TAKT_SCRATCH(memory, compiler, 1);
    if (!c) {
        return takt_scratch_exhausted(memory, error);
    }
    c->render = (takt_render){.scratch = memory, .error = error};
    c->emitter.lexer = takt_lexer_start(&c->render, source, bytes);
    takt_emit_variable(&c->emitter, takt_value_text("loop"));
    read_tags(c);
    make_globals(&c->render, &c->emitter.program);
    if (c->render.status == TAKT_INVALID) {
        takt_error_prefix(error, "line %u: ", c->emitter.lexer.line);
    }
    *compiled = c->render.status == TAKT_OK ? &c->emitter.program : NULL;
    return c->render.status;
}

bool takt_template_has_generation_marks(const takt_template *compiled)
{
    return compiled->has_generation_marks;
}
