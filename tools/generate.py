"""Writes every generated file or, with --check, fails if a committed one is stale."""

import sys
from pathlib import Path

from grafana import build as dashboards
from tools import protobuf_code, reference_pages

ROOT = Path(__file__).resolve().parent.parent
GENERATORS = (protobuf_code.files, reference_pages.files, dashboards.files)


def main() -> None:
    wanted = {path: text for generator in GENERATORS for path, text in generator(ROOT).items()}
    stale = [path for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    if "--check" in sys.argv and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"stale: {names}; run `make generate`")
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted[path])
        print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
