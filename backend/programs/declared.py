"""What a program's source declares."""

from typing import Literal, NamedTuple

Kind = Literal["flag", "truth", "number", "text"]  # a truth is a yes or a no that is spelled out, as in `--amp True`


class Option(NamedTuple):
    spelling: str  # `--lr`, or Hydra's `optimizer.lr=`
    kind: Kind = "text"
    is_set: bool = False  # by its default
    help: str = ""
    dest: str = ""  # what the source calls its value, if that is not its name

    @property
    def name(self) -> str:
        return self.spelling.strip("-=").replace("-", "_")

    @property
    def attribute(self) -> str:
        return self.dest or self.name.rpartition(".")[2]

    def words(self, value: str) -> tuple[str, ...]:
        """Return the words that give it a value. A flag takes none."""
        if self.kind == "flag":
            return (self.spelling,)
        return (self.spelling + value,) if self.spelling.endswith("=") else (self.spelling, value)


class Declared(NamedTuple):
    options: tuple[Option, ...] = ()
    resumes_by: Option | None = None
    resumes_unasked: bool = False  # it looks for a checkpoint of its own whenever it starts
