"""One file for each language, which says what its node types mean to the merge."""

from pathlib import PurePosixPath

from harness.merging.syntax.language import Language
from harness.merging.syntax.languages.c import CPP, C
from harness.merging.syntax.languages.csharp import CSHARP
from harness.merging.syntax.languages.data import JSON, TOML, YAML
from harness.merging.syntax.languages.go import GO
from harness.merging.syntax.languages.java import JAVA
from harness.merging.syntax.languages.javascript import JAVASCRIPT, TSX, TYPESCRIPT
from harness.merging.syntax.languages.php import PHP
from harness.merging.syntax.languages.prose import PROSE
from harness.merging.syntax.languages.python import PYTHON
from harness.merging.syntax.languages.ruby import RUBY
from harness.merging.syntax.languages.rust import RUST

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
