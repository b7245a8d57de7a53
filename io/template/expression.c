/* The shunting-yard method: operators and brackets wait on a stack until their operands are in. */
#include "io/template/expression.h"

#include "io/template/call.h"
#include "io/template/operators.h"

/* How tightly each binds. */
typedef enum level {
    BRACKET,
    CHOICE,
    OR,
    AND,
    NOT,
    COMPARISON,
    SUM,
    JOIN,
    PRODUCT,
    POWER,
    FILTER
} level;

typedef enum role {
    OPERATION, /* ends with its instruction */
    LANDING,   /* ends where the jump at `mark` lands */
    CONDITION, /* after an `if`, and from `mark` on */
    WHOLE,
    GROUP,
    LIST,
    DICT,
    INDEX,
    ARGUMENTS
} role;

typedef struct waiting {
    level level;
    role role;
    takt_opcode opcode;
    int32_t operand;
    uint32_t count;
    uint32_t start; /* of the code of what an `if` would choose */
    uint32_t mark;
    bool is_negated, has_separator, has_keyword;
} waiting;

typedef struct parser {
    takt_emitter *emitter;
    takt_lexer *lexer;
    unsigned options;
    bool wants_operand;
    bool is_at_item; /* nothing of the bracket's current item is read yet */
    uint32_t depth;
    waiting stack[TAKT_TEMPLATE_MAX_NESTING];
} parser;

static waiting *top(parser *p)
{
    return &p->stack[p->depth - 1];
}

static uint32_t here(const parser *p)
{
    return p->emitter->program.code_count;
}

static void hold(parser *p, waiting what)
{
    p->wants_operand = true;
    p->is_at_item = what.level == BRACKET;
    if (p->depth == TAKT_COUNT_OF(p->stack)) {
        takt_render_refuse(p->lexer->render, "an expression lies more than %d deep",
                           TAKT_TEMPLATE_MAX_NESTING);
        return;
    }
    what.start = what.role == CONDITION ? what.start : here(p);
    p->stack[p->depth++] = what;
}

static void emit_held(parser *p, const waiting *held)
{
    takt_emit(p->emitter, held->opcode, held->count, held->operand);
    if (held->is_negated) {
        takt_emit(p->emitter, TAKT_DO_NOT, 0, 0);
    }
}

/* Puts the condition before the value that it chooses. Returns the jump over the other value. */
static uint32_t choose(parser *p, const waiting *condition)
{
    takt_emit(p->emitter, TAKT_DO_JUMP_UNLESS, 0,
              (int32_t)(condition->mark - condition->start) + 2);
    takt_emit_exchange(p->emitter, condition->start, condition->mark);
    return takt_emit(p->emitter, TAKT_DO_JUMP, 0, 0);
}

static void finish_top(parser *p)
{
    const waiting *held = &p->stack[--p->depth];
    if (held->role == OPERATION) {
        emit_held(p, held);
    } else if (held->role == LANDING) {
        takt_emit_landing(p->emitter, held->mark);
    } else {
        uint32_t jump = choose(p, held);
        takt_emit_push(p->emitter, (takt_value){0});
        takt_emit_landing(p->emitter, jump);
    }
}

static void finish_down_to(parser *p, level lowest)
{
    while (top(p)->level >= lowest) {
        finish_top(p);
    }
}

static void close_bracket(parser *p)
{
    waiting bracket = p->stack[--p->depth];
    takt_value_kind kind = bracket.role == LIST   ? TAKT_VALUE_LIST
                           : bracket.role == DICT ? TAKT_VALUE_DICT
                                                  : TAKT_VALUE_TUPLE;
    if (bracket.role == ARGUMENTS) {
        emit_held(p, &bracket);
    } else if (bracket.role == INDEX) {
        for (uint32_t i = bracket.count; bracket.has_separator && i < 3; i++) {
            takt_emit_push(p->emitter, (takt_value){.kind = TAKT_VALUE_NONE});
        }
        takt_emit(p->emitter, bracket.has_separator ? TAKT_DO_SLICE : TAKT_DO_ITEM, 0, 0);
    } else if (kind != TAKT_VALUE_TUPLE || bracket.has_separator || bracket.count != 1) {
        takt_emit(p->emitter, TAKT_DO_GATHER, bracket.count, (int32_t)kind);
    }
    p->wants_operand = p->is_at_item = false;
}

static const char *closer_of(role bracket)
{
    return bracket == DICT ? "}" : bracket == LIST || bracket == INDEX ? "]" : ")";
}

/* The word after an item of the innermost bracket. */
static void end_item(parser *p)
{
    finish_down_to(p, CHOICE);
    waiting *bracket = top(p);
    bracket->count++;
    bool is_key = bracket->role == DICT && bracket->count % 2 == 1;
    bool may_go_on = bracket->role == WHOLE ? (p->options & TAKT_EXPRESSION_TUPLE) != 0
                                            : bracket->role != INDEX || bracket->count < 3;
    if (may_go_on && takt_lexer_take(p->lexer, is_key || bracket->role == INDEX ? ":" : ",")) {
        bracket->has_separator = true;
        bracket->start = here(p);
        p->wants_operand = true;
        p->is_at_item = !is_key;
    } else if (bracket->role == WHOLE ||
               (!is_key && takt_lexer_take(p->lexer, closer_of(bracket->role)))) {
        close_bracket(p);
    } else {
        takt_lexer_expected(p->lexer, is_key ? "`:`" : "a closing bracket");
    }
}

/* At the start of an item: true if it is empty, or if its keyword has been read. */
static bool start_item(parser *p)
{
    waiting *bracket = top(p);
    takt_lexer *lexer = p->lexer;
    p->is_at_item = false;
    if (bracket->role == INDEX) {
        if (takt_lexer_sees(lexer, ":") ||
            (bracket->has_separator && takt_lexer_sees(lexer, "]"))) {
            takt_emit_push(p->emitter, (takt_value){.kind = TAKT_VALUE_NONE});
            p->wants_operand = false;
        }
        return !p->wants_operand;
    }
    if (bracket->role == WHOLE ? bracket->has_separator && lexer->kind == TAKT_WORD_END
                               : takt_lexer_take(lexer, closer_of(bracket->role))) {
        close_bracket(p);
        return true;
    }
    if (bracket->role != ARGUMENTS) {
        return false;
    }
    const char *next = lexer->source.text + lexer->at;
    next += strspn(next, " \t\n");
    if (lexer->kind != TAKT_WORD_NAME || next[0] != '=' || next[1] == '=') {
        if (bracket->has_keyword) {
            takt_lexer_expected(lexer, "an argument's name");
        }
        return false;
    }
    takt_value keyword = takt_lexer_name(lexer);
    keyword.kind = TAKT_VALUE_KEYWORD;
    takt_lexer_next(lexer);
    takt_emit_push(p->emitter, keyword);
    bracket->count++;
    bracket->has_keyword = true;
    bracket->start = here(p);
    return true;
}

static void read_name(parser *p)
{
    takt_value name = takt_lexer_name(p->lexer);
    bool is_true = takt_value_spells(name, "true") || takt_value_spells(name, "True");
    if (is_true || takt_value_spells(name, "false") || takt_value_spells(name, "False")) {
        takt_emit_push(p->emitter, takt_value_boolean(is_true));
    } else if (takt_value_spells(name, "none") || takt_value_spells(name, "None")) {
        takt_emit_push(p->emitter, (takt_value){.kind = TAKT_VALUE_NONE});
    } else {
        takt_emit(p->emitter, TAKT_DO_LOAD, 0, takt_emit_variable(p->emitter, name));
    }
}

static void read_operand(parser *p)
{
    takt_lexer *lexer = p->lexer;
    bool is_minus = takt_lexer_sees(lexer, "-");
    if (takt_lexer_take(lexer, "not")) {
        hold(p, (waiting){.level = NOT, .opcode = TAKT_DO_NOT});
    } else if (takt_lexer_take(lexer, is_minus ? "-" : "+")) {
        hold(p, (waiting){.level = FILTER, .opcode = TAKT_DO_SIGN, .operand = is_minus ? -1 : 1});
    } else if (takt_lexer_take(lexer, "(")) {
        hold(p, (waiting){.role = GROUP});
    } else if (takt_lexer_take(lexer, "[")) {
        hold(p, (waiting){.role = LIST});
    } else if (takt_lexer_take(lexer, "{")) {
        hold(p, (waiting){.role = DICT});
    } else if (lexer->kind == TAKT_WORD_NAME) {
        read_name(p);
        p->wants_operand = false;
    } else if (lexer->kind == TAKT_WORD_LITERAL) {
        takt_emit_push(p->emitter, lexer->word);
        takt_lexer_next(lexer);
        p->wants_operand = false;
    } else {
        takt_lexer_expected(lexer, "a value");
    }
}

/* As in `n is divisibleby 3`. */
static bool sees_bare_argument(const takt_lexer *lexer)
{
    static const char joiners[][5] = {"else", "or", "and", "if", "is", "in", "not"};
    for (size_t i = 0; i < TAKT_COUNT_OF(joiners); i++) {
        if (takt_lexer_sees(lexer, joiners[i])) {
            return false;
        }
    }
    return lexer->kind == TAKT_WORD_NAME || lexer->kind == TAKT_WORD_LITERAL ||
           takt_lexer_sees(lexer, "[") || takt_lexer_sees(lexer, "{");
}

static void call_builtin(parser *p, takt_opcode opcode, unsigned use, takt_value name,
                         bool is_negated)
{
    takt_value builtin = {.kind = TAKT_VALUE_BUILTIN, .builtin = takt_builtin_find(name, use)};
    waiting call = {.opcode = opcode,
                    .operand = takt_emit_constant(p->emitter, builtin.builtin ? builtin : name),
                    .count = 1,
                    .is_negated = is_negated};
    if (takt_lexer_take(p->lexer, "(")) {
        call.role = ARGUMENTS;
        hold(p, call);
    } else if (opcode == TAKT_DO_TEST && sees_bare_argument(p->lexer)) {
        call.level = FILTER;
        call.count = 2;
        hold(p, call);
    } else {
        emit_held(p, &call);
    }
}

static void read_filter(parser *p)
{
    finish_down_to(p, FILTER);
    call_builtin(p, TAKT_DO_FILTER, TAKT_AS_FILTER, takt_lexer_name(p->lexer), false);
}

static void read_attribute(parser *p)
{
    takt_lexer *lexer = p->lexer;
    takt_value key = lexer->word;
    if (lexer->kind == TAKT_WORD_LITERAL && key.kind == TAKT_VALUE_INTEGER) {
        takt_lexer_next(lexer);
    } else {
        key = takt_lexer_name(lexer);
    }
    if (takt_lexer_sees(lexer, "(")) {
        call_builtin(p, TAKT_DO_METHOD, TAKT_AS_METHOD, key, false);
    } else {
        takt_emit(p->emitter, TAKT_DO_ATTRIBUTE, 0, takt_emit_constant(p->emitter, key));
    }
}

static bool read_suffix(parser *p)
{
    takt_lexer *lexer = p->lexer;
    if (takt_lexer_take(lexer, ".")) {
        read_attribute(p);
    } else if (takt_lexer_take(lexer, "[")) {
        hold(p, (waiting){.role = INDEX});
    } else if (takt_lexer_take(lexer, "(")) {
        hold(p, (waiting){.role = ARGUMENTS, .opcode = TAKT_DO_CALL});
    } else if (takt_lexer_take(lexer, "|")) {
        read_filter(p);
    } else if (takt_lexer_take(lexer, "is")) {
        finish_down_to(p, FILTER);
        bool is_negated = takt_lexer_take(lexer, "not");
        call_builtin(p, TAKT_DO_TEST, TAKT_AS_TEST, takt_lexer_name(lexer), is_negated);
    } else {
        return false;
    }
    return true;
}

static void hold_jump(parser *p, level binding, takt_opcode opcode, uint32_t count)
{
    uint32_t jump = takt_emit(p->emitter, opcode, count, 0);
    hold(p, (waiting){.level = binding, .role = LANDING, .mark = jump});
}

static bool read_operator(parser *p)
{
    static const struct {
        char word[4];
        level level;
    } operators[] = {/* In the order of takt_operator. */
                     {"==", COMPARISON}, {"!=", COMPARISON},  {"<", COMPARISON},
                     {"<=", COMPARISON}, {">", COMPARISON},   {">=", COMPARISON},
                     {"in", COMPARISON}, {"not", COMPARISON}, {"~", JOIN},
                     {"+", SUM},         {"-", SUM},          {"*", PRODUCT},
                     {"/", PRODUCT},     {"//", PRODUCT},     {"%", PRODUCT},
                     {"**", POWER},      {"and", AND},        {"or", OR}};
    uint32_t found = 0;
    while (!takt_lexer_take(p->lexer, operators[found].word)) {
        if (++found == TAKT_COUNT_OF(operators)) {
            return false;
        }
    }
    if (found == TAKT_OPERATOR_NOT_IN && !takt_lexer_take(p->lexer, "in")) {
        takt_lexer_expected(p->lexer, "`in`");
    }
    level binding = operators[found].level;
    finish_down_to(p, binding == COMPARISON ? SUM : binding);
    if (binding == COMPARISON && top(p)->level == COMPARISON) {
        hold_jump(p, COMPARISON, TAKT_DO_CHAIN, p->stack[--p->depth].count);
    }
    if (binding == AND || binding == OR) {
        hold_jump(p, binding, binding == AND ? TAKT_DO_AND : TAKT_DO_OR, 0);
    } else {
        hold(p, (waiting){.level = binding, .opcode = TAKT_DO_OPERATE, .count = found});
    }
    return true;
}

static bool read_choice(parser *p)
{
    bool is_if = takt_lexer_sees(p->lexer, "if");
    if (!is_if && !takt_lexer_sees(p->lexer, "else")) {
        return false;
    }
    finish_down_to(p, OR);
    if (is_if ? p->depth == 1 && (p->options & TAKT_EXPRESSION_NO_IF) : top(p)->role != CONDITION) {
        return false;
    }
    takt_lexer_next(p->lexer);
    if (!is_if) {
        uint32_t jump = choose(p, &p->stack[--p->depth]);
        hold(p, (waiting){.level = CHOICE, .role = LANDING, .mark = jump});
        return true;
    }
    if (top(p)->role == CONDITION) {
        finish_top(p);
    }
    hold(p, (waiting){.level = CHOICE, .role = CONDITION, .start = top(p)->start, .mark = here(p)});
    return true;
}

void takt_compile_expression(takt_emitter *emitter, unsigned options)
{
    parser p = {.emitter = emitter, .lexer = &emitter->lexer, .options = options};
    hold(&p, (waiting){.role = WHOLE});
    if (options & TAKT_EXPRESSION_FILTERS) {
        p.options |= TAKT_EXPRESSION_NO_IF;
        p.wants_operand = p.is_at_item = false;
        read_filter(&p);
    }
    while (p.depth > 0 && p.lexer->render->status == TAKT_OK) {
        if (!p.wants_operand) {
            if (!read_suffix(&p) && !read_operator(&p) && !read_choice(&p)) {
                end_item(&p);
            }
        } else if (!p.is_at_item || !start_item(&p)) {
            read_operand(&p);
        }
    }
}
