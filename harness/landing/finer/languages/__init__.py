"""One file for each language, which owns its kinds of node."""

from pathlib import PurePosixPath

from harness.landing.finer.language import Language
from harness.landing.finer.languages.data import JSON, TOML, YAML
from harness.landing.finer.languages.go import GO
from harness.landing.finer.languages.javascript import JAVASCRIPT, TSX, TYPESCRIPT
from harness.landing.finer.languages.python import PYTHON
from harness.landing.finer.languages.rust import RUST

SUFFIXES = {
    ".py .pyi": PYTHON,
    ".js .jsx .mjs .cjs": JAVASCRIPT,
    ".ts .mts .cts": TYPESCRIPT,
    ".tsx": TSX,
    ".go": GO,
    ".rs": RUST,
    ".json .jsonc": JSON,
    ".toml": TOML,
    ".yaml .yml": YAML,
}


def language_of(path: str) -> Language | None:
    suffix = PurePosixPath(path).suffix.lower()
    return next((language for suffixes, language in SUFFIXES.items() if suffix in suffixes.split()), None)
