"""A namespace's weight and guarantee, through `steppe namespace`."""

import pytest

from tests.cli.helpers import one_sentence, read_json

NOTHING = {"CPU": 0, "MemoryMB": 0, "GPUs": 0}


def shares(dev, name):
    found = read_json(dev, "namespace", "status", name)
    return found["Weight"], found["Guarantee"]


def test_flags_set_a_weight_and_a_guarantee_and_other_writes_keep_them(dev):
    dev.cli("namespace", "apply", "vision")
    assert shares(dev, "vision") == (1, NOTHING)
    dev.cli("namespace", "apply", "-weight", "3", "-guarantee", "gpus=4, memory=512", "vision")
    dev.cli("namespace", "apply", "-description", "Images", "vision")
    assert shares(dev, "vision") == (3, {"CPU": 0, "MemoryMB": 512, "GPUs": 4})
    assert "= memory=512,gpus=4" in dev.cli("namespace", "status", "vision").stdout
    dev.cli("namespace", "apply", "-guarantee", "none", "vision")
    assert shares(dev, "vision") == (3, NOTHING)
    dev.cli("namespace", "delete", "vision")


def test_a_file_sets_them_and_a_wrong_one_is_named_with_its_line(dev):
    file = dev.folder / "speech.hcl"
    file.write_text('name = "speech"\nweight = 2\nguarantee {\n  cpu = 4000\n}\n')
    dev.cli("namespace", "apply", file)
    file.write_text('name = "speech"\nweight = 0\n')
    assert "speech.hcl:2" in dev.cli("namespace", "apply", file, rc=1).stderr
    assert shares(dev, "speech") == (2, NOTHING | {"CPU": 4000})
    dev.cli("namespace", "delete", "speech")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-weight=-2", "from 1 to 1,000,000"),
        (f"-weight={10**30}", "from 1 to 1,000,000"),
        ("-guarantee=gpu=1", 'not "gpu"'),
        ("-guarantee=memory=2GB", 'whole number for memory, not "2GB"'),
        ("-guarantee=cpu=1,cpu=2", "twice"),
        (f"-guarantee=cpu={10**13}", "cpu must be from 0"),
        ("-quota=a b", "letters"),
    ],
)
def test_a_wrong_flag_makes_no_namespace(dev, flag, words):
    assert words in one_sentence(dev.cli("namespace", "apply", flag, "wrong", rc=1))
    dev.cli("namespace", "status", "wrong", rc=1)
