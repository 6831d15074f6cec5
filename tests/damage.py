"""Ways to spoil a file, and a cap under which to read it."""

import json
import re
import resource
import signal
from contextlib import contextmanager

import numpy as np
import psutil
import yaml
from safetensors.numpy import load, save

SPARE_BYTES, HANG_SECONDS = 3 * 2**30, 60
DEEP = "[" * 100_000 + "]" * 100_000
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)
ENTITY_BOMB = (
    '<!DOCTYPE gpx [<!ENTITY a0 "x">'
    + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 9}">' for n in range(12))
    + "]><gpx><name>&a12;</name></gpx>"
)
NUMBERS = ["nan", "inf", "-1", "0", "", "0.5", "1e308", "1e-320", "999999999", "9" * 19, "9" * 5000]
VALUES = [None, True, "x", "", "../../outside", "a\0b", [], {}, [[]], [None], {"a": 1}]
VALUES += [float("nan"), float("inf"), -1, 0, 0.5, 1e308, 999_999_999, 10**19, 10**400]


@contextmanager
def capped():
    """A reader that hangs or fills the memory fails, and spares the machine."""

    def hung(*_):
        raise RuntimeError("the reader hangs")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, hung)
    used = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def ruined(content):
    """Files that hold nothing of use, whatever their kind."""
    yield from (b"", b"\0" * 4096, bytes(range(256)) * 8, content[:3])
    yield from (text.encode() for text in (DEEP, ALIAS_BOMB, ENTITY_BOMB, "x" * 200_000))


def spoilt(name, content, random):
    """The file with one thing wrong, and what that is."""
    suffix, is_text = name.rpartition(".")[2], content.isascii()
    if random.random() < 0.8:
        if suffix == "safetensors":
            return _spoilt_tensors(content, random)
        if suffix in ("yaml", "json", "geojson"):
            value, change = _with_a_value_changed(yaml.safe_load(content), random)
            return (yaml.safe_dump if suffix == "yaml" else json.dumps)(value).encode(), change
        if is_text:
            found = random.choice(list(re.finditer(rb"\d+(\.\d+)?", content)))
            number = random.choice(NUMBERS).encode()
            changed = content[: found.start()] + number + content[found.end() :]
            return changed, f"{number[:20]} after {content[: found.start()][-30:]}"
    place = random.randrange(len(content) if is_text else min(len(content), 600))
    if random.random() < 0.3:
        return content[:place], f"cut at {place}"
    noise = random.choice([b"\xff", b"\x7f", b"\0", b'"', b"\n", b",", b"-", b"{", b" "])
    return content[:place] + noise + content[place + 1 :], f"{noise} at {place}"


def _with_a_value_changed(value, random, path=""):
    if not value or not isinstance(value, dict | list) or (path and random.random() < 0.12):
        new = random.choice(VALUES)
        return new, f"{path} = {new!r:.30}"
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.06:
        del value[key]
        return value, f"no {path}/{key}"
    value[key], change = _with_a_value_changed(value[key], random, f"{path}/{key}")
    return value, change


def _spoilt_tensors(content, random):
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    arrays = load(content)
    if random.random() < 0.6:
        key = random.choice(sorted(header))
        value, change = _with_a_value_changed(json.loads(header[key]), random)
        return save(arrays, header | {key: json.dumps(value)}), change
    array = arrays[name := random.choice(sorted(arrays))]
    bad = np.nan if array.dtype.kind == "f" else np.iinfo(array.dtype).max
    changes = {
        "short": array[1:],
        "empty": array[:0],
        "an axis more": array[None],
        "negative": np.full(array.shape, -7).astype(array.dtype),
        "zero": np.zeros_like(array),
        "out of range": np.full_like(array, bad),
        "another type": array.astype(np.float16 if array.dtype.kind != "f" else bool),
    }
    change = random.choice(list(changes))
    return save(arrays | {name: changes[change]}, header), f"{name}: {change}"
