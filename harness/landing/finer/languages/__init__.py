"""One file for each language, which owns its kinds of node."""

from pathlib import PurePosixPath

from harness.landing.finer.language import Language
from harness.landing.finer.languages.c import CPP, C
from harness.landing.finer.languages.csharp import CSHARP
from harness.landing.finer.languages.data import JSON, TOML, YAML
from harness.landing.finer.languages.go import GO
from harness.landing.finer.languages.java import JAVA
from harness.landing.finer.languages.javascript import JAVASCRIPT, TSX, TYPESCRIPT
from harness.landing.finer.languages.php import PHP
from harness.landing.finer.languages.prose import PROSE
from harness.landing.finer.languages.python import PYTHON
from harness.landing.finer.languages.ruby import RUBY
from harness.landing.finer.languages.rust import RUST

LANGUAGES = (
    C,
    CPP,
    CSHARP,
    GO,
    JAVA,
    JAVASCRIPT,
    JSON,
    PHP,
    PROSE,
    PYTHON,
    RUBY,
    RUST,
    TOML,
    TSX,
    TYPESCRIPT,
    YAML,
)


def languages_of(path: str) -> list[Language]:
    """Return the languages that a file may be written in. A `.h` file is C or C++."""
    file = PurePosixPath(path)
    if file.name == "CMakeLists.txt":  # a program, in spite of its suffix
        return []
    suffix = file.suffix.lower() or file.name
    return [language for language in LANGUAGES if suffix in language.suffixes.split()]
