"""Writes the texts of the syntax cases into a fresh folder, one a file, for the fuzzer."""

import json
import shutil
import sys
from pathlib import Path

CASES = Path(__file__).parent.parent / "data" / "syntax-cases"


def main(corpus: Path) -> None:
    lines = []
    for name in ("cases.jsonl", "more.jsonl"):
        lines += (CASES / name).read_text(encoding="utf-8").strip().split("\n")
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True)
    for number, line in enumerate(lines):
        (corpus / str(number)).write_bytes(json.loads(line)["text"].encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
