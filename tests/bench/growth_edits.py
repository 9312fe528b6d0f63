"""The edits of tests/bench/growth: `growth_edits.py EDIT FILE STEP SIZE`.

Step 0 makes the file, and each later one changes it. The same arguments give the same bytes.
"""
import hashlib
import io
import os
import random
import sys
import time
import zipfile
from pathlib import Path

WORDS = """account amount balance branch client contract credit delivery discount invoice item
ledger order payment price product quarter receipt refund region report return sale stock
supplier tax total transfer""".split()


def save_by_rename(path, content):
    """As editors and office programs do, so that each version is another inode."""
    draft = path.with_suffix(".tmp")
    draft.write_bytes(content)
    draft.rename(path)


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=10)).encode() + b".\n"


def row(rng):
    bits = rng.getrandbits(64)
    return (
        f"{bits % 10**8},2026-{bits % 12 + 1:02}-{bits % 29 + 1:02},{rng.choice(WORDS)},"
        f"{rng.choice(WORDS)},{(bits >> 32) % 10**6 / 100}\n"
    ).encode()


def rows(rng, size):
    content = bytearray()
    while len(content) < size:
        content += row(rng)
    return content


def with_row(rng, content, within):
    at = content.index(b"\n", rng.randrange(within)) + 1
    return content[:at] + row(rng) + content[at:]


def edit_insert(path, step, size):
    save_by_rename(path, b"x" + path.read_bytes() if step else random.Random(0).randbytes(size))


def edit_zip(path, step, size):
    """A document: its text, which gains a sentence, and then twenty pictures."""
    rng = random.Random(0)
    members = {f"picture{i}": rng.randbytes(size // 20) for i in range(20)}
    text = [sentence(rng) for _ in range(2000)]
    for _ in range(step):
        text.insert(rng.randrange(len(text)), sentence(rng))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in {"text": b"".join(text), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    save_by_rename(path, content.getvalue())


def edit_csv(path, step, size):
    """Gains a row near the top, and is truncated and written again."""
    rng = random.Random(step)
    path.write_bytes(with_row(rng, path.read_bytes(), 4096) if step else rows(rng, size))


def edit_append(path, step, lines):
    """The lines compress only to about half, since wordier ones would hide what each costs."""
    rng = random.Random(step)
    path.touch()
    for i in range(lines if step else 0):
        with path.open("a") as log:
            log.write(f"{step:02}:{i // 60:02}:{i % 60:02} request {rng.getrandbits(160):040x}\n")


def edit_versions(path, count, size):
    """Makes all of `count` versions, each with a row more, and prints their digests."""
    rng = random.Random(0)
    content = rows(rng, size)
    for _ in range(count):
        content = with_row(rng, content, size - 100)
        path.write_bytes(content)
        print(hashlib.sha256(content).hexdigest())


def time_opens():
    """For each digest and path on standard input, prints the milliseconds to the first 4 KiB."""
    versions = [line.rstrip("\n").split("\t") for line in sys.stdin]
    for _, path in versions:
        start = time.perf_counter()
        descriptor = os.open(path, os.O_RDONLY)
        os.read(descriptor, 4096)
        print((time.perf_counter() - start) * 1e3)
        os.close(descriptor)
    for digest, path in versions:
        if hashlib.sha256(Path(path).read_bytes()).hexdigest() != digest:
            sys.exit(f"{path} differs from what was saved")


if sys.argv[1] == "open":
    time_opens()
else:
    globals()[f"edit_{sys.argv[1]}"](Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
