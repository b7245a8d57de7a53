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

typedef struct probe {
    takt_chat *chat;
    takt_arena *scratch;
    takt_error *error;
    const char *system; /* a message and its comma, where the template wants one */
    const char *tools;  /* likewise, a member */
    bool lacks_memory;
} probe;

/* The text is undefined where the template refuses. */
typedef struct trial {
    takt_value text;
    takt_turn question, answer;
} trial;

#define QUESTION "{\"role\":\"user\",\"content\":\"Question\"}"
#define ANSWER "{\"role\":\"assistant\",\"content\":\"Answer\"}"
#define PARTS(role, text)                                                                          \
    "{\"role\":\"" role "\",\"content\":[{\"type\":\"text\",\"text\":\"" text "\"}]}"
#define CALL(arguments, result)                                                                    \
    QUESTION ",{\"role\":\"assistant\",\"content\":null,\"tool_calls\":[{\"id\":\"123456789\","    \
             "\"type\":\"function\",\"function\":{\"name\":\"f\",\"arguments\":" arguments "}}]}," \
             "{\"role\":\"tool\",\"name\":\"f\",\"tool_call_id\":\"123456789\","                   \
             "\"content\":" result "}," ANSWER
#define TOOLS                                                                                      \
    "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"f\",\"description\":\"d\","        \
    "\"parameters\":{\"type\":\"object\",\"required\":[\"k\"],\"properties\":{\"k\":"              \
    "{\"type\":\"string\",\"description\":\"d\"}}}}}],"

static trial try_once(probe *p, const takt_intake *intake, const char *messages, bool prompts)
{
    enum {
        RECORD_BYTES = 1024
    };
    takt_render render = {.scratch = p->scratch, .error = p->error};
    char *json = takt_render_take(&render, RECORD_BYTES);
    takt_json record = {0};
    trial tried = {0};
    if (json) {
        (void)snprintf(json, RECORD_BYTES, "{%s\"messages\":[%s%s]}", p->tools, p->system,
                       messages);
        render.status = takt_json_parse(json, strlen(json), p->scratch, &record, p->error);
    }
    takt_conversation conversation = takt_conversation_read(&render, record, intake);
    takt_value text = takt_chat_render(p->chat, &render, &conversation, prompts);
    if (render.status == TAKT_OK) {
        const takt_turn *turns = conversation.turns + (p->system[0] ? 2 : 1);
        tried = (trial){text, turns[0], turns[1]};
    }
    p->lacks_memory |= render.status == TAKT_NO_SPACE;
    return tried;
}

/* Hands the template the messages as they are. */
static trial try_plain(probe *p, const char *messages, bool prompts)
{
    takt_intake intake = {p->chat->intake.source, true, true, false, true, true};
    return try_once(p, &intake, messages, prompts);
}

static bool holds(takt_value text, const char *words)
{
    return text.kind && memmem(text.text, text.count, words, strlen(words));
}

static bool are_same(takt_value a, takt_value b)
{
    return a.kind && b.kind && a.count == b.count && memcmp(a.text, b.text, a.count) == 0;
}

/* Whether the words get through, beside null content or else beside none. */
static bool passes(probe *p, const char *messages, const char *words)
{
    uint64_t mark = p->scratch->used;
    takt_intake intake = {p->chat->intake.source, true, true, true, true, true};
    bool does = holds(try_once(p, &intake, messages, false).text, words) ||
                holds(try_plain(p, messages, false).text, words);
    takt_arena_rewind(p->scratch, mark);
    return does;
}

static void probe_intake(probe *p, takt_value plain_text)
{
    takt_intake *intake = &p->chat->intake;
    trial parts = try_plain(p, PARTS("user", "Question") "," PARTS("assistant", "Answer"), false);
    intake->parts = are_same(plain_text, parts.text);
    p->tools = TOOLS;
    intake->argument_objects = passes(p, CALL("{\"k\":\"Value\"}", "\"r\""), "Value");
    intake->argument_strings =
        passes(p, CALL("\"{\\\"k\\\":\\\"Value\\\"}\"", "\"r\""), "{\"k\":\"Value\"}");
    intake->results = passes(p, CALL("{\"k\":\"v\"}", "{\"k\":\"Result\"}"), "Result");
    intake->nulls = true;
    p->chat->style.writes_tool_calls = intake->argument_objects || intake->argument_strings;
}

static bool is_blank(takt_value text, uint32_t from, uint32_t to)
{
    while (from < to) {
        if (!takt_point_is_space(takt_string_next(text, &from))) {
            return false;
        }
    }
    return true;
}

/* The header is as much of the answer's turn as the generation prompt spells. Where the template
 * has no such prompt, it is all that comes before the answer. */
static takt_status probe_header(probe *p, const trial *whole)
{
    takt_turn_style *style = &p->chat->style;
    const takt_turn *answer = &whole->answer;
    trial prompted = try_plain(p, QUESTION, true);
    uint32_t end = whole->question.own_to;
    uint32_t at = prompted.question.own_to;
    for (; end < answer->own_from && at < prompted.text.count &&
           whole->text.text[end] == prompted.text.text[at];
         at++) {
        end++;
    }
    const char *header = whole->text.text + answer->from;
    uint32_t bytes = end > answer->from ? end - answer->from : 0;
    bytes = at < prompted.text.count ? takt_header_cut(header, bytes) : bytes;
    if (bytes == 0 && !is_blank(whole->text, answer->from, answer->own_from) &&
        (!prompted.text.kind || are_same(prompted.text, try_plain(p, QUESTION, false).text))) {
        bytes = answer->own_from - answer->from;
    }
    if (bytes > sizeof style->header) {
        return takt_fail(p->error, TAKT_INVALID, "its generation prompt is longer than %zu bytes",
                         sizeof style->header);
    }
    memcpy(style->header, header, bytes);
    style->header_bytes = bytes;
    style->has_no_end = is_blank(whole->text, answer->own_to, answer->to);
    return TAKT_OK;
}

static takt_status probe_template(probe *p)
{
    trial whole = {0};
    /* Some templates insist on a system turn, or on tools. The plainest trial comes last again, so
     * that its failure is the one to be told. */
    for (unsigned form = 0; form <= 4 && !whole.text.kind; form++) {
        p->system = form & 1 ? "{\"role\":\"system\",\"content\":\"System\"}," : "";
        p->tools = form & 2 ? TOOLS : "";
        whole = try_plain(p, QUESTION "," ANSWER, false);
    }
    if (!whole.text.kind) {
        return TAKT_INVALID;
    }
    if (!holds(whole.text, "Answer") && whole.answer.own_bytes == 0) {
        return takt_fail(p->error, TAKT_INVALID, "it does not write what the assistant says");
    }
    takt_status status = probe_header(p, &whole);
    if (status == TAKT_OK) {
        probe_intake(p, whole.text);
    }
    return status;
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
