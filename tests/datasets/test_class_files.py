import pytest

from unite_sdk.datasets.classes import read_class_names
from unite_sdk.errors import UniteError


@pytest.fixture
def read(tmp_path):
    def read(text, labels=("0", "1")):
        path = tmp_path / ("names.json" if text.startswith(("[", "{")) else "names.txt")
        path.write_text(text)
        return read_class_names(path, labels)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "wave\nride bike\n",
        "name\nwave\nride bike\n",
        "Class Name,,\nwave,,\nride bike,,\n",
        '"label"\n"wave"\n"ride bike"\n',
        "# made by hand\nwave\n\nride bike\n",
        "Classes\n-------\nwave\nride bike\n",
        "Our classes\nwave\nride bike\n",
        "Warehouse 2024\n\nwave\nride bike\n",
        "Warehouse\nclass\nwave\nride bike\n",
        "0 wave\r\n1 ride bike\r\n\r\n",
        "0: wave\n1: ride bike\n",
        "wave 0\nride bike 1\n",
        "id name\n0 wave\n1 ride bike\n",
        'id,name\n1,"ride bike"\n0,wave',
        '"0","wave"\n"1","ride bike"\n',
        "ride bike;1\nwave;0\n",
        "Klasse;Nummer\nride bike;1\nwave;0\n",
        "name,id\nride bike,1.0\nwave,0.0\n",
        "sep=;\nWarehouse;;\nExported;2024\n;;\nid;name;notes\n0;wave;one hand\n1;ride bike;\n",
        "Warehouse\nDraft\nMarch\n0,wave\n1,ride bike\n",
        ",id,name,videos\n0,1,ride bike,30\n1,0,wave,20\n",
        "label\tclass\n0\twave\n1\tride bike\n",
        "name,videos\nwave,20\nride bike,30\n",
        "notes,name\none hand,wave\n,ride bike\n",
        '["wave", "ride bike"]',
        '{"ride bike": "1", "wave": "0"}',
        '{"0": "wave", "1": "ride bike"}',
    ],
)
def test_every_way_to_write_two_classes(read, text):
    assert read(text) == {"0": "wave", "1": "ride bike"}


@pytest.mark.parametrize(
    "names",
    [
        ["action", "idle"],
        ["yoga class", "nap"],
        ["phase 1", "phase 2"],
        ["wave", "2 people"],
        ["sit, then stand", "run"],
    ],
)
def test_names_that_look_like_something_else(read, names):
    assert list(read("\n".join(names)).values()) == names
    assert list(read("".join(f"{number} {name}\n" for number, name in enumerate(names))).values()) == names


def test_a_list_may_use_some_of_the_numbers_and_pad_them(read):
    names = read("sit\nrun\nwave\njump\n", ["01", "03"])
    assert (names["01"], names["03"], names["0"]) == ("run", "jump", "sit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Warehouse\nwave\nride bike\n", "'Warehouse' could be class 0 or a title"),
        ("name\nwave\n", "no name for the label '1'"),
        ("1 wave\n2 ride bike\n", "no name for the label '0'"),
        ("0,wave,one hand\n1,ride bike,outdoors\n", "which column holds the classes' names"),
        ("0,wave,20\n1,ride bike,30\n", "which column holds the classes' numbers"),
        ("0 wave 20\n1 ride bike 30\n", "a number on both sides"),
        ("wave,one hand\nride bike,outdoors\n", "several columns and no header"),
        ("0,wave\n1,run\n1,ride bike\n", "line 3: 1 is both 'run' and 'ride bike'"),
        ("0,wave\n1,run\n2,sit\njump\n", "line 4: expected a class's number"),
        ('"wave\nhello"\nride bike\n', "line 1: a name runs over"),
        ('"0,wave"\n"1,ride bike"\n', "in one cell"),
        ("", "names no classes"),
        ('{"classes": ["wave"]}', "neither a list of names"),
    ],
)
def test_a_doubtful_file_is_refused(read, text, message):
    with pytest.raises(UniteError, match=message):
        read(text)
