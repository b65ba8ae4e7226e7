import json
import re

import pytest
import yaml

from steppe_client.hooks.templates.env_file import parse_env
from steppe_client.hooks.templates.messages import Answer, Query, Request
from steppe_client.hooks.templates.renderer import render
from steppe_client.hooks.templates.worker import evaluate
from steppe_model.api.services import ServiceInstance, ServiceName
from steppe_model.errors import InvalidError
from steppe_model.spec.task import Template
from steppe_model.state.allocation import ServiceEndpoint
from steppe_model.state.cluster import Variable
from steppe_model.validation import problems
from tests.support.records import make_job, make_task

DB = Variable(
    path="db", items={"user": "ann", "pass": 'a"<b', "a-b": "7"}, create_time=1_500_000_000
)


def instance(number, tags=(), passing=True, datacenter="dc1"):
    endpoint = ServiceEndpoint(f"id{number}", "api", "10.0.0.1", number, tags, passing=passing)
    return ServiceInstance(endpoint, datacenter=datacenter, node_name="n1")


INSTANCES = (instance(2, ("blue",)), instance(1, datacenter="dc2"), instance(3, passing=False))
ANSWERS = {
    Query("variable", "db", "default"): Answer(variable=DB),
    Query("variable", "none", "default"): Answer(),
    Query("variables", "d", "default"): Answer(variables=(DB,)),
    Query("service", "api", "default"): Answer(instances=INSTANCES),
    Query("any_service", "api", "default"): Answer(instances=INSTANCES),
    Query("services", "", "default"): Answer(services=(ServiceName(name="api", tags=("blue",)),)),
}


def request(text, answers=ANSWERS, **fields):
    values = {"NOMAD_TASK_NAME": "main"}
    return Request(text, namespace="default", values=values, answers=(*answers.items(),), **fields)


def output(text, answers=ANSWERS):
    rendering = evaluate(request(text, answers))
    assert (rendering.error, rendering.missing) == ("", ())
    assert set(rendering.queries) <= set(answers)
    return rendering.output.decode()


PAIRS = 'a-b=7;pass=a"<b;user=ann;'
# Nomad 1.11.3 gives the same for each of these.
AS_NOMAD = [
    (
        '{{ $j := parseJSON `{"a":["x"]}` }}{{ eq $j.b "x" }} {{ ne (index $j "a" 0) "x" }}',
        "false false",
    ),
    ('{{ env "NOMAD_TASK_NAME" | toUpper }}{{ env "unset" }}', "MAIN"),
    ('{{ envOrDefault "unset" "x" }}{{ or (env "unset") "y" }}', "xy"),
    (
        "a {{- range $i := loop 5 8 }}{{ $i }}{{ end -}} b{{ range loop 2 }}{{ . }}{{ end }}",
        "a567b01",
    ),
    ('{{ range loop "2" }}x{{ end }}{{ range loop 0 }}y{{ else }}z{{ end }}', "xxz"),
    (
        '{{ with nomadVar "db" }}{{ .user }} {{ .user.Value }} {{ .user.Key }}{{ end }}',
        "ann ann user",
    ),
    ('{{ with nomadVar "db" }}[{{ .nope }}]{{ index . "a-b" }}{{ end }}', "[]7"),
    ('{{ with nomadVar "db" }}[{{ index . "nope" }}]{{ end }}', "[]"),
    ('{{ with nomadVar "db" }}{{ .pass | toJSON }}{{ end }}', '"a\\"\\u003cb"'),
    ('{{ with nomadVar "db" }}{{ .pass.Value | toUnescapedJSON }}{{ end }}', '"a\\"<b"'),
    ('{{ nomadVar "db" | toJSON }}', '{"a-b":"7","pass":"a\\"\\u003cb","user":"ann"}'),
    ('{{ with nomadVar "db" }}{{ .Keys }} {{ .Metadata.Path }}{{ end }}', "[a-b pass user] db"),
    ('{{ with nomadVar "db" }}{{ range .Tuples }}{{ .K }}={{ .V }};{{ end }}{{ end }}', PAIRS),
    ('{{ with nomadVar "db" }}{{ range $k, $v := . }}{{ $k }}={{ $v }};{{ end }}{{ end }}', PAIRS),
    ('{{ with nomadVar "db" }}{{ printf "%s %q" .user .user }}{{ end }}', 'ann "ann"'),
    ('{{ with nomadVar "db" }}{{ eq .user.Value "ann" }} {{ len . }}{{ end }}', "true 3"),
    ('{{ nomadVarExists "db" }} {{ nomadVarExists "none" }}', "true false"),
    ('{{ range nomadVarList "d" }}{{ . }} {{ .Path }} {{ .Namespace }}{{ end }}', "db db default"),
    ('{{ range nomadVarList "d" }}{{ with nomadVar .Path }}{{ .user }}{{ end }}{{ end }}', "ann"),
    ('{{ " a,b " | split "," | join "+" }} {{ "" | split "," | len }}', "a+b 0"),
    ('{{ "a:1,b:2" | splitToMap "," ":" | toJSON }}', '{"a":"1","b":"2"}'),
    (
        '{{ "a.b" | replaceAll "." "_" }} {{ "it\'s a_b cD-e f.g" | toTitle }}',
        "a_b It's A_b CD-E F.g",
    ),
    ('{{ "xxaxx" | trim "x" }}{{ "ab" | trimPrefix "a" }}{{ "cd" | trimSuffix "d" }}', "abc"),
    ('{{ "a\\n\\nb" | indent 2 }}', "  a\n\n  b"),
    ('{{ "foo.bar" | regexReplaceAll "foo([.a-z]+)" "${1}x$1x$$" }}', ".barx$"),
    ('{{ "abc" | regexReplaceAll "b*" "-" }} {{ "abc" | regexMatch "^a.c$" }}', "-a-c- true"),
    ('{{ "hi?>" | base64Encode }} {{ "hi?>>" | base64URLEncode }}', "aGk/Pg== aGk_Pj4="),
    ('{{ "aGk=" | base64Decode }} {{ "a" | md5sum }}', "hi 0cc175b9c0f1b6a831c399e269772661"),
    (
        '{{ slice (hmacSHA256Hex "m" "k") 0 8 }} {{ slice (sha256Hex "a") 0 8 }}',
        "b60090e3 ca978112",
    ),
    ('{{ "7" | parseInt | add 1 }} {{ "1.5" | parseFloat }} {{ "T" | parseBool }}', "8 1.5 true"),
    ("{{ subtract 2 5 }} {{ divide 2 -7 }} {{ modulo 2 -7 }} {{ divide 2 7.0 }}", "3 -3 -1 3.5"),
    ("{{ multiply 2 3 }} {{ minimum 2 5 }} {{ maximum 2 5 }}", "6 2 5"),
    (
        '{{ with parseJSON `{"a":[1,2.5,null]}` }}{{ .a }} {{ .b }}{{ end }}',
        "[1 2.5 <nil>] <no value>",
    ),
    ('{{ parseJSON `{"b":1,"a":[]}` | toJSONPretty }}', '{\n  "a": [],\n  "b": 1\n}'),
    ('{{ parseYAML "b: [1, x]\\na: {c: true}" | toYAML }}', "a:\n  c: true\nb:\n- 1\n- x"),
    ('{{ in (split "," "a,b") "a" }} {{ "hello" | contains "ell" }}', "true true"),
    ('{{ containsAll (sprig_list "a" "c") (split "," "a,b") }}', "false"),
    ('{{ containsAny (sprig_list "a" "c") (split "," "a,b") }}', "true"),
    ('{{ scratch.Set "k" 1 }}{{ scratch.SetX "k" 2 }}{{ scratch.Get "k" }}', "1"),
    (
        '{{ scratch.MapSet "m" "a/b" 1 }}{{ scratch.Get "m" | explodeMap | toJSON }}',
        '{"a":{"b":1}}',
    ),
    (
        '{{ define "t" }}<{{ . }}>{{ end }}{{ template "t" 1 }}{{ template "t" 2 }}',
        "<1><2>",
    ),
    ('{{ "" | sprig_default "d" | sprig_quote }} {{ sprig_list 1 2 | sprig_join "-" }}', '"d" 1-2'),
    (
        '{{ with nomadVar "db" }}{{ .ItemsMap | toJSON }}{{ end }}',
        '{"a-b":"7","pass":"a\\"\\u003cb","user":"ann"}',
    ),
    ('{{ with nomadVar "db" }}{{ .Parent.Metadata }} {{ .ItemsMap.user }}{{ end }}', "db ann"),
    (
        '{{ range nomadVarList "d" }}{{ .CreateTime }} {{ .CreateTime.Time.Unix }}{{ end }}',
        "1970-01-01 00:00:01.5 +0000 UTC 1",
    ),
    (
        '{{ nomadVarList "d" | toJSON }}',
        '[{"Namespace":"default","Path":"db","CreateIndex":0,"ModifyIndex":0,'
        '"CreateTime":1500000000,"ModifyTime":0}]',
    ),
    ('{{ splitToMap "," "=" "a=1,b," | toJSON }}', '{"a":"1"}'),
    ('{{ $m := splitToMap "," "=" "a=1=2" }}{{ $m.a }}[{{ $m.x }}{{ index $m "x" }}]', "1=2[]"),
    (
        '{{ sprig_list "1e3" "08" "y" "" "a\\nb" "1,0" | toYAML }}',
        '- "1e3"\n- "08"\n- "y"\n- ""\n- |-\n  a\n  b\n- 1,0',
    ),
    (
        '{{ parseYAML "[22:22, 1e3, 08, 010, 0o7, 1_000, on, 2001-01-01, ~]" | toYAML }}',
        '- "22:22"\n- 1000\n- 8\n- 8\n- 7\n- 1000\n- true\n- "2001-01-01"\n- null',
    ),
    ('{{ (parseYAML "p: 22:22").p }} {{ parseYAML "1: x" | toYAML }}', "22:22 1: x"),
    (
        '{{ $j := parseJSON "{}" }}{{ $j.x | toJSON }} {{ toYAML $j.x }} {{ $j.x | not }}'
        ' {{ $j.x | contains "a" }} {{ $j.x | sprig_default "d" }}',
        "null null true false d",
    ),
    ('{{ toUpper "straße" }} {{ toLower "İ" }} {{ toTitle "1a a:b" }}', "STRAßE i 1A A:b"),
    ('{{ trimSpace "\\x1fa\\u00a0" | len }} {{ base64URLDecode "aGk_\\nPj4=" }}', "2 hi?>>"),
    (
        '{{ range loop "" }}x{{ end }}{{ in (sprig_list 1) true }} {{ nomadServices "" | len }}',
        "false 1",
    ),
    ('{{ sprig_dict "a/" 1 "b/c" 2 | explodeMap | toJSON }}', '{"a":{},"b":{"c":2}}'),
]


@pytest.mark.parametrize(("text", "expected"), AS_NOMAD)
def test_renders_as_nomad_does(text, expected):
    assert output(text) == expected


@pytest.mark.parametrize(
    ("call", "ports"),
    [
        ('nomadService "api"', "12"),
        ('nomadService "blue.api"', "2"),
        ('service "api"', "12"),
        ('service "api" "any"', "123"),
        ('service "api|critical"', "3"),
        ('service "api@dc2"', "1"),
        ('(service "api" | byTag).blue', "2"),
    ],
)
def test_selecting_instances(call, ports):
    assert output(f"{{{{ range {call} }}}}{{{{ .Port }}}}{{{{ end }}}}") == ports


def test_absent_service_meta_is_empty():
    text = '{{ range service "blue.api" }}[{{ .ServiceMeta.x }}{{ index .ServiceMeta "x" }}]{{end}}'
    assert output(text) == "[]"


@pytest.mark.parametrize(
    "text",
    [
        "wait...",
        "a\n",
        "a\n\n",
        " a\nb",
        "a \nb",
        "\n",
        "a\xa0",
        "=",
        "<<",
        "0X1F",
        "1:2:3",
        "~",
        "é\x85",
    ],
)
def test_yaml_keeps_text_exactly(text):
    quoted = json.dumps(text)
    assert yaml.safe_load(output(f"{{{{ toYAML {quoted} }}}}")) == text
    assert yaml.safe_load(output(f'{{{{ sprig_dict "k" {quoted} | toYAML }}}}')) == {"k": text}
    assert output(f"{{{{ toYAML {quoted} | parseYAML }}}}") == text


def test_json_keeps_the_digits_of_a_long_number():
    assert output('{{ parseJSON "[9007199254740993]" | toJSON }}') == "[9007199254740993]"


def test_a_chosen_instance_stays_chosen_when_others_leave():
    def choice(key, instances):
        answers = {Query("service", "api", "default"): Answer(instances=instances)}
        return output(
            f'{{{{ range nomadService 1 "{key}" "api" }}}}{{{{.Port}}}}{{{{end}}}}', answers
        )

    three = (*INSTANCES[:2], instance(3))
    before = {key: choice(key, three) for key in range(30)}
    assert set(before.values()) == {"1", "2", "3"}
    assert all(choice(key, INSTANCES[:2]) == port for key, port in before.items() if port != "3")


def test_timestamp():
    assert re.fullmatch(
        r"\d{4}-\d\d-\d\dT[\d:]{8}Z \d{4} \d{10}",
        output('{{ timestamp }} {{ timestamp "2006" }} {{ timestamp "unix" }}'),
    )


def test_binary_data_survives():
    assert evaluate(request('{{ base64Decode "/wCA" }}')).output == b"\xff\x00\x80"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\n{{ if }}", "line 2"),
        ('\n{{ 1 | add 1 | print | len }}{{ scratch.Get "a" }}{{ mustEnv "x" }}', "2, column 54:"),
        ('{{ range service "api" }}{{ .ServiceMeta.x }}{{ end }}', 'has no key "x"'),
        ('{{ service "api?ns=other" }}', "not of the form"),
        ('{{ services "@dc2" }}', "cannot be narrowed"),
        ('{{ maximum "9" "10" }}', "expected int"),
        ('{{ join "," "abc" }}', "not text"),
        ('{{ containsAll "ab" (split "," "a,b") }}', "not text"),
        ('{{ envOrDefault "unset" }}', "number of args"),
        ('{{ parseJSON "NaN" }}', "not JSON"),
        ('{{ base64Decode "/w==" | toJSON }}', "binary data"),
        ('{{ sprig_dict "a" 1 "a/b" 2 | explodeMap }}', "both a value and keys"),
        ('{{ mustEnv "unset" }}', "unset is not set"),
        ('{{ range service "api" }}{{ .Adress }}{{ end }}', "there is no field Adress"),
        ('{{ (nomadVar "db").nope }}', 'variable "db" has no item "nope"'),
        ('{{ (env "NOMAD_TASK_NAME").upper }}', "not allowed"),
        ("{{ scratch._values }}", "no field _values"),
        ('{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}', "depth"),
        ('{{ range loop 99 }}{{ sprig_repeat 100000 "x" }}{{ end }}', "output"),
        ("{{ range loop 2000 }}{{ nomadVarExists (print .) }}{{ end }}", "at most 1000"),
    ],
)
def test_errors_are_named(text, complaint):
    assert complaint in evaluate(request(text, error_on_missing_key=True)).error


@pytest.mark.parametrize(
    "parser", ["parseInt", "parseFloat", "parseBool", "parseJSON", "parseYAML"]
)
def test_a_parse_error_does_not_quote_the_secret(parser):
    error = evaluate(request(f'{{{{ print "[hu" "sh" | {parser} }}}}')).error
    assert parser in error
    assert "hush" not in error


async def test_the_agents_environment_is_out_of_reach():
    assert (await render(request('[{{ env "PATH" }}{{ sprig_env "PATH" }}]'))).output == b"[]"


async def test_a_template_that_eats_memory_fails_alone():
    greedy = await render(request('{{ sprig_repeat 2000000000 "x" | len }}'))
    assert greedy.error == "it needs more than 512 MB of memory"
    assert (await render(request("{{ add 1 1 }}"))).output == b"2"


async def test_a_template_that_never_ends_fails_alone():
    endless = await render(request("{{ range loop 9999999999999 }}{{ end }}"))
    assert "seconds of CPU time" in endless.error
    assert (await render(request("{{ add 1 1 }}"))).output == b"2"


@pytest.mark.parametrize(
    "name", ["plugin", "sockaddr", "writeToFile", "sprig_getHostByName", "key"]
)
def test_a_function_that_is_left_out_is_refused_at_submission(name):
    template = Template(data=f'{{{{ {name} "x" }}}}', destination="local/out")
    (problem,) = problems(make_job(task=make_task(templates=(template,))))
    assert name in problem.message
    assert name in evaluate(request(template.data)).error


def test_env_lines():
    text = (
        "\ufeff# note\r\n\r\n"
        "A=plain words  # note\r\n"
        '  export B = "two\\nlines \\u00e9 #" # note\n'
        "C='\"as is\\n'\n"
        "D=\n"
        "E=pa#ss=word\n"
        'F=#a"b c"d'
    )
    assert parse_env(text.encode()) == {
        "A": "plain words",
        "B": "two\nlines \u00e9 #",
        "C": '"as is\\n',
        "D": "",
        "E": "pa#ss=word",
        "F": "#ab cd",
    }


@pytest.mark.parametrize("line", ["hush", "1=hush", 'A="hush', 'A="hush\\q"', 'A="hush\\u0000"'])
def test_a_bad_env_line_is_named_but_not_shown(line):
    with pytest.raises(InvalidError, match="line 2") as caught:
        parse_env(f"OK=1\n{line}\n".encode())
    assert "hush" not in str(caught.value)
