#include "io/examples/conversation.h"

#include "io/format/json.h"
#include "io/template/builtin.h"
#include "io/template/operators.h"
#include "io/template/print.h"

enum {
    MAX_MESSAGES = 8000,
    MOST_IMPLIED = 3 /* by a record's keys, beside its lists */
};
_Static_assert(MAX_MESSAGES + MOST_IMPLIED <= (int)TAKT_ORIGIN_TURN, "an origin names any message");

typedef struct reading {
    takt_render *render;
    const takt_intake *intake;
    takt_conversation conversation;
    uint16_t origin; /* of the message in hand */
} reading;

static takt_json member(takt_json object, const char *key)
{
    takt_json value = takt_json_member(object, key);
    return takt_json_is_set(value) ? value : (takt_json){0};
}

/* A value as a message shows it. Messages go to logs that more people read than the examples, so
 * strings are left out, but for keys and the kinds of things. */
static takt_words outline(takt_json json)
{
    static const char kinds[][8] = {"\"role\"", "\"from\"", "\"type\""};
    takt_words words = {0};
    const char *at = json.kind ? json.token->text : "";
    const char *end = json.kind ? at + json.token->bytes : at;
    size_t length = 0;
    for (bool names_kind = false; at < end;) {
        const char *next = at + 1;
        while (*at == '"' && *next != '"') {
            next += *next == '\\' ? 2 : 1;
        }
        next += *at == '"';
        const char *shown = (unsigned char)*at <= ' ' ? " " : at;
        size_t bytes = (size_t)(next - at);
        if (*at == '"') {
            bool is_key = next < end && *next == ':';
            if (!is_key && !names_kind) {
                bytes = strlen(shown = "\"...\"");
            }
            names_kind = false;
            for (size_t i = 0; is_key && i < TAKT_COUNT_OF(kinds); i++) {
                names_kind |= bytes == strlen(kinds[i]) && memcmp(at, kinds[i], bytes) == 0;
            }
        }
        if (bytes + sizeof "..." > sizeof words.text - length) {
            memcpy(words.text + length, "...", sizeof "...");
            break;
        }
        memcpy(words.text + length, shown, bytes);
        length += bytes;
        at = next;
    }
    return json.kind ? words : takt_json_words(json);
}

static takt_json turns_of(takt_json record)
{
    static const char keys[][16] = {"messages", "conversations", "conversation"};
    for (size_t i = 0; i < TAKT_COUNT_OF(keys); i++) {
        takt_json turns = member(record, keys[i]);
        if (i < 2 ? turns.kind != TAKT_JSON_ABSENT : turns.kind == TAKT_JSON_ARRAY) {
            return turns;
        }
    }
    return (takt_json){0};
}

bool takt_record_is_conversation(takt_json record)
{
    return turns_of(record).kind ||
           (member(record, "instruction").kind && member(record, "output").kind) ||
           (member(record, "prompt").kind == TAKT_JSON_ARRAY && member(record, "completion").kind);
}

static takt_value text_of(takt_render *render, takt_json json, const char *key, uint16_t origin)
{
    if (json.kind == TAKT_JSON_NUMBER) {
        return takt_value_bytes(json.token->text, json.token->bytes, origin);
    }
    if (json.kind != TAKT_JSON_STRING) {
        takt_render_refuse(render, "\"%s\" is %s; make it a string", key, outline(json).text);
    }
    takt_value text = takt_value_of_json(render, json, origin);
    return text.kind == TAKT_VALUE_STRING ? text : takt_value_text("");
}

takt_value takt_record_text(takt_render *render, takt_json record, const char *key)
{
    return text_of(render, takt_json_member(record, key), key, TAKT_ORIGIN_USERS);
}

static bool is_blank(takt_value text)
{
    return text.kind == TAKT_VALUE_STRING ? takt_string_is_blank(text, 0, text.count)
                                          : !takt_value_is_set(text);
}

/* The JSON that a string spells. Anything else stays as it is, and so does a string on failure. */
static takt_json unquoted(takt_render *render, takt_json json)
{
    static const char start[] = "{\"\":";
    char *text = json.kind == TAKT_JSON_STRING
                     ? takt_render_take(render, json.token->bytes + sizeof start)
                     : NULL;
    if (!text) {
        return json;
    }
    memcpy(text, start, sizeof start);
    size_t bytes = strlen(start) + takt_json_decode(json, text + strlen(start));
    text[bytes++] = '}';
    takt_json object = {0};
    takt_error error;
    if (takt_json_parse_python(text, bytes, render->scratch, &object, &error) == TAKT_NO_SPACE) {
        render->status = takt_scratch_exhausted(render->scratch, render->error);
    }
    return object.count == 1 ? takt_json_member(object, "") : json;
}

static takt_value as_json_text(takt_render *render, takt_value value)
{
    return takt_print(render, value, &(takt_print_style){.is_json = true});
}

static void put(reading *r, takt_value *dict, const char *key, takt_value value)
{
    takt_dict_set(r->render, dict, takt_value_text(key), value);
}

/* An object's members but those that are null, with room for more. */
static takt_value dict_of(reading *r, takt_json object, const char *kept_null)
{
    takt_value dict = takt_value_reserve(r->render, TAKT_VALUE_DICT, object.count + 6);
    for (takt_json key = takt_json_first(object); key.kind; key = takt_json_next(key)) {
        takt_json value = takt_json_value(key);
        bool lists_no_calls =
            takt_json_equals(key, "tool_calls") &&
            (takt_json_equals(value, "") || (value.kind == TAKT_JSON_ARRAY && value.count == 0));
        if ((takt_json_is_set(value) || takt_json_equals(key, kept_null)) && !lists_no_calls) {
            takt_dict_set(r->render, &dict, takt_value_of_json(r->render, key, r->origin),
                          takt_value_of_json(r->render, value, r->origin));
        }
    }
    dict.origin = r->origin;
    return dict;
}

static bool is_quoted_in(takt_render *render, takt_value source, takt_value word)
{
    for (int64_t at = 0;
         word.count > 0 && (at = takt_string_find(render, source, word, (uint32_t)at + 1)) > 0;) {
        char quote = source.text[at - 1];
        if ((quote == '\'' || quote == '"') && at + word.count < source.count &&
            source.text[at + word.count] == quote) {
            return true;
        }
    }
    return false;
}

/* Templates make special tokens of roles, so the result is the template's word, not the user's. */
static takt_value role_of(reading *r, takt_json json)
{
    static const struct {
        char word[16], role[12];
        bool may_stay; /* where the template names it */
    } synonyms[] = {{"user", "user", false},
                    {"assistant", "assistant", false},
                    {"system", "system", false},
                    {"tool", "tool", false},
                    {"human", "user", false},
                    {"prompter", "user", false},
                    {"gpt", "assistant", false},
                    {"chatgpt", "assistant", false},
                    {"model", "assistant", false},
                    {"bot", "assistant", false},
                    {"chatbot", "assistant", false},
                    {"ai", "assistant", false},
                    {"bing", "assistant", false},
                    {"bard", "assistant", false},
                    {"function_call", "assistant", false},
                    {"developer", "system", true},
                    {"function", "tool", true},
                    {"observation", "tool", true},
                    {"ipython", "tool", true}};
    takt_value word = text_of(r->render, json, "role", 0);
    while (word.count > 0 && (word.text[0] == ' ' || word.text[word.count - 1] == ' ')) {
        word.text += word.text[0] == ' ';
        word.count--;
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(synonyms); i++) {
        takt_value known = takt_value_text(synonyms[i].word);
        uint32_t same = 0;
        while (same < known.count && word.count == known.count &&
               (word.text[same] | 0x20) == (known.text[same] | 0x20)) {
            same++;
        }
        if (same == known.count) {
            bool stays = synonyms[i].may_stay && is_quoted_in(r->render, r->intake->source, known);
            return stays ? known : takt_value_text(synonyms[i].role);
        }
    }
    word = takt_builtin_lower(r->render, word);
    bool is_plain = word.count > 0;
    for (uint32_t i = 0; i < word.count; i++) {
        is_plain &= (word.text[i] >= 'a' && word.text[i] <= 'z') || word.text[i] == '_';
    }
    if (!is_plain || !is_quoted_in(r->render, r->intake->source, word)) {
        takt_render_refuse(r->render,
                           "neither takt nor the chat template knows the role %s; use system, "
                           "user, assistant or tool",
                           takt_json_words(json).text);
    }
    return word;
}

static bool is_text_part(takt_json part)
{
    takt_json type = member(part, "type");
    bool says_text = !type.kind || takt_json_equals(type, "text") ||
                     takt_json_equals(type, "input_text") || takt_json_equals(type, "output_text");
    return part.kind == TAKT_JSON_STRING ||
           (says_text && member(part, "text").kind == TAKT_JSON_STRING);
}

static takt_value read_parts(reading *r, takt_json parts, takt_turn *turn)
{
    takt_value list = takt_value_reserve(r->render, TAKT_VALUE_LIST, parts.count);
    takt_value joined = takt_value_text("");
    for (takt_json part = takt_json_first(parts); part.kind; part = takt_json_next(part)) {
        if (!is_text_part(part)) {
            return takt_render_refuse(r->render,
                                      "its content has the part %s, and takt trains on text only; "
                                      "remove that part or the example",
                                      outline(part).text);
        }
        takt_value text = takt_value_of_json(
            r->render, part.kind == TAKT_JSON_STRING ? part : member(part, "text"), r->origin);
        turn->has_text |= !is_blank(text);
        if (r->intake->parts) {
            takt_value dict = takt_value_reserve(r->render, TAKT_VALUE_DICT, 2);
            put(r, &dict, "type", takt_value_text("text"));
            put(r, &dict, "text", text);
            takt_list_add(r->render, &list, dict);
        } else {
            takt_string_append(r->render, &joined, text);
        }
    }
    return r->intake->parts && parts.count > 0 ? list : joined;
}

static takt_value read_content(reading *r, takt_json content, takt_turn *turn)
{
    bool has_parts = content.kind == TAKT_JSON_ARRAY &&
                     (!turn->is_result || member(takt_json_first(content), "text").kind);
    if (has_parts) {
        return read_parts(r, content, turn);
    }
    if (turn->is_result && content.kind != TAKT_JSON_STRING) {
        takt_value result = takt_value_of_json(r->render, content, r->origin);
        return r->intake->results ? result : as_json_text(r->render, result);
    }
    takt_value text = text_of(r->render, content, "content", r->origin);
    turn->has_text |= !is_blank(text);
    return text;
}

static takt_value read_arguments(reading *r, takt_json given)
{
    takt_render *render = r->render;
    if (given.kind == TAKT_JSON_STRING && r->intake->argument_strings) {
        return takt_value_of_json(render, given, r->origin);
    }
    takt_json json = unquoted(render, given);
    takt_value arguments = takt_value_of_json(render, json, r->origin);
    if (is_blank(arguments)) {
        arguments = (takt_value){.kind = TAKT_VALUE_DICT, .origin = r->origin};
    } else if (given.kind == TAKT_JSON_STRING && json.token == given.token) {
        takt_render_refuse(render,
                           "the arguments of a tool call are %s, which is not JSON; "
                           "correct them or remove the example",
                           outline(given).text);
    }
    bool needs_text = r->intake->argument_strings && !r->intake->argument_objects;
    return needs_text ? as_json_text(render, arguments) : arguments;
}

static takt_value read_call(reading *r, takt_json json)
{
    bool is_wrapped = member(json, "function").kind == TAKT_JSON_OBJECT;
    takt_json inner = is_wrapped ? member(json, "function") : json;
    if (member(inner, "name").kind != TAKT_JSON_STRING) {
        return takt_render_refuse(r->render,
                                  "the tool call %s has no name; write it as {\"function\": "
                                  "{\"name\": ..., \"arguments\": ...}}",
                                  outline(json).text);
    }
    takt_value function = dict_of(r, inner, "");
    put(r, &function, "arguments", read_arguments(r, member(inner, "arguments")));
    takt_value call = is_wrapped ? dict_of(r, json, "") : takt_dict_copy(r->render, function, 2);
    if (!member(json, "type").kind && !is_wrapped) {
        put(r, &call, "type", takt_value_text("function"));
    }
    put(r, &call, "function", function);
    return call;
}

static takt_value read_calls(reading *r, takt_json json)
{
    bool is_list = json.kind == TAKT_JSON_ARRAY;
    takt_value calls = takt_value_reserve(r->render, TAKT_VALUE_LIST, is_list ? json.count : 1);
    for (takt_json call = is_list ? takt_json_first(json) : json; call.kind;
         call = is_list ? takt_json_next(call) : (takt_json){0}) {
        takt_list_add(r->render, &calls, read_call(r, call));
    }
    calls.origin = r->origin;
    return calls;
}

/* Templates know it by several names, which transformers fills in too. */
static void alias_reasoning(reading *r, takt_value *message, takt_turn *turn)
{
    static const char keys[][20] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < TAKT_COUNT_OF(keys); i++) {
        takt_value reasoning = takt_dict_get(r->render, *message, keys[i]);
        if (reasoning.kind) {
            put(r, message, keys[0], reasoning);
            if (!takt_dict_get(r->render, *message, keys[1]).kind) {
                put(r, message, keys[1], reasoning);
            }
            turn->has_text |= !is_blank(reasoning);
            return;
        }
    }
}

static bool has_no_weight(takt_render *render, takt_json json)
{
    takt_value weight = takt_value_of_json(render, json, 0);
    double number = takt_value_is_number(weight) ? takt_value_as_real(weight) : -1;
    if (json.kind && number != 0 && number != 1) {
        takt_render_refuse(render, "its \"weight\" is %s; make it 0 or 1",
                           takt_json_words(json).text);
    }
    return number == 0;
}

static takt_turn *next_turn(reading *r)
{
    uint32_t number = r->conversation.messages.count + 1;
    r->origin = (uint16_t)(TAKT_ORIGIN_USERS | number);
    return &r->conversation.turns[number];
}

static void read_message(reading *r, takt_json json)
{
    takt_turn *turn = next_turn(r);
    takt_json role = member(json, member(json, "role").kind ? "role" : "from");
    takt_json content = takt_json_member(json, "content");
    content = content.kind ? content : takt_json_member(json, "value");
    takt_json calls =
        member(json, member(json, "tool_calls").kind ? "tool_calls" : "function_call");
    if (!role.kind) {
        takt_render_refuse(r->render, "%s has no role; write {\"role\": ..., \"content\": ...}",
                           outline(json).text);
        return;
    }
    if (takt_json_equals(role, "function_call")) {
        calls = content;
        content = (takt_json){0};
    }
    takt_value message = dict_of(r, json, "content");
    takt_value name = role_of(r, role);
    put(r, &message, "role", name);
    turn->is_assistant = takt_value_spells(name, "assistant");
    turn->is_user = takt_value_spells(name, "user");
    turn->is_result = !turn->is_assistant && !turn->is_user && !takt_value_spells(name, "system");
    turn->is_excluded = has_no_weight(r->render, member(json, "weight"));
    alias_reasoning(r, &message, turn);
    calls = takt_json_equals(calls, "") ? (takt_json){0} : unquoted(r->render, calls);
    turn->has_tool_calls =
        calls.kind == TAKT_JSON_ARRAY ? calls.count > 0 : takt_json_is_set(calls);
    if (turn->has_tool_calls) {
        put(r, &message, "tool_calls", read_calls(r, calls));
    }
    if (takt_json_is_set(content)) {
        put(r, &message, "content", read_content(r, content, turn));
    } else if (turn->has_tool_calls && (content.kind ? r->intake->nulls : r->intake->needs_nulls)) {
        put(r, &message, "content", (takt_value){.kind = TAKT_VALUE_NONE});
    } else if (content.kind || turn->has_tool_calls || turn->has_text) {
        put(r, &message, "content", takt_value_text(""));
    } else {
        takt_render_refuse(r->render, "%s has no \"content\"; give it one", outline(json).text);
    }
    takt_list_add(r->render, &r->conversation.messages, message);
}

static void read_messages(reading *r, takt_json list)
{
    uint32_t number = 1;
    for (takt_json json = takt_json_first(list); json.kind && r->render->status == TAKT_OK;
         json = takt_json_next(json), number++) {
        read_message(r, json);
        if (r->render->status == TAKT_INVALID) {
            takt_error_prefix(r->render->error, "message %u: ", number);
        }
    }
}

/* A message of the forms that spell no roles. `more` follows after an empty line. */
static void add_message(reading *r, const char *role, takt_json json, const char *key,
                        takt_json more)
{
    takt_turn *turn = next_turn(r);
    takt_value content = text_of(r->render, json, key, r->origin);
    takt_value input = more.kind ? text_of(r->render, more, "input", r->origin) : (takt_value){0};
    if (!is_blank(input)) {
        takt_string_append_text(r->render, &content, content.count > 0 ? "\n\n" : "", r->origin);
        takt_string_append(r->render, &content, input);
    }
    takt_value message = dict_of(r, (takt_json){0}, "");
    put(r, &message, "role", takt_value_text(role));
    put(r, &message, "content", content);
    *turn = (takt_turn){.is_assistant = role[0] == 'a', .has_text = !is_blank(content)};
    takt_list_add(r->render, &r->conversation.messages, message);
}

static void add_system(reading *r, takt_json record)
{
    takt_json system = member(record, "system");
    if (system.kind == TAKT_JSON_STRING && !takt_json_equals(system, "")) {
        add_message(r, "system", system, "system", (takt_json){0});
    }
}

static void read_alpaca(reading *r, takt_json record, takt_json history)
{
    add_system(r, record);
    for (takt_json pair = takt_json_first(history); pair.kind; pair = takt_json_next(pair)) {
        takt_json question = pair.kind == TAKT_JSON_ARRAY ? takt_json_first(pair) : (takt_json){0};
        add_message(r, "user", question, "history", (takt_json){0});
        add_message(r, "assistant", takt_json_next(question), "history", (takt_json){0});
    }
    add_message(r, "user", member(record, "instruction"), "instruction", member(record, "input"));
    add_message(r, "assistant", member(record, "output"), "output", (takt_json){0});
}

/* Only the completion is learnt. */
static void read_prompted(reading *r, takt_json prompt, takt_json completion)
{
    read_messages(r, prompt);
    for (uint32_t n = 1; n <= r->conversation.messages.count; n++) {
        r->conversation.turns[n].is_excluded |= r->conversation.turns[n].is_assistant;
    }
    if (completion.kind == TAKT_JSON_ARRAY) {
        read_messages(r, completion);
    } else {
        add_message(r, "assistant", completion, "completion", (takt_json){0});
    }
}

static takt_value read_tools(takt_render *render, takt_json given)
{
    takt_json tools = takt_json_equals(given, "") ? (takt_json){0} : unquoted(render, given);
    if (!takt_json_is_set(tools)) {
        return (takt_value){.kind = TAKT_VALUE_NONE};
    }
    if (tools.kind != TAKT_JSON_ARRAY) {
        takt_render_refuse(render, "\"tools\" is %s; make it a list", outline(given).text);
    }
    return takt_value_of_json(render, tools, TAKT_ORIGIN_USERS);
}

takt_conversation takt_conversation_read(takt_render *render, takt_json record,
                                         const takt_intake *intake)
{
    reading r = {.render = render, .intake = intake};
    takt_json turns = unquoted(render, turns_of(record));
    takt_json prompt = member(record, "prompt");
    takt_json completion = member(record, "completion");
    takt_json history = member(record, "history");
    history = history.kind == TAKT_JSON_ARRAY ? history : (takt_json){0};
    uint32_t most = turns.kind ? turns.count : 2 * history.count + prompt.count + completion.count;
    if (most > MAX_MESSAGES) {
        takt_render_refuse(render, "it has more than %d messages; split the conversation",
                           MAX_MESSAGES);
    } else if (turns.kind && turns.kind != TAKT_JSON_ARRAY) {
        takt_render_refuse(render, "its messages are %s; make them a list", outline(turns).text);
    }
    size_t turn_bytes = (most + MOST_IMPLIED + 1) * sizeof(takt_turn);
    r.conversation.messages = takt_value_reserve(render, TAKT_VALUE_LIST, most + MOST_IMPLIED);
    r.conversation.tools = read_tools(render, member(record, "tools"));
    r.conversation.turns = takt_render_take(render, turn_bytes);
    if (!r.conversation.turns) {
        return r.conversation;
    }
    memset(r.conversation.turns, 0, turn_bytes);
    if (turns.kind) {
        takt_json first = takt_json_first(turns);
        if (member(first, "from").kind && !takt_json_equals(member(first, "from"), "system")) {
            add_system(&r, record);
        }
        read_messages(&r, turns);
    } else if (prompt.kind == TAKT_JSON_ARRAY && completion.kind) {
        read_prompted(&r, prompt, completion);
    } else {
        read_alpaca(&r, record, history);
    }
    return r.conversation;
}
