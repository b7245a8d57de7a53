/* Running a compiled template. */
#include "io/template/call.h"
#include "io/template/operators.h"
#include "io/template/print.h"
#include "io/template/program.h"
#include "io/template/template.h"

enum {
    MAX_FRAMES = 128,
    MAX_LOCALS = 1024,
    MAX_STACK = 1024, /* beside the longest list */
    MOST_PUSHED = 8   /* by one instruction */
};

/* A scope: a loop, a block that is captured, or a call of a macro. */
typedef struct frame {
    uint32_t first_local;
    uint32_t outer; /* the count of frames whose variables it sees behind its own */
    uint16_t outer_turn;
    bool is_loop, sifts;
    takt_loop loop;
    takt_value held; /* the text outside of it, or the items that have passed a sieve */
    const takt_instruction *caller;
} frame;

typedef struct local {
    int32_t variable;
    bool is_given; /* of a parameter */
    takt_value value;
} local;

typedef struct machine {
    const takt_template *program;
    takt_render *render;
    takt_value text;
    takt_value *globals;
    uint32_t frame_count, local_count, stack_count, capture_count;
    frame frames[MAX_FRAMES];
    local locals[MAX_LOCALS];
    takt_value stack[];
} machine;

static void push(machine *m, takt_value value)
{
    m->stack[m->stack_count++] = value;
}

static takt_value pop(machine *m)
{
    return m->stack[--m->stack_count];
}

static takt_value *pop_many(machine *m, uint32_t count)
{
    m->stack_count -= count;
    return &m->stack[m->stack_count];
}

static frame *innermost(machine *m)
{
    return &m->frames[m->frame_count - 1];
}

static void refuse_depth(machine *m)
{
    takt_render_refuse(m->render, "its loops and macros lie too deep in one another");
}

static frame *enter(machine *m, uint32_t outer, bool is_loop)
{
    if (m->frame_count == MAX_FRAMES) {
        refuse_depth(m);
        return innermost(m);
    }
    frame *entered = &m->frames[m->frame_count++];
    *entered = (frame){.first_local = m->local_count,
                       .outer = outer,
                       .outer_turn = m->render->turn,
                       .is_loop = is_loop,
                       .held = m->text};
    if (!is_loop) {
        m->text = takt_value_text("");
        m->capture_count++;
    }
    return entered;
}

/* Returns what a capture or a macro has written. */
static takt_value leave(machine *m)
{
    const frame *left = &m->frames[--m->frame_count];
    takt_value text = m->text;
    m->local_count = left->first_local;
    if (left->is_loop) {
        m->render->turn = left->outer_turn;
    } else {
        m->text = left->held;
        m->capture_count--;
    }
    return text;
}

static local *find_local(machine *m, uint32_t depth, int32_t variable)
{
    uint32_t first = m->frames[depth - 1].first_local;
    uint32_t end = depth == m->frame_count ? m->local_count : m->frames[depth].first_local;
    m->render->steps += (end - first) / 8;
    for (uint32_t i = first; i < end; i++) {
        if (m->locals[i].variable == variable) {
            return &m->locals[i];
        }
    }
    return NULL;
}

static takt_value load(machine *m, int32_t variable)
{
    for (uint32_t depth = m->frame_count; depth > 0; depth = m->frames[depth - 1].outer) {
        const local *found = find_local(m, depth, variable);
        if (found) {
            return found->value;
        }
    }
    return m->globals[variable];
}

static void add_local(machine *m, int32_t variable, takt_value value)
{
    if (m->local_count == MAX_LOCALS) {
        refuse_depth(m);
    } else {
        m->locals[m->local_count++] = (local){.variable = variable, .value = value};
    }
}

static void store(machine *m, int32_t variable, takt_value value)
{
    local *found = m->frame_count > 0 ? find_local(m, m->frame_count, variable) : NULL;
    if (m->frame_count == 0) {
        m->globals[variable] = value;
    } else if (found) {
        found->value = value;
    } else {
        add_local(m, variable, value);
    }
}

static void set_field(machine *m, takt_value field)
{
    takt_value space = pop(m);
    takt_value value = pop(m);
    if (space.kind != TAKT_VALUE_NAMESPACE) {
        takt_render_misuse(m->render, "set a field of", space);
        return;
    }
    if (!takt_dict_find(m->render, *space.items, field)) {
        *space.items = takt_dict_copy(m->render, *space.items, 1);
    }
    takt_dict_set(m->render, space.items, field, value);
}

static void unpack(machine *m, uint32_t count)
{
    takt_value list = takt_value_items(m->render, pop(m));
    if (list.count != count) {
        takt_render_refuse(m->render, "cannot give %u values to %u names", list.count, count);
        return;
    }
    while (count > 0) {
        push(m, list.items[--count]);
    }
}

/* A dict that is made of a message's text stands for that message. */
static takt_value gather(machine *m, takt_value_kind kind, uint32_t count)
{
    const takt_value *values = pop_many(m, count);
    bool is_dict = kind == TAKT_VALUE_DICT;
    takt_value whole = takt_value_reserve(m->render, kind, is_dict ? count / 2 : count);
    for (uint32_t i = 0; i < count; i++) {
        if (!is_dict) {
            takt_list_add(m->render, &whole, values[i]);
        } else if (i % 2 == 1) {
            takt_value value = values[i];
            takt_dict_set(m->render, &whole, values[i - 1], value);
            bool has_text = value.kind == TAKT_VALUE_STRING && value.count > 0;
            uint16_t origin = has_text ? takt_string_origin(value, 0) : value.origin;
            whole.origin = whole.origin ? whole.origin : origin & TAKT_ORIGIN_TURN;
        }
    }
    return whole;
}

/* A loop over numbers is on the message that it picks with its number. */
static takt_value pick(machine *m, takt_value parent, takt_value key)
{
    takt_value item = takt_operate_item(m->render, parent, key);
    if (m->render->turn || item.kind != TAKT_VALUE_DICT || key.kind != TAKT_VALUE_INTEGER) {
        return item;
    }
    for (uint32_t i = 0; i < m->frame_count; i++) {
        const takt_loop *loop = &m->frames[i].loop;
        const takt_value *own = loop->number > 0 ? &loop->items[loop->number - 1] : NULL;
        if (own && own->kind == TAKT_VALUE_INTEGER && own->integer == key.integer) {
            m->render->turn = item.origin & TAKT_ORIGIN_TURN;
        }
    }
    return item;
}

static uint16_t *origins_of(takt_value string)
{
    return string.buffer->origins + (string.text - string.buffer->text);
}

static void write_value(machine *m, takt_value value)
{
    uint32_t start = m->text.count;
    uint16_t turn = m->render->turn;
    takt_string_append(m->render, &m->text, takt_print_string(m->render, value));
    if (turn == 0 || m->capture_count > 0 || m->text.count == start) {
        return;
    }
    uint16_t *origins = origins_of(m->text);
    for (uint32_t i = start, end = m->text.count; i < end; i++) {
        unsigned origin = origins[i];
        bool is_borrowed = (origin & TAKT_ORIGIN_USERS) && (origin & TAKT_ORIGIN_TURN) != turn;
        origins[i] = (uint16_t)((origin & ~(unsigned)TAKT_ORIGIN_TURN) | turn |
                                (is_borrowed ? TAKT_ORIGIN_BORROWED : 0));
    }
}

static void end_capture(machine *m, bool is_generated)
{
    takt_value text = leave(m);
    for (uint32_t i = 0; is_generated && i < text.count; i++) {
        origins_of(text)[i] |= TAKT_ORIGIN_GENERATED;
    }
    push(m, text);
}

static void begin_loop(machine *m, bool sifts)
{
    takt_value list = takt_value_items(m->render, pop(m));
    frame *loop = enter(m, m->frame_count, true);
    loop->loop = (takt_loop){.items = list.items, .count = list.count};
    loop->sifts = sifts;
    if (sifts) {
        loop->held = takt_value_reserve(m->render, TAKT_VALUE_LIST, list.count);
    }
}

/* Each turn of a loop starts with none of the last one's variables. */
static bool next_item(machine *m)
{
    frame *open = innermost(m);
    if (open->loop.number == open->loop.count) {
        return false;
    }
    takt_value item = open->loop.items[open->loop.number++];
    m->local_count = open->first_local;
    if (!open->sifts) {
        add_local(m, TAKT_LOOP_VARIABLE,
                  (takt_value){.kind = TAKT_VALUE_LOOP, .loop = &open->loop});
    }
    if (open->outer_turn == 0) {
        m->render->turn = item.kind == TAKT_VALUE_DICT ? item.origin & TAKT_ORIGIN_TURN : 0;
    }
    push(m, item);
    return true;
}

static void keep_item(machine *m)
{
    frame *open = innermost(m);
    if (takt_value_truth(pop(m))) {
        takt_list_add(m->render, &open->held, open->loop.items[open->loop.number - 1]);
    }
}

/* True if the loop has had an item. */
static bool end_loop(machine *m)
{
    const frame *open = innermost(m);
    leave(m);
    if (open->sifts) {
        push(m, open->held);
    }
    return open->loop.count > 0;
}

/* Returns the macro's first instruction. */
static const takt_instruction *call_macro(machine *m, takt_value macro, const takt_value *arguments,
                                          const takt_instruction *call)
{
    const takt_instruction *parameters = &m->program->code[macro.integer + 1];
    uint32_t count = parameters[-1].count;
    uint32_t first = m->local_count;
    enter(m, takt_min32(macro.count, m->frame_count), false)->caller = call;
    for (uint32_t i = 0; i < count; i++) {
        takt_value unset = m->program->names[parameters[i].operand];
        unset.kind = TAKT_VALUE_UNDEFINED;
        add_local(m, parameters[i].operand, unset);
    }
    for (uint32_t i = 0; i < call->count && takt_render_spend(m->render, 1); i++) {
        uint32_t place = i;
        if (arguments[i].kind == TAKT_VALUE_KEYWORD) {
            takt_value name = takt_value_bytes(arguments[i].text, arguments[i].count, 0);
            place = 0;
            while (
                place < count &&
                !takt_value_equal(m->render, m->program->names[parameters[place].operand], name)) {
                place++;
            }
            i++;
        }
        if (place >= count) {
            takt_render_refuse(m->render, "the macro does not take these arguments");
            break;
        }
        m->locals[first + place].value = arguments[i];
        m->locals[first + place].is_given = true;
    }
    return parameters + count;
}

static const takt_instruction *call(machine *m, const takt_instruction *at)
{
    takt_value *arguments = pop_many(m, at->count);
    takt_value callee = pop(m);
    if (callee.kind == TAKT_VALUE_MACRO) {
        return call_macro(m, callee, arguments, at);
    }
    push(m, callee.kind == TAKT_VALUE_BUILTIN && callee.builtin
                ? takt_builtin_call(m->render, callee.builtin, TAKT_AS_GLOBAL, arguments, at->count)
                : takt_render_misuse(m->render, "call", callee));
    return at + 1;
}

static void call_builtin(machine *m, const takt_instruction *at, unsigned use)
{
    takt_value callee = m->program->constants[at->operand];
    takt_value *arguments = pop_many(m, at->count);
    push(m, callee.kind == TAKT_VALUE_BUILTIN
                ? takt_builtin_call(m->render, callee.builtin, use, arguments, at->count)
                : takt_builtin_lacking(m->render, callee, use));
}

/* For the instructions that may jump: whether this one does. */
static bool jumps(machine *m, const takt_instruction *at)
{
    bool does = true;
    const takt_value *operands = NULL;
    switch (at->opcode) {
    case TAKT_DO_JUMP_UNLESS:
        return !takt_value_truth(pop(m));
    case TAKT_DO_AND:
    case TAKT_DO_OR:
        does = takt_value_truth(m->stack[m->stack_count - 1]) == (at->opcode == TAKT_DO_OR);
        m->stack_count -= !does;
        return does;
    case TAKT_DO_CHAIN:
        operands = pop_many(m, 2);
        does = !takt_operate(m->render, at->count, operands[0], operands[1]).integer;
        push(m, does ? takt_value_boolean(false) : operands[1]);
        return does;
    case TAKT_DO_NEXT:
        return !next_item(m);
    case TAKT_DO_END_FOR:
        return end_loop(m);
    case TAKT_DO_MACRO:
        push(m, (takt_value){.kind = TAKT_VALUE_MACRO,
                             .count = m->frame_count,
                             .integer = at - m->program->code});
        return true;
    case TAKT_DO_DEFAULT:
        return m->locals[innermost(m)->first_local + at->count].is_given;
    default:
        return true;
    }
}

/* Returns the next instruction. */
static const takt_instruction *step(machine *m, const takt_instruction *at)
{
    takt_render *render = m->render;
    const takt_value *constants = m->program->constants;
    const takt_value *operands = NULL;
    switch (at->opcode) {
    case TAKT_DO_CONSTANT:
        push(m, constants[at->operand]);
        break;
    case TAKT_DO_LOAD:
        push(m, load(m, at->operand));
        break;
    case TAKT_DO_STORE:
        store(m, at->operand, pop(m));
        break;
    case TAKT_DO_SET_FIELD:
        set_field(m, constants[at->operand]);
        break;
    case TAKT_DO_UNPACK:
        unpack(m, at->count);
        break;
    case TAKT_DO_ATTRIBUTE:
        push(m, takt_operate_attribute(render, pop(m), constants[at->operand]));
        break;
    case TAKT_DO_ITEM:
        operands = pop_many(m, 2);
        push(m, pick(m, operands[0], operands[1]));
        break;
    case TAKT_DO_SLICE:
        operands = pop_many(m, 4);
        push(m, takt_operate_slice(render, operands[0], operands + 1));
        break;
    case TAKT_DO_GATHER:
        push(m, gather(m, (takt_value_kind)at->operand, at->count));
        break;
    case TAKT_DO_OPERATE:
        operands = pop_many(m, 2);
        push(m, takt_operate(render, at->count, operands[0], operands[1]));
        break;
    case TAKT_DO_SIGN:
        operands = pop_many(m, 1);
        push(m, takt_value_is_number(*operands)
                    ? takt_operate(render, TAKT_OPERATOR_MULTIPLY, *operands,
                                   takt_value_integer(at->operand))
                    : takt_render_misuse(render, "calculate with", *operands));
        break;
    case TAKT_DO_NOT:
        push(m, takt_value_boolean(!takt_value_truth(pop(m))));
        break;
    case TAKT_DO_CALL:
        return call(m, at);
    case TAKT_DO_FILTER:
        call_builtin(m, at, TAKT_AS_FILTER);
        break;
    case TAKT_DO_TEST:
        call_builtin(m, at, TAKT_AS_TEST);
        break;
    case TAKT_DO_METHOD:
        call_builtin(m, at, TAKT_AS_METHOD);
        break;
    case TAKT_DO_WRITE:
        write_value(m, pop(m));
        break;
    case TAKT_DO_CAPTURE:
        enter(m, m->frame_count, false);
        break;
    case TAKT_DO_END_CAPTURE:
        end_capture(m, at->count);
        break;
    case TAKT_DO_FOR:
        begin_loop(m, at->count);
        break;
    case TAKT_DO_KEEP:
        keep_item(m);
        break;
    case TAKT_DO_RETURN:
        at = innermost(m)->caller;
        push(m, leave(m));
        break;
    default:
        return at + (jumps(m, at) ? at->operand : 1);
    }
    return at + 1;
}

takt_value takt_template_render(const takt_template *compiled, takt_render *render,
                                takt_value variables)
{
    uint32_t most_stacked = MAX_STACK + compiled->most_operands;
    machine *m =
        takt_render_take(render, sizeof *m + (most_stacked + MOST_PUSHED) * sizeof(takt_value));
    takt_value *globals = takt_render_take(render, compiled->variable_count * sizeof *globals);
    if (!m || !globals) {
        return takt_value_text("");
    }
    /* The arrays are left as they are, since few of their bytes are ever used. */
    memset(m, 0, offsetof(machine, frames));
    m->program = compiled;
    m->render = render;
    m->text = takt_value_text("");
    m->globals = globals;
    for (uint32_t i = 0; i < compiled->variable_count; i++) {
        const takt_value *given = takt_dict_find(render, variables, compiled->names[i]);
        globals[i] = given ? *given : compiled->globals[i];
    }
    for (const takt_instruction *at = compiled->code; at->opcode != TAKT_DO_END;) {
        const takt_instruction *next = step(m, at);
        if (m->stack_count > most_stacked) {
            refuse_depth(m);
        }
        if (!takt_render_spend(render, 1)) {
            if (render->status == TAKT_INVALID) {
                takt_error_prefix(render->error, "line %u: ", at->line);
            }
            break;
        }
        at = next;
    }
    render->turn = 0;
    return m->text;
}
