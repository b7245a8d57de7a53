#include "io/examples/chat.h"

#include <stdio.h>

#include "io/format/json.h"

takt_value takt_chat_render(const takt_chat *chat, takt_render *render,
                            takt_conversation *conversation, bool prompts)
{
    const takt_chat_files *files = chat->files;
    takt_value variables = takt_value_reserve(render, TAKT_VALUE_DICT, 4 + files->token_count);
    takt_dict_set(render, &variables, takt_value_text("messages"), conversation->messages);
    takt_dict_set(render, &variables, takt_value_text("tools"), conversation->tools);
    takt_dict_set(render, &variables, takt_value_text("documents"),
                  (takt_value){.kind = TAKT_VALUE_NONE});
    takt_dict_set(render, &variables, takt_value_text("add_generation_prompt"),
                  takt_value_boolean(prompts));
    for (uint32_t i = 0; i < files->token_count; i++) {
        takt_dict_set(render, &variables, takt_value_text(files->tokens[i].name),
                      takt_value_text(files->tokens[i].spelling));
    }
    takt_value text = takt_template_render(chat->compiled, render, variables);
    if (render->status == TAKT_OK) {
        takt_turns_locate(conversation, text);
    }
    return text;
}

/* What a template insists on, and so every trial has. */
enum {
    WITH_SYSTEM = 1,
    WITH_TOOLS = 2,
    WITH_REASONING = 4,
    FORM_COUNT = 8
};

typedef struct probe {
    takt_chat *chat;
    takt_arena *scratch;
    takt_error *error;
    unsigned form;
    takt_intake intake;
    bool lacks_memory;
} probe;

typedef struct trial {
    takt_value text;        /* undefined where the template refuses */
    const takt_turn *turns; /* from the first question on */
} trial;

#define SYSTEM "{\"role\":\"system\",\"content\":\"System\"},"
#define QUESTION "{\"role\":\"user\",\"content\":\"Question\"}"
#define ANSWER ",{\"role\":\"assistant\",\"content\":\"Answer\"}"
#define REASONED ",{\"role\":\"assistant\",\"content\":\"Answer\",\"reasoning_content\":\"Reason\"}"
#define PARTS(role, text)                                                                          \
    "{\"role\":\"" role "\",\"content\":[{\"type\":\"text\",\"text\":\"" text "\"}]}"
#define CALL(arguments)                                                                            \
    ",{\"role\":\"assistant\",\"content\":null,\"tool_calls\":[{\"id\":\"123456789\","             \
    "\"type\":\"function\",\"function\":{\"name\":\"f\",\"arguments\":" arguments "}}]}"
#define AS_OBJECT "{\"k\":\"Value\"}"
#define AS_STRING "\"{\\\"k\\\": \\\"Value\\\"}\""
#define RESULT(content)                                                                            \
    ",{\"role\":\"tool\",\"name\":\"f\",\"tool_call_id\":\"123456789\",\"content\":" content "}"
#define TOOLS                                                                                      \
    "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"f\",\"description\":\"d\","        \
    "\"parameters\":{\"type\":\"object\",\"required\":[\"k\"],\"properties\":{\"k\":"              \
    "{\"type\":\"string\",\"description\":\"d\"}}}}}],"

static trial attempt(probe *p, takt_render *render, const char *messages, bool prompts)
{
    enum {
        RECORD_BYTES = 1024
    };
    char *json = takt_render_take(render, RECORD_BYTES);
    takt_json record = {0};
    if (json) {
        (void)snprintf(json, RECORD_BYTES, "{%s\"messages\":[%s%s]}",
                       p->form & WITH_TOOLS ? TOOLS : "", p->form & WITH_SYSTEM ? SYSTEM : "",
                       messages);
        render->status = takt_json_parse(json, strlen(json), p->scratch, &record, p->error);
    }
    takt_conversation conversation = takt_conversation_read(render, record, &p->intake);
    for (uint32_t i = 0; (p->form & WITH_REASONING) && i < conversation.messages.count; i++) {
        takt_value *message = &conversation.messages.items[i];
        *message = takt_dict_copy(render, *message, 1);
        takt_dict_set(render, message, takt_value_text("reasoning_content"), takt_value_text(""));
    }
    takt_value text = takt_chat_render(p->chat, render, &conversation, prompts);
    return render->status == TAKT_OK
               ? (trial){text, conversation.turns + (p->form & WITH_SYSTEM ? 2 : 1)}
               : (trial){0};
}

/* Of all the memory that it takes, only the result stays taken. */
static trial try_messages(probe *p, const char *messages, bool prompts)
{
    takt_render render = {.scratch = p->scratch, .error = p->error};
    takt_turn *turns = takt_render_take(&render, 4 * sizeof *turns);
    uint64_t mark = p->scratch->used;
    trial tried = attempt(p, &render, messages, prompts);
    if (tried.turns && turns) {
        tried.turns = memcpy(turns, tried.turns, 4 * sizeof *turns);
    }
    takt_arena_rewind(p->scratch, mark);
    char *kept = takt_render_take(&render, tried.text.count);
    p->lacks_memory |= render.status == TAKT_NO_SPACE;
    if (!kept || !tried.turns) {
        return (trial){0};
    }
    tried.text =
        takt_value_bytes(memmove(kept, tried.text.text, tried.text.count), tried.text.count, 0);
    return tried;
}

static bool holds(trial tried, const char *words)
{
    return tried.turns && memmem(tried.text.text, tried.text.count, words, strlen(words));
}

static bool are_same(trial a, trial b)
{
    return a.turns && b.turns && a.text.count == b.text.count &&
           memcmp(a.text.text, b.text.text, a.text.count) == 0;
}

/* The header is as much of turn `answer` as the generation prompt for the messages before it
 * spells. Where the template has no such prompt, it is all that comes before the answer's text. */
static void probe_header(probe *p, trial whole, size_t answer, const char *before,
                         takt_header *header)
{
    if (!whole.turns) {
        return;
    }
    const takt_turn *turn = &whole.turns[answer];
    trial prompted = try_messages(p, before, true);
    uint32_t end = whole.turns[answer - 1].own_to;
    uint32_t at = prompted.turns ? prompted.turns[answer - 1].own_to : 0;
    for (; end < turn->own_from && at < prompted.text.count &&
           whole.text.text[end] == prompted.text.text[at];
         at++) {
        end++;
    }
    const char *text = whole.text.text + turn->from;
    uint32_t bytes = end > turn->from ? end - turn->from : 0;
    bytes = at < prompted.text.count ? takt_header_cut(text, bytes) : bytes;
    if (bytes == 0 && !takt_string_is_blank(whole.text, turn->from, turn->own_from) &&
        (!prompted.turns || are_same(prompted, try_messages(p, before, false)))) {
        bytes = turn->own_from - turn->from;
    }
    /* Of a longer one, its end will do. */
    header->bytes = takt_min32(bytes, sizeof header->text);
    memcpy(header->text, text + bytes - header->bytes, header->bytes);
}

/* Returns the template's text for a tool call, or nothing if it leaves the call out. */
static trial probe_arguments(probe *p, takt_intake *intake)
{
    trial object = try_messages(p, QUESTION CALL(AS_OBJECT) RESULT("\"r\"") ANSWER, false);
    trial string = try_messages(p, QUESTION CALL(AS_STRING) RESULT("\"r\"") ANSWER, false);
    intake->argument_objects = holds(object, "Value");
    intake->argument_strings =
        intake->argument_objects ? are_same(object, string) : holds(string, "Value");
    return intake->argument_objects ? object : intake->argument_strings ? string : (trial){0};
}

static void probe_tools(probe *p)
{
    takt_intake *intake = &p->chat->intake;
    takt_turn_style *style = &p->chat->style;
    takt_intake with_nulls = *intake;
    p->form |= WITH_TOOLS;
    trial empty = probe_arguments(p, intake);
    p->intake.nulls = with_nulls.nulls = true;
    trial null = probe_arguments(p, &with_nulls);
    style->writes_tool_calls = empty.turns || null.turns;
    if (!style->writes_tool_calls) {
        intake->nulls = try_messages(p, QUESTION CALL("{}"), false).turns != NULL;
    } else if (null.turns && (!empty.turns || null.text.count <= empty.text.count)) {
        /* Otherwise it writes "None", which is nothing to learn. */
        *intake = with_nulls;
        intake->needs_nulls = !empty.turns;
    }
    p->intake = *intake;
    p->intake.results = true;
    trial result = try_messages(p, QUESTION CALL("{}") RESULT("{\"k\":\"Result\"}") ANSWER, false);
    intake->results = holds(result, "Result");
    result = try_messages(p, QUESTION CALL("{}") RESULT("\"Result\"") ANSWER, false);
    if (result.turns && result.turns[2].own_bytes > 0) {
        probe_header(p, result, 3, QUESTION CALL("{}") RESULT("\"Result\""),
                     &style->headers[TAKT_HEADER_AFTER_RESULT]);
    }
}

static takt_status probe_template(probe *p)
{
    takt_turn_style *style = &p->chat->style;
    trial last = {0};
    /* The plainest form comes once more, so that its failure is the one that is told. */
    for (unsigned form = 0; form <= FORM_COUNT && !last.turns; form++) {
        p->form = form % FORM_COUNT;
        last = try_messages(p, QUESTION ANSWER, false);
    }
    if (!last.turns) {
        return TAKT_INVALID;
    }
    if (!holds(last, "Answer") && last.turns[1].own_bytes == 0) {
        return takt_fail(p->error, TAKT_INVALID, "it does not write what the assistant says");
    }
    trial earlier = try_messages(p, QUESTION ANSWER "," QUESTION, false);
    earlier = holds(earlier, "Answer") ? earlier : last;
    probe_header(p, last, 1, QUESTION, &style->headers[TAKT_HEADER_LAST]);
    probe_header(p, earlier, 1, QUESTION, &style->headers[TAKT_HEADER_EARLIER]);
    probe_header(p, try_messages(p, QUESTION REASONED, false), 1, QUESTION,
                 &style->headers[TAKT_HEADER_REASONED]);
    style->has_no_end =
        takt_string_is_blank(earlier.text, earlier.turns[1].own_to, earlier.turns[1].to);
    p->chat->intake.parts = are_same(
        last, try_messages(p, PARTS("user", "Question") "," PARTS("assistant", "Answer"), false));
    probe_tools(p);
    return TAKT_OK;
}

takt_status takt_chat_open(takt_chat *chat, const takt_chat_files *files, takt_value source,
                           takt_arena *memory, takt_error *error)
{
    *chat = (takt_chat){.files = files, .intake.source = source};
    takt_status status =
        takt_template_compile(&chat->compiled, source.text, source.count, memory, error);
    if (status != TAKT_OK) {
        return status;
    }
    chat->style.has_marks = takt_template_has_generation_marks(chat->compiled);
    uint64_t mark = memory->used;
    takt_error failure;
    probe p = {.chat = chat, .scratch = memory, .error = &failure};
    p.intake = (takt_intake){
        .source = source, .parts = true, .argument_objects = true, .argument_strings = true};
    status = probe_template(&p);
    takt_arena_rewind(memory, mark);
    if (p.lacks_memory) {
        return takt_scratch_exhausted(memory, error);
    }
    if (status != TAKT_OK) {
        *error = failure;
    }
    return status;
}
