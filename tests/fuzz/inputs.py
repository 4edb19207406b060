"""Seeded damage: to trees, and to protobuf messages of any type. FUZZ_ROUNDS asks for more."""

import copy
import os

from google.protobuf.descriptor import FieldDescriptor

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))

WORDS = [
    *(
        "",
        " ",
        "a",
        "0",
        "-1",
        "1",
        "250m",
        "1e999",
        "9" * 70,
        "1Ei",
        "é\x00\x1b",
        "a/b",
        "..",
        "%",
    ),
    *("cpu", "memory", "pods", "In", "NotIn", "Gt", "Exists", "metadata.name", "zone", "x" * 5000),
    *("apps/v1", "Deployment", "StatefulSet", "DaemonSet", "Job", "default", "m1", "web", "%"),
]
NUMBERS = [0, 0, 1, 2, -1, 1000, 2**31 - 1, -(2**31)]
VALUES = [*WORDS, *NUMBERS, 2**63, 2**70, 0.5, 1e300, True, None, [], {}, [None], [{}], {"a": {}}]


def damaged(tree, chance):
    """A copy with up to three values replaced, repeated or removed."""
    tree = copy.deepcopy(tree)
    for _ in range(chance.randrange(4)):
        if not (places := list(_places(tree))):
            break
        parent, key = chance.choice(places)
        how = chance.random()
        if how < 0.2:
            del parent[key]
        elif how < 0.3 and isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        else:
            alike = [each for each in VALUES if type(each) is type(parent[key])]
            parent[key] = copy.deepcopy(chance.choice(alike if alike and how < 0.8 else VALUES))
    return tree


def _places(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def filled(message, chance, texts):
    """Set some of its fields, at any depth. `texts` makes the values of those that it names."""
    for field in message.DESCRIPTOR.fields:
        if chance.random() < (0.05 if field.name in texts else 0.4):
            continue
        held, inner = getattr(message, field.name), field.message_type
        for _ in range(chance.randint(1, 2) if field.is_repeated else 1):
            if inner and inner.GetOptions().map_entry:
                key, value = chance.choice(WORDS), inner.fields_by_name["value"]
                if value.message_type:
                    filled(held[key], chance, texts)
                else:
                    held[key] = _scalar(value, chance, texts)
            elif inner:
                filled(held.add() if field.is_repeated else held, chance, texts)
            elif field.is_repeated:
                held.append(_scalar(field, chance, texts))
            else:
                setattr(message, field.name, _scalar(field, chance, texts))
    return message


def _scalar(field, chance, texts):
    if field.name in texts:
        return texts[field.name]()
    if field.type == FieldDescriptor.TYPE_STRING:
        return chance.choice(WORDS)
    if field.type == FieldDescriptor.TYPE_BYTES:
        word = chance.choice(WORDS).encode()[:100]
        return chance.choice([b"\n" + bytes([len(word)]) + word, chance.randbytes(5)])
    if field.type == FieldDescriptor.TYPE_BOOL:
        return chance.random() < 0.5
    number = chance.choice(NUMBERS)
    return abs(number) if field.cpp_type == FieldDescriptor.CPPTYPE_UINT64 else number
