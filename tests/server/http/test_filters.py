"""Filter expressions."""

import random
import re

import pytest

from steppe_model.errors import InvalidError
from steppe_server.http import limits
from steppe_server.http.filters import Filter

JOB = {
    "ID": "web/periodic-1",
    "Name": "wéb",
    "ParentID": "",
    "Priority": 70,
    "SubmitTime": 1798205110826995643,
    "Score": 0.5,
    "Stop": False,
    "Periodic": None,
    "Datacenters": ("dc1", "dc2"),
    "Cores": [1, 2],
    "Meta": {"team": "core", "a.b": "dotted", "x/y": "slash"},
    "TaskGroups": [
        {"Name": "app", "Count": 3, "Tasks": [{"Driver": "docker", "Config": {"image": "nginx"}}]},
        {"Name": "db", "Count": 1, "Tasks": [{"Driver": "exec", "Config": {"command": "pg"}}]},
    ],
}

TRUE = [
    'ID == "web/periodic-1"',
    "ID == web/periodic-1",
    'Name == "w\\u00e9b"',
    "Name == `wéb`",
    'ParentID == "" and Periodic is nil',
    "Meta is not nil",
    "Priority == 70",
    'Priority == "70"',
    "Priority != -70",
    "SubmitTime != 1798205110826995642",
    "Score == 0.5",
    "Stop == false",
    "ParentID is empty and Datacenters is not empty and Periodic is empty",
    '"dc1" in Datacenters',
    "dc3 not in Datacenters",
    "2 in Cores",
    'Datacenters contains "dc2"',
    'Datacenters not contains "dc"',
    'ID contains "periodic"',
    "team in Meta",
    'Meta.team == "core"',
    'Meta["a.b"] == "dotted"',
    '"/Meta/x~1y" == "slash"',
    'Meta.absent != "core" and Meta.absent is empty and Meta.absent not matches ""',
    'Periodic.Enabled != "true"',
    'ID matches "^web/.*[0-9]$"',
    "ID not matches `^\\d`",
    "TaskGroups.1.Name == db",
    'TaskGroups["0"].Count == 3',
    "TaskGroups.7 is nil",
    "Priority == 1 and Stop == true or Priority == 70",
    "not Priority == 1 and Stop == false",
    "not (Priority == 70 and Stop == true)",
    "any TaskGroups as g { g.Count == 3 and Priority == 70 }",
    "all TaskGroups as g { g.Name matches `^[a-z]+$` }",
    "any TaskGroups as i, g { i == 1 and g.Name == db }",
    "any TaskGroups as _, g { any g.Tasks as t { t.Config.command == pg } }",
    "any Meta as key { key == team }",
    "any Meta as key, value { key == team and value == core }",
    "all Periodic as p { p == 1 }",
]


@pytest.mark.parametrize("text", TRUE)
def test_true_and_its_negation(text):
    assert Filter(text).accepts(JOB)
    assert not Filter(f"not ({text})").accepts(JOB)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "character 2: expected a comparison, found the end"),
        ("ID = 1", "character 4: unexpected '='"),
        ("ID ==", "character 6: expected a value"),
        ("ID", "character 3: expected ==, !="),
        ('ID == "open', "character 7: this string never ends"),
        ('ID matches "\\d"', "character 12: this string has an unknown escape"),
        ('ID matches "("', "character 1: its regular expression"),
        ("(ID == a", 'character 9: expected ")"'),
        ("ID == a b", 'character 9: expected "and", "or" or the end'),
        (
            "Stop == false and Priorty == 1",
            '19: there is no field "Priorty"; did you mean "Priority"?',
        ),
        ("TaskGroups.0.Cuont == 1", 'did you mean "Count"?'),
        ("Priority == high", 'it is a number, never "high"'),
        ("Priority matches `7`", "matches needs a string"),
        ("Stop == maybe", "it is true or false"),
        ("Datacenters == dc1", "only strings, numbers and booleans"),
        ("Name.First == a", '"Name" has no field "First"'),
        ("any Name as n { n == a }", "need a list or a map"),
        ("x" * (limits.MAX_FILTER_CHARACTERS + 1), "limit of 16384 characters"),
        ("(" * 5000, "limit of 64 levels"),
        ("not " * 4000, "limit of 64 levels"),
        (" or ".join(f"ID matches `{n}`" for n in range(33)), "limit of 32 regular expressions"),
        ("any Cores as c { " * 40 + "c == 9" + " }" * 40, "limit of 50000 steps"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_located(text, message):
    with pytest.raises(InvalidError, match=re.escape(message)):
        Filter(text).accepts(JOB)


def test_a_long_flat_filter_is_not_deep():
    assert Filter(" or ".join(f"Priority == {n}" for n in range(800, 0, -1))).accepts(JOB)


def test_it_knows_which_fields_it_reads():
    text = "any TaskGroups as g { g.Name == a and Meta.x == b } or not ID is empty"
    assert Filter(text).fields == {"TaskGroups", "Meta", "ID"}


def test_mutated_filters_give_a_verdict_or_a_located_error():
    rng = random.Random(6)
    scraps = [*'"`\\()[]{}.,_-/~ \n\0é٣0', "\\ud800", "9" * 5000, *" ".join(TRUE).split()]
    verdicts, errors = 0, 0
    for _ in range(8000):
        text = rng.choice(TRUE)
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(text))
            text = text[:start] + rng.choice(["", *scraps]) + text[start + rng.randint(0, 4) :]
        try:
            verdicts += Filter(text).accepts(JOB) in (True, False)
        except InvalidError as error:
            place = re.match(r"The filter is wrong at character (\d+): ", str(error))
            assert place, (text, error)
            assert 1 <= int(place[1]) <= len(text) + 1
            errors += 1
    assert min(verdicts, errors) > 200
