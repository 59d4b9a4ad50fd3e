"""Manifests on which YAML readers differ, and what kubectl makes of each."""

HEAD = "apiVersion: example.test/v1\nkind: Thing\nmetadata: {name: a}\n"
JSON = '{"apiVersion": "example.test/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": %s}'


def thing(spec):
    return f"{HEAD}spec: {spec}\n"


def nested_aliases(levels):
    lines = (f"\n  a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]" for level in range(levels))
    return thing("\n  a0: &a0 marker" + "".join(lines))


# Each row has a value as it is written, and as it is read.
VALUES = [
    ("[22:30, 1:02:03, -1:30, 1:30.5]", ["22:30", "1:02:03", "-1:30", "1:30.5"]),
    ("[0400, 0o400, 0O17, -010, 08, 0X1f, 0b11, 1_0, 0_x1, +1]", [256, 256, 15, -8, 8, 31, 3, 10, 1, 1]),
    ("[1.0, 1e3, 1., +.5, .5_0, 1e21, -0.0, 1.5e-3]", [1, 1000, 1, 0.5, 0.5, 1e21, 0, 0.0015]),
    (
        "[_1, ._5, 1e999, 0x, 1.2.3, =, <<, ., 1m]",
        ["_1", "._5", "1e999", "0x", "1.2.3", "=", "<<", ".", "1m"],
    ),
    ("[2020-01-01, 2020-13-01, 2020-01-01T10:00:00Z]", ["2020-01-01", "2020-13-01", "2020-01-01T10:00:00Z"]),
    ("[y, N, on, OFF, yes, oN, 'y', ~, Null]", [True, False, True, False, True, "oN", "y", None, None]),
    ("[!!str 1, !!int '1', !!float 1, ! 1, !own 1, !!binary aGk=]", ["1", 1, 1, "1", "1", "hi"]),
    ("[!!set {a: 1}, !!omap [a: 1]]", [{"a": 1}, [{"a": 1}]]),
    ("{1: a, y: b, 0x10: c, 2020-01-01: d}", {"1": "a", "true": "b", "16": "c", "2020-01-01": "d"}),
    ("{1.0: a, 1e6: b, 3.14159265: c, 1e3: d}", {"1": "a", "1e+06": "b", "3.1415927": "c", "1000": "d"}),
    ("{a: {b: 1}, a: {c: 2}}", {"a": {"c": 2}}),
    ("{a: 1, <<: {a: 2, b: 2}, b: 3}", {"a": 2, "b": 3}),
    ("{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}", {"a": 1, "b": 2, "<<": 3}),
    ("[&a 1, *a, &a {b: 2}, {<<: *a}]", [1, 1, {"b": 2}, {"b": 2}]),
    (r"""[é😀, "it\'s \\'", 'a\', "\'"]""", ["é😀", "it's \\'", "a\\", "'"]),
]

# Each row has the contents of a file, and the field `spec` of each object in it.
READ = [
    *((thing(text), [value]) for text, value in VALUES),
    (JSON % 1 + JSON % 2 + "\nnull\n" + JSON % 3, [1, 2, 3]),
    (f"{JSON % 1}\n---\n{JSON % 2}\n---\n{thing(3)}", [1, 2, 3]),
    (JSON % '[1.0, 1e3, "\\ud83d\\ude00", "\\/"]', [[1, 1000, "😀", "/"]]),
    (JSON % "[NaN, 010,]", [["NaN", 8]]),
    (f"---\n{thing(1)}---#a\n--- # b\n{thing(2)}...\n---\n\ufeff{thing(3)}---\nnull", [1, 2, 3]),
    (thing("|\n  a").rstrip(), ["a\n"]),
    ("\ufeff" + thing("|\n  a\n  b").replace("\n", "\r\n"), ["a\nb\n"]),
    (thing("é").encode("utf-16"), ["é"]),
    (f"\ufeff{JSON % 1}{JSON % 2}".encode("utf-16-be"), [1, 2]),
    (thing("a # é").encode("latin-1"), ["a"]),
    (f"{{apiVersion: v1, kind: List, items: [{JSON % 1}, {JSON % 2}]}}", [1, 2]),
    ("apiVersion: example.test/v1\nkind: ThingList\nitems: [{metadata: {name: a}, spec: 1}]", [1]),
    (f"apiVersion: v1\nkind: List\nitems:\n---\n{thing(1)}", [1]),
]

REFUSED = [
    *map(
        thing, ("{~: marker}", "{[marker]: a}", ".inf", "{<<: marker}", "&marker [*marker]", "!!int marker")
    ),
    *map(thing, ("!!binary marker", r'"\marker"', "[" * 20_000 + "]" * 20_000)),
    thing("&marker 1") + "---\n" + thing("*marker"),
    JSON % 1 + (JSON % '"marker"')[:-1],
    JSON % ("[" * 20_000 + "]" * 20_000),
    f"[{JSON % 1}]",
    nested_aliases(5),
    nested_aliases(9),
]


def write(folder, content):
    file = folder / "manifest.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file
