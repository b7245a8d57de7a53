"""Writes test/data/templates/expected.json: what transformers makes of the Jinja below, and of the
conversations below with each template of that folder. All of them are model-written."""

import itertools
import json
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

DATA = Path(__file__).resolve().parents[1] / "data"

Json = dict[str, Any]


def says(role: str, content: object, **more: object) -> Json:
    return {"role": role, "content": content, **more}


def calls(name: str, arguments: Json) -> list[Json]:
    return [{"id": "call00001", "type": "function", "function": {"name": name, "arguments": arguments}}]


PARAMETERS = {
    "city": {"type": "string", "description": "Zürich, or 東京"},
    "unit": {"type": "string", "description": "of heat", "enum": ["C", "F"], "default": "C"},
    "days": {"type": "array", "description": "from today", "items": {"type": "integer"}},
    "exact": {"type": "boolean", "description": "or <roughly>", "default": False},
}
SCHEMA = {"type": "object", "properties": PARAMETERS, "required": ["city"]}
FUNCTION = {"name": "weather", "description": 'Tells the weather & "more"', "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALLS = calls("weather", {"city": "Zürich", "days": [1, 2], "exact": True, "margin": 0.5})
RESULT = says("tool", '{"sky": "result0"}', name="weather", tool_call_id="call00001")
ASKED = [says("user", "Is question0 true?"), says("assistant", "Yes, answer0 is.")]
AGAIN = [says("user", " And\nquestion1 é 🙂? "), says("assistant", "4 answer1 'x' \"é\" 東京🙂")]
CONVERSATIONS: list[Json] = [
    {"messages": ASKED},
    {"messages": [says("system", "Obey system0."), *ASKED, *AGAIN]},
    {"messages": [*ASKED, *AGAIN, says("user", "Thanks, question2.")]},
    {"messages": [says("system", "Obey system0."), *ASKED], "tools": TOOLS},
    {"messages": [ASKED[0], says("assistant", "", tool_calls=CALLS), RESULT, ASKED[1]], "tools": TOOLS},
    {"messages": [*ASKED, AGAIN[0], says("assistant", "I will look.", tool_calls=CALLS)], "tools": TOOLS},
    {"messages": [ASKED[0], ASKED[1] | {"reasoning_content": "First."}, *AGAIN]},
    {"messages": [*ASKED, AGAIN[0], AGAIN[1] | {"reasoning_content": "So reason0 holds."}]},
    {
        "messages": [
            ASKED[0],
            says("assistant", "<think>\nFirst.\n</think>\n\nYes, answer0 is."),
            AGAIN[0],
            says("assistant", "<think>\nSo reason0 holds.\n</think>\n\nNo, answer1."),
        ]
    },
]

VARIABLES = {
    "s": " Héllo, wörld 東京\u00a0\n",
    "odd": "a\0b\x7f\u200b\U0001f600\U000e0001'\"\\\t\b<&>",
    "n": [3, 1, 2],
    "d": {"b": 1, "a": [1.5, None, True], "items": {"type": "x"}, "": {}, "e": []},
    "f": [1e16, 1e-5, 0.1, -0.0, 100.0, 123456789012345678901234567890, -7, 2.5e-300],
    "people": [{"name": "bo", "age": 7}, {"name": "Al", "age": 30, "pet": {"kind": "cat"}}, {"name": "cy"}],
}
# Each is tried as {{ expression }}.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, 7 % -3, 7 / 2, 2 ** 3 ** 2, -2 ** 2, 7.5 // 2, -7.5 % 2, +3, true + 1
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 'a' < 'b' <= 'b', [1, 2] < [1, 3], (1, 2) == [1, 2], none == none, x == y
not 1 == 2, not x, 0 or '' or 'z', 1 and [] and 2, none or 0, not 1 in n, 4 not in n, not x is defined
1 if 0 else 2 if 0 else 3, (1 if 0), ('a' if 1 if 1), [1 if x else 2, 3 if 1 else 4], 1 + 1 if 0 or 1 else 0
'a' ~ 1 ~ none ~ x ~ [1], 'a' + 'b' ~ 2 * 2, 'ab' * 2, 2 * [1], [1] + [2], 'a' * -1, 'a' "b" 'c'
(), (1,), (1), [], [1,], {}, {'a': {'b': 1}}, {1: 2, 1: 3}, 1e3, 1.50, True, None
'\x41\u00e9\U0001f600\101\q\'\"\\\n', "it's", 'say "x"'
s[1], s[-3], s[1:4], s[:-3], s[::-1], s[8:2:-2], s[99], s[5:2], n[1:], n[::-1], n[-9:9], n[:], n.0, n[3]
d.b, d['a'][0], d.z, d['items'].type, d.items is callable, d.get('z'), d.get('z', 1), d.get('b'), none.x
d.keys() | list, d.values() | list, d.items() | list, d | items | list, x | items | list, d | length, d | list
'b' in d, 'll' in s, '' in s, 1 in x, [1.5, none, true] in d.values(), d == d.copy(), {'a': 1} == {'a': 2}
d
f
[odd, s]
odd | tojson, odd | tojson(ensure_ascii=true), f | tojson
d | tojson, d | tojson(sort_keys=true, separators=(',', ':')), {1: none, true: 2.0, none: ()} | tojson
d | tojson(indent=2)
n | tojson(indent='\t'), n | tojson(indent=0), n | tojson(false, 1, (';', '='))
s.strip(), s.lstrip(), s.rstrip(), s.strip('\n H\u00a0京'), s | trim, none | trim, x | trim, 'xax' | trim('x')
s.upper(), s | lower, s.title(), "it's a-b (c" | title, "it's".title(), 'éA b' | capitalize, 'ß' | upper
s.split(), s.split('l'), s.split('l', 1), s.rsplit('l', 1), s.split(none, 1), s.rsplit(maxsplit=1), ''.split()
''.split(','), 'a\r\nb\n\nc\n'.splitlines(), 'a\nb'.splitlines(true)
'a=b=c'.partition('='), 'a'.rpartition('=')
s.startswith(' H'), s.endswith(('x', '\n')), s.startswith('é', 2), s.find('w'), s.rfind('l'), s.find('z')
s.count('l'), s.index('東'), s.find('l', 5), n.index(2), n.count(1), 'abc'.removeprefix('a').removesuffix('x')
s.replace('l', 'LL'), s.replace('l', '', 2), 'aé'.replace('', '-')
11 | replace(1, 2), 'aaa'.replace('aa', '')
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower(), '1'.isupper()
'a\nb\n\nc' | indent, 'a\nb\n' | indent(1, true), 'a\n\nb' | indent('>', blank=true)
'{} {}{{}}'.format(1, 'a'), '{1}{0}{k}'.format(1, 2, k=[3]), '%s=%d%%' % ('a', 1), '%r' | format('a')
odd | e ~ ('<' + '<' | safe) ~ (('<' | safe) + '>') ~ '<' ~ '<' | safe
n | join(', '), '-'.join(['a', 'b']), people | join('/', attribute='name'), 'abc' | join('.'), x | join
n | first, n | last, [] | first, 'ab' | last, n | reverse | list, 'ab' | reverse, s | length, x | length
n | sort, n | sort(reverse=true), people | sort(attribute='name') | map(attribute='name') | list
{'b': 1, 'A': 2, 'C': 0} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value'), {'b': 1, 'a': 2} | items | sort
n | min, n | max, n | sum, people[:2] | sum(attribute='age'), ['a', 'A', 'b', 1, 1] | unique | list
n | select('odd') | list, n | reject('equalto', 1) | list, [0, 1] | select | list, n | select('>', 1) | list
people | selectattr('age', 'defined') | rejectattr('age', 'lt', 9) | list, people | selectattr('pet') | list
people | map(attribute='age', default=0) | list, people[1:2] | map(attribute='pet.kind') | list
n | map('string') | map('replace', '1', 'x') | list, 1 if [] | select else 0, none | select | list
x | default(1), none | default(1), '' | d('z', true), x | default, 0 | default(1, boolean=true)
'12' | int, ' -07 ' | int, '1.9' | int, 'x' | int, 'x' | int(5), 2.9 | int
'2.5' | float, 2 | float, none | int
-3 | abs, 2.5 | round, 3.5 | round, 2.675 | round(2), 0.15 | round(1), 2.1 | round(0, 'ceil'), 3 | round
range(3) | list, range(1, 8, 3) | list, range(3, 0, -1) | list, range(2, 1) | list, dict(a=1), dict(d, b=2).b
x is defined, x is undefined, none is none, 1 is boolean, true is number, true is integer, 1.0 is float
s is string, d is mapping, d is iterable, s is sequence, x is iterable, 1 is iterable, none is iterable
true is true, 1 is true, false is sameas false, 4 is even, 9 is divisibleby 3, 1 is in n, 1 is not in [2]
'a' is lower, 'a' is eq 'a' and 2 is ne(3), n | length is odd, strftime_now is defined, s is not string or 2
x.y
x + 1
'a' + 1
'a' + none
1 / 0
none | length
1 in none
1 in 'a'
1 < 'a'
x()
x | tojson
n.append(1)
s.split('')
none.strip()
range(100001)
raise_exception('no')
1 +
(1
[1 2]
{'a'}
f(a=1, 2)
1 | nothing
"""
TEMPLATES = [
    "a\n  {% if 1 %}\n  b\n  {% endif %}  \n c {% if 1 %} d{% endif %}\n\n",
    "a \n {%- if 1 -%} \n b {{- ' c ' -}} \n{#- x -#} d\n  {# y #}\ne\n  {%+ endif +%}\nf\n  {{ 1 }}\ng",
    "a\r\n{% if 1 %}\r\nb\rc{{ 'd\r\ne' }}{% endif %}\r\n",
    "{ {{ '}}' }} {{ {'a': {'b': 1}} }} %} {% raw %}\n{{ x }}{% if %}\n {% endraw %}\nz",
    "{% for i in n %}{% if i == 1 %}a{% elif i == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for i in n %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last,"
    " loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for i in n if i > 1 %}{{ i, loop.last }}{% else %}none{% endfor %}"
    "{% for i in n if i > 5 %}{{ i }}{% else %}none{% endfor %}{% for i in x %}a{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 4 %}{% break %}{% endif %}"
    "{% for j in 'ab' %}{{ i }}{{ j }}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for (a, b) in ['xy'] %}{{ b }}{% endfor %}",
    "{% set a = 1 %}{% for i in n %}{{ a }}{% set a = a + i %}{{ a }}{% set b = 1 %}{% endfor %}{{ a, b }}",
    "{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{% set n = n[1:] %}{{ a, b, n }}",
    "{% set a = namespace(t='') %}{% set b = a %}{% for i in n %}{% set a.t = a.t ~ i %}"
    "{% set a.u = i %}{% endfor %}{{ b.t, b['u'], b.v }}",
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}",
    "{% set a %} x{{ 1 }}{% set z = 1 %}{% endset %}{% set b | trim | upper %} y {% endset %}{{ a, b, z }}"
    "{% filter replace('a', 'b' if 1 else 'c') %}aa{% endfilter %}",
    "{% macro m(a, b=a ~ '!' if a else 0, c=2) %}{{ a, b, c, g, i }}{% endmacro %}{% set g = 5 %}"
    "{% for i in [1] %}{{ m('x') }}{{ m(1, c=3) }}{{ m() | upper }}{% endfor %}",
    "{% macro down(k) %}{% if k %}{{ k }}{{ down(k - 1) }}{{ k }}{% endif %}{% endmacro %}{{ down(12) }}",
    "{% for i in n %}{% macro m() %}{{ i }}{% endmacro %}{{ m() }}{% endfor %}",
    "{% generation %}a{% set z = 1 %}{% endgeneration %}{{ z }}",
    "{% if 0 %}{{ 1 | nothing }}{{ s.nothing() }}{% endif %}fine",
    "{% for a, b in n %}{% endfor %}",
    "{% for a in none %}{% endfor %}",
    "{% set d.b = 1 %}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% if 1 %}",
    "{% if 1 %}{% endfor %}",
    "{% else %}",
    "{% break %}",
    "{{ 'a }}",
    "{# a",
]


def rendered(source: str) -> Json:
    try:
        return {"source": source, "text": _compile_jinja_template(source).render(**VARIABLES)}
    except Exception:
        return {"source": source, "text": None}


def marked(tokenizer: Any, template: str, record: Json) -> Json:
    """The text, with the learnt tokens between « and »."""
    encoded = tokenizer.apply_chat_template(
        record["messages"],
        tools=record.get("tools"),
        chat_template=template,
        return_dict=True,
        return_assistant_tokens_mask=True,
    )
    text = ""
    pairs = zip(encoded["input_ids"], encoded["assistant_masks"], strict=True)
    for is_learnt, group in itertools.groupby(pairs, lambda pair: pair[1]):
        piece = tokenizer.decode([token for token, _ in group])
        text += f"«{piece}»" if is_learnt else piece
    return {"count": len(encoded["input_ids"]), "text": text}


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(DATA / "chat")
    sources = [f"{{{{ {line} }}}}" for line in EXPRESSIONS.strip().splitlines()] + TEMPLATES
    lists = {"jinja": [rendered(source) for source in sources], "conversations": CONVERSATIONS}
    for path in sorted((DATA / "templates").glob("*.jinja")):
        lists[path.name] = [marked(tokenizer, path.read_text(), record) for record in CONVERSATIONS]
    members = [f'"variables": {json.dumps(VARIABLES)}']
    for key, items in lists.items():
        members.append(
            f'"{key}": [\n' + ",\n".join(json.dumps(item, ensure_ascii=False) for item in items) + "\n]"
        )
    (DATA / "templates/expected.json").write_text("{\n" + ",\n".join(members) + "\n}\n")


if __name__ == "__main__":
    main()
