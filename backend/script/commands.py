"""The commands that a script would run, each with its folder and the files that its output goes to."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import NamedTuple

from tree_sitter import Node

from svigil.backend.model.setup import ANY, LOCAL_RANK, NODE, RANK, UNKNOWN, Table, is_known
from svigil.backend.script.conditions import holds
from svigil.backend.script.fields import BLANKS, read_by
from svigil.backend.script.filters.programs import run_by_xargs
from svigil.backend.script.filters.text import lines_of
from svigil.backend.script.syntax import SHELLS, first_error, line_of, parsed, redirects_of, text_of
from svigil.backend.script.tables import Tables
from svigil.backend.script.words import (
    LONGEST_VALUE,
    MOST_ELEMENTS,
    Variables,
    input_of,
    printed_by,
    separators_in,
    value_of,
    words_of,
)

MOST_STATEMENTS = 5000
DEEPEST = 60
_IN_A_STEP = {
    "SLURM_PROCID": (RANK,),
    "OMPI_COMM_WORLD_RANK": (RANK,),
    "PMI_RANK": (RANK,),
    "SLURM_LOCALID": (LOCAL_RANK,),
    "SLURM_NODEID": (ANY,),
    "SLURM_STEP_ID": (ANY,),
    "SLURMD_NODENAME": (NODE,),
}
_ARGUMENTS = ("@", "*", *"123456789")
_EXPANSION = re.compile(r'(?s)"?(?:\$\(.*\)|`.*`|\$\{[^}]*\})"?')
_PREFIXES = ("time", "nohup", "exec", "command", "env", "/usr/bin/env")
# Before `&&`, these are not a question: the script expects them to succeed.
_PREPARES = re.compile(r"(?:cd|source|\.|module|conda|mkdir|export)\s[^|[]*")


class Outputs(NamedTuple):
    """Files, by their absolute paths. Empty for Slurm's own log."""

    stdout: tuple[str, ...] = ()
    stderr: tuple[str, ...] = ()


class Command(NamedTuple):
    argv: tuple[str, ...]
    folder: str
    outputs: Outputs
    background: bool
    unbuffered: bool  # PYTHONUNBUFFERED is set
    line: int
    conditional: bool  # it may not run, or the script expects that it may fail
    nested: bool  # in the text that another command gives to a shell
    stdin: str = ""  # the file that it reads by `<`
    is_from_table: bool = False  # some of its words are
    cells: tuple[tuple[str, str], ...] = ()  # the variables that hold a piece of a table when it runs
    is_ruled_out: bool = False  # in a branch that this task does not take

    @property
    def program(self) -> str:
        return self.argv[0].rpartition("/")[2]

    def option(self, name: str) -> str:
        """The value of `NAME=VALUE` or `NAME VALUE`, where the name is a regular expression."""
        for word, following in zip(self.argv, (*self.argv[1:], ""), strict=True):
            if found := re.fullmatch(f"{name}(?:=(.*))?", word, re.DOTALL):
                return following if found[1] is None else found[1]
        return ""


class Script(NamedTuple):
    commands: list[Command]
    problem: str  # why some may be missing
    appended: frozenset[str] = frozenset()  # the files that output is only ever added to
    tables: tuple[str, ...] = ()  # the files in which it looks its task up
    lookup_problem: str = ""  # a sentence on why something that it looks up is not known
    variables: Mapping[str, tuple[str, ...]] = {}  # as they are at its end


def follow(script: str, variables: Variables, tables: Mapping[str, Table] = {}) -> Script:
    """Both sides of a condition are followed, and a loop once for each value that is known."""
    shell = _Shell(variables | {"IFS": (BLANKS,)}, Tables(tables))
    root = parsed(script)
    try:
        shell.run(root, Outputs())
    except RecursionError:  # in one word
        shell.gave_up = True
    for tee in (command for command in shell.commands if command.program == "tee"):
        is_appending = any(re.fullmatch(r"-[a-z]*a[a-z]*|--append", word) for word in tee.argv)
        (shell.appended if is_appending else shell.emptied).update(_teed_to(tee))
    problem = "it is too long or too deeply nested" if shell.gave_up else ""
    if root.has_error:
        problem = f"it cannot be parsed from line {first_error(root)}"
    appended = frozenset(shell.appended - shell.emptied)
    return Script(shell.commands, problem, appended, tuple(shell.tables.paths), shell.tables.problem, shell.variables)


class _Shell:
    def __init__(self, variables: Variables, tables: Tables) -> None:
        self.tables = tables
        self.commands: list[Command] = []
        self.appended: set[str] = set()
        self.emptied: set[str] = set()
        self.gave_up = False
        self._variables = variables
        self._functions: dict[str, Node] = {}
        self._statements = 0
        self._depth = 0
        self._background = False
        self._conditional = False
        self._exited = False
        self._line = 0
        self._in_text = False  # of an `eval`, a `trap` or a shell, whose lines are not the script's
        self._nested = False
        self._redirected_for_good: Outputs | None = None  # by `exec`, for the statements that follow it
        self._piped_from: dict[Node, Sequence[Node]] = {}  # for the last stage of a pipeline, those before it
        self._is_ruled_out = False
        self._is_from_table = False  # the command that is being run, or the one whose text that is

    @property
    def variables(self) -> Variables:
        return self._variables

    def run(self, node: Node, outputs: Outputs, redirects: Sequence[Node] = ()) -> None:
        self._statements += 1
        if self._statements > MOST_STATEMENTS or self._depth > DEEPEST:
            self.gave_up = True
            return
        self._depth += 1
        self._statement(node, outputs, redirects)
        self._depth -= 1

    def _statement(self, node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        # The parser hangs a redirection on a whole list or pipeline, though it is only the last command's.
        match node.type:
            case "redirected_statement":
                if body := node.child_by_field_name("body"):
                    strings = [child for child in node.children if child.type == "herestring_redirect"]
                    self.run(body, outputs, [*redirects_of(node), *strings, *redirects])
            case "list":
                self._list(node, outputs, redirects)
            case "pipeline":
                self._pipeline(node, outputs, redirects)
            case "command":
                self._command(node, outputs, [*redirects_of(node), *redirects])
            case "variable_assignment":
                self._assign(node)
            case "unset_command":
                self._unset(node)
            case "while_statement":
                self._while(node, self._redirected(outputs, redirects), redirects)
            case "function_definition":
                if (name := node.child_by_field_name("name")) and (body := node.child_by_field_name("body")):
                    self._functions[text_of(name)] = body
            case _:
                self._compound(node, self._redirected(outputs, redirects))

    def _compound(self, node: Node, outputs: Outputs) -> None:
        match node.type:
            case "for_statement":
                self._loop(node, outputs)
            case "case_statement":
                self._case(node, outputs)
            case "if_statement":
                self._if(node.children, outputs)
            case "c_style_for_statement":
                self._variables |= dict.fromkeys(re.findall(r"\(\(\s*(\w+)", text_of(node))[:1], (UNKNOWN,))
                if body := node.child_by_field_name("body"):
                    with self._perhaps():
                        self.run(body, outputs)
            case "subshell":
                with self._subshell():
                    self._each(node, outputs)
            case "program" | "compound_statement" | "do_group" | "negated_command" | "ERROR":
                self._each(node, outputs)
            case "declaration_command" | "variable_assignments":
                self._each(node, outputs)

    def _each(self, node: Node, outputs: Outputs) -> None:
        self._in_turn(node.children, outputs)

    def _in_turn(self, children: Sequence[Node], outputs: Outputs) -> None:
        for child, following in zip(children, [*children[1:], None], strict=False):
            if following and following.type == "&":
                with self._subshell():
                    self._background = True
                    self.run(child, outputs)
            elif child.is_named:
                self.run(child, outputs)
                outputs = self._redirected_for_good or outputs

    def _if(self, parts: Sequence[Node], outputs: Outputs) -> None:
        """Every branch is followed, but where the test can be decided, only the one that is taken sets variables."""
        own = [part for part in parts if part.type not in ("elif_clause", "else_clause")]
        later = [part for part in parts if part not in own]
        rest = [*later[0].children, *later[1:]] if later else []
        if not parts or parts[0].type == "else":
            self._in_turn(parts, outputs)
            return
        is_one_test = [part.type for part in parts[2:4] if part.type != ";"][:1] == ["then"]
        is_taken = holds(parts[1], self._variables, self.tables) if is_one_test else None
        with self._perhaps() if is_taken is None else self._on_condition():
            with self._aside(is_taken is False):
                self._in_turn(own, outputs)
            with self._aside(is_taken is True):
                self._if(rest, outputs)

    def _while(self, node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        """A loop that reads the one line of its task runs once. Any other may run any number of times."""
        reader = node.child_by_field_name("condition")
        body = node.child_by_field_name("body")
        if reader and body and reader.type == "command" and re.match(r"(?:IFS=\S* +)?read\b", text_of(reader)):
            text = self._input(node, redirects)
            if is_known(text) and text.count("\n") == len(lines_of(text)) == 1:
                self._piped_from[reader] = self._piped_from.get(node, ())
                self.run(reader, outputs, redirects)
                self.run(body, outputs)
                return
            self.tables.note_loop()
        with self._perhaps():
            self._each(node, outputs)

    def _list(self, node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        parts = [child for child in node.named_children if child.type != "comment"]
        if any(child.type == "||" for child in node.children):
            with self._on_condition(not re.search(r"\bexit\b", text_of(parts[-1]))):
                self.run(parts[0], outputs)
            with self._subshell(), self._on_condition():  # what follows a failure
                self.run(parts[-1], outputs, redirects)
        else:
            self.run(parts[0], outputs)
            is_test = re.match(r"\[|test ", text_of(parts[0]))
            with self._perhaps() if is_test else self._on_condition(not _PREPARES.fullmatch(text_of(parts[0]))):
                self.run(parts[-1], outputs, redirects)

    def _pipeline(self, node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        """From its end, since each stage writes to the files of those after it."""
        parts = [child for child in node.children if child.type != "comment"]
        first = parts[0].child_by_field_name("body") if parts[0].type == "redirected_statement" else None
        if first and first.type == "list":  # the parser reads `cd a && b 2>&1 | c` as if `cd` too were in the pipe
            self.run(first.named_children[0], outputs)
            first = first.named_children[-1]
        self._piped_from[parts[-1]] = [part for part in parts[:-1] if part.is_named]
        stdout = outputs.stdout
        with_errors = False
        for stage in reversed(parts):
            if not stage.is_named:
                with_errors = stage.type == "|&"
                continue
            before = len(self.commands)
            own = Outputs(stdout, stdout if with_errors else outputs.stderr)
            with self._subshell():
                if first and stage == parts[0]:
                    self.run(first, own, redirects_of(stage))
                else:
                    self.run(stage, own, redirects)
            stdout = _passed_on(self.commands[before:]) or stdout
            redirects = ()

    def _loop(self, node: Node, outputs: Outputs) -> None:
        name = node.child_by_field_name("variable")
        body = node.child_by_field_name("body")
        if name and body:
            for value in words_of(node.children_by_field_name("value"), self._variables, self.tables) or [UNKNOWN]:
                self._variables[text_of(name)] = (UNKNOWN if "*" in value else value,)
                self.run(body, outputs)

    def _case(self, node: Node, outputs: Outputs) -> None:
        subject = node.child_by_field_name("value")
        value = value_of(subject, self._variables, self.tables) if subject else UNKNOWN
        for item in (child for child in node.named_children if child.type == "case_item"):
            if not is_known(value):
                with self._perhaps():
                    self._each(item, outputs)
            elif any(
                fnmatchcase(value, each) for each in words_of(item.children_by_field_name("value"), {}, self.tables)
            ):
                self._each(item, outputs)
                return

    def _assign(self, node: Node) -> None:
        name = node.child_by_field_name("name")
        value = node.child_by_field_name("value")
        if not name:
            return
        reads = self.tables.reads
        variable = text_of(name).partition("[")[0]
        source = text_of(value) if value else ""
        adds = any(child.type == "+=" for child in node.children)
        earlier = self._variables.get(variable, (UNKNOWN,)) if adds else ()
        if name.type != "variable_name":
            values: tuple[str, ...] = (UNKNOWN,)
        elif value and value.type == "array":
            with self.tables.looking_up():
                values = (*earlier, *words_of(value.named_children, self._variables, self.tables, MOST_ELEMENTS))
        else:
            text = "".join(earlier[:1]) + (value_of(value, self._variables, self.tables) if value else "")
            values = (text if len(text) <= LONGEST_VALUE else UNKNOWN, *earlier[1:])
        self._variables[variable] = values[:MOST_ELEMENTS]
        self.tables.note_variables([variable], source, reads, are_cells=bool(_EXPANSION.fullmatch(source)) and not adds)

    def _unset(self, node: Node) -> None:
        if "IFS" in map(text_of, node.named_children):
            self._variables["IFS"] = (BLANKS,)

    def _read(self, argv: list[str], node: Node, redirects: Sequence[Node]) -> None:
        reads = self.tables.reads
        with self.tables.looking_up(argv[0] != "read"):
            text = self._input(node, redirects)
        with self._aside():
            for assignment in (child for child in node.named_children if child.type == "variable_assignment"):
                self._assign(assignment)
            separators = separators_in(self._variables)
        found = read_by(argv, text, separators)
        self._variables |= found
        source = " ".join(map(text_of, (*redirects, *self._piped_from.get(node, ()))))
        is_an_array = argv[0] != "read" or any(re.fullmatch(r"-\w*a", word) for word in argv)
        self.tables.note_variables(filter(str.isidentifier, found), source, reads, are_cells=not is_an_array)

    def _input(self, node: Node, redirects: Sequence[Node]) -> str:
        """Return what a statement reads from its redirection, or else from its pipe."""
        given = input_of(redirects, self._variables, self.tables)
        return printed_by(self._piped_from.get(node, ()), self._variables, self.tables) if given is None else given

    def _with_input(self, argv: list[str], node: Node, redirects: Sequence[Node]) -> list[str]:
        """Return the command that xargs, or a shell with no script, makes of the task's line."""
        if not argv or not (argv[0] == "xargs" or (argv[0] in SHELLS and not argv[1:])):
            return argv
        text = self._input(node, redirects)
        if not is_known(text) or len(lines_of(text)) != 1:
            return argv
        return run_by_xargs(argv, text) if argv[0] == "xargs" else [argv[0], "-c", text]

    def _command(self, node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        name = node.child_by_field_name("name")
        words = [*(name.named_children if name else ()), *node.children_by_field_name("argument")]
        reads = self.tables.reads
        argv = self._with_input(words_of(words, self._variables, self.tables), node, redirects)
        if argv[:2] == ["set", "--"]:
            self._variables["@"] = tuple(argv[2:])
            self.tables.note_variables(_ARGUMENTS, text_of(node), reads, are_cells=False)
        was_from_table = self._is_from_table
        self._is_from_table = was_from_table or self.tables.gave(text_of(node), reads)
        self._execute(argv, node, outputs, redirects)
        self._is_from_table = was_from_table

    def _execute(self, argv: list[str], node: Node, outputs: Outputs, redirects: Sequence[Node]) -> None:
        assignments = [text_of(child) for child in node.named_children if child.type == "variable_assignment"]
        while len(argv) > 1 and (argv[0] in _PREFIXES or re.match(r"\w+=", argv[0])):
            assignments.append(argv.pop(0))
        outputs = self._redirected(outputs, redirects)
        self._line = self._line if self._in_text else line_of(node)
        match argv:
            case []:
                pass
            case ["exit" | "return", *_]:
                self._exited = self._exited or argv[0] == "return" or not self._conditional
                self._program(argv, outputs, assignments)
            case ["exec"]:
                self._redirected_for_good = outputs
            case ["cd" | "pushd", *rest]:
                self._program(argv, outputs, assignments)
                target = next((word for word in rest if not word.startswith("-")), None)
                self._variables["PWD"] = (self._path(target) if target else UNKNOWN,)
            case ["popd", *_]:
                self._variables["PWD"] = (UNKNOWN,)
            case ["shift"]:
                self._variables["@"] = self._variables.get("@", ())[1:] or (UNKNOWN,)
            case ["read" | "mapfile" | "readarray", *_]:
                self._read(argv, node, redirects)
            case ["trap", action, *_]:
                with self._subshell(), self._on_condition():
                    self._run_text(action, outputs)
            case ["eval", *rest]:
                self._run_text(" ".join(rest), outputs)
            case [function, *arguments] if function in self._functions:
                callers = self._variables.get("@", (UNKNOWN,))
                self._variables["@"] = tuple(arguments)
                exited = self._exited
                self.run(self._functions[function], outputs)
                self._exited = exited
                self._variables["@"] = callers
            case _:
                self._program(argv, outputs, assignments, self._stdin(redirects))

    def _stdin(self, redirects: Sequence[Node]) -> str:
        reading = (each for each in redirects if re.match(r"0?<[^<&(]", text_of(each)))
        source = next((each.child_by_field_name("destination") for each in reading), None)
        return self._path(value_of(source, self._variables, self.tables)) if source else ""

    def _program(self, argv: list[str], outputs: Outputs, assignments: list[str], stdin: str = "") -> None:
        asks_for_no_buffer = any("PYTHONUNBUFFERED=" in word for word in (*assignments, *argv))
        unbuffered = asks_for_no_buffer or "PYTHONUNBUFFERED" in self._variables
        folder = self._path(".")
        conditional = self._conditional or self._exited
        command = Command(
            tuple(argv), folder, outputs, self._background, unbuffered, self._line, conditional, self._nested, stdin
        )
        cells = ((name, "".join(self._variables[name])) for name in self.tables.cells if name in self._variables)
        self.commands.append(
            command._replace(is_from_table=self._is_from_table, cells=tuple(cells), is_ruled_out=self._is_ruled_out)
        )
        for program, option, source in zip(argv, argv[1:], argv[2:], strict=False):
            if posixpath.basename(program) in SHELLS and re.fullmatch(r"-[a-z]*c", option):
                with self._subshell():
                    self._variables |= _IN_A_STEP
                    self._nested = True
                    self._run_text(source, outputs)

    def _run_text(self, text: str, outputs: Outputs) -> None:
        in_text = self._in_text
        self._in_text = True
        self.run(parsed(_as_source(text)), outputs)
        self._in_text = in_text

    def _redirected(self, outputs: Outputs, redirects: Sequence[Node]) -> Outputs:
        stdout, stderr = outputs
        for redirect in redirects:
            operator = re.match(r"(\d*|&)(>&|>>|>\|?)", text_of(redirect))
            target = redirect.child_by_field_name("destination")
            if not operator or not target:
                continue
            if operator[2] == ">&" and re.fullmatch(r"\d+|-", text_of(target)):
                files = {"1": stdout, "2": stderr}.get(text_of(target), ())
                stream = operator[1] or "1"
            else:
                files = self._files(target, Outputs(stdout, stderr))
                if target.type != "process_substitution":
                    (self.appended if operator[2] == ">>" else self.emptied).update(files)
                stream = operator[1] or ("&" if operator[2] == ">&" else "1")
            if stream in ("1", "&"):
                stdout = files
            if stream in ("2", "&"):
                stderr = files
        return Outputs(stdout, stderr)

    def _files(self, target: Node, outputs: Outputs) -> tuple[str, ...]:
        if target.type != "process_substitution":
            return (self._path(value_of(target, self._variables, self.tables)),)
        before = len(self.commands)
        with self._subshell():
            self._each(target, outputs)
        return _passed_on(self.commands[before:])

    def _path(self, path: str) -> str:
        if path.startswith(UNKNOWN) and ("/" in path or path == UNKNOWN):
            return UNKNOWN  # it may be an absolute one
        return posixpath.normpath(posixpath.join(self._variables["PWD"][0], path))

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        variables = dict(self._variables)
        background = self._background
        nested = self._nested
        exited = self._exited
        redirected = self._redirected_for_good
        self._redirected_for_good = None
        yield
        self._variables = variables
        self._background = background
        self._nested = nested
        self._exited = exited
        self._redirected_for_good = redirected

    @contextmanager
    def _aside(self, applies: bool = True) -> Iterator[None]:
        """These statements do not take effect, so what they set is forgotten after them."""
        variables = dict(self._variables)
        is_ruled_out = self._is_ruled_out
        self._is_ruled_out = is_ruled_out or applies
        yield
        self._is_ruled_out = is_ruled_out
        if applies:
            self._variables = variables

    @contextmanager
    def _on_condition(self, applies: bool = True) -> Iterator[None]:
        conditional = self._conditional
        self._conditional = conditional or applies
        yield
        self._conditional = conditional

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        """What these statements set is not known after them, since they may not have run."""
        before = dict(self._variables)
        with self._on_condition():
            yield
        changed = [name for name, value in self._variables.items() if before.get(name) != value]
        self._variables |= {name: _either(before.get(name, ()), self._variables[name]) for name in changed}


def _either(before: tuple[str, ...], after: tuple[str, ...]) -> tuple[str, ...]:
    """Words that may have been added, as in `ARGS="$ARGS --resume"`, leave those before them known."""
    if before and after[: len(before)] == before:
        return (*before, UNKNOWN)
    if len(before) == len(after) == 1 and before[0] and after[0].startswith(f"{before[0]} "):
        return (f"{before[0]} {UNKNOWN}",)
    return (UNKNOWN,)


def _passed_on(commands: Sequence[Command]) -> tuple[str, ...]:
    """The files that get what is piped into these commands."""
    files: list[str] = []
    for command in commands:
        if command.program == "tee":
            files += _teed_to(command)
        files += command.outputs.stdout
    return tuple(dict.fromkeys(files))


def _teed_to(tee: Command) -> list[str]:
    return [posixpath.normpath(posixpath.join(tee.folder, word)) for word in tee.argv[1:] if not word.startswith("-")]


def _as_source(text: str) -> str:
    """The parser takes no placeholders, so each becomes a variable that expands to it."""
    for placeholder, name in ((UNKNOWN, "_unknown"), (ANY, "SLURM_NODEID"), (NODE, "SLURMD_NODENAME")):
        text = text.replace(placeholder, f"${{{name}}}")
    return text.replace(RANK, "${SLURM_PROCID}").replace(LOCAL_RANK, "${SLURM_LOCALID}")
