"""One hash of the canonical bytes, text and binary, of the golden cases and the corpus."""

from hashlib import sha256

from tests.support import corpus
from tests.support.cli import ROOT, cli


def digest(sources, *commands):
    total = sha256()
    for data in sources:
        for command in commands:
            total.update(cli(*command.split(), stdin=data).out)
    return total.hexdigest()


if __name__ == "__main__":
    golden = [path.read_bytes() for path in sorted((ROOT / "tests" / "golden").glob("*.pbtxt"))]
    commands = (
        "convert --format pb",
        "convert --format pbtxt",
        "run cluster encapsulate inline --format pb",
    )
    print(digest([*golden, *map(corpus.content, corpus.ROWS)], *commands))
