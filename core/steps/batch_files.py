"""Starting a Windows batch file, so that its arguments stay text.

Windows runs a .bat or .cmd file through cmd.exe, which reads the command line as shell code.
"""

import os
import re
import sys
from collections.abc import Sequence
from subprocess import list2cmdline

from core.errors import BynineError

# cmd.exe acts on these unless they are between quotes.
_OPERATORS = re.compile(r"[&|<>^]")


def is_batch_file(program: str) -> bool:
    # Windows ignores dots and spaces at the end of a name.
    return sys.platform == "win32" and program.rstrip(". ").lower().endswith((".bat", ".cmd"))


def command_line(command: Sequence[str]) -> str:
    """Return the command line for a batch file. Refuse an argument that cannot be quoted."""
    line = ""
    for argument in command:
        line = f"{line} {_quoted(argument)}".lstrip()
        if reason := _read_as_code(line):
            raise BynineError(
                f"{command[0]} is a batch file, which cannot be given {argument!r}: {reason}. "
                "Run the program that it starts directly, or put the text in a file."
            )
    shell = os.environ.get("COMSPEC", "cmd.exe")
    # /d skips AutoRun commands, /v:off keeps `!` as text, and /s strips only the outer quotes.
    return f'"{shell}" /d /v:off /s /c "{line}"'


def _quoted(argument: str) -> str:
    text = list2cmdline([argument])
    if text.startswith('"') or not re.search(r"[&|<>^()]", text):
        return text
    # A backslash just before the closing quote would escape it.
    final_backslashes = text[len(text.rstrip("\\")) :]
    return f'"{text}{final_backslashes}"'


def _read_as_code(line: str) -> str | None:
    """Return why cmd.exe would treat part of this line as code, or None if it is safe."""
    if "\n" in line or "\r" in line:
        return "cmd.exe ends a command at a line break"
    if line.count("%") > 1:
        return "cmd.exe reads what is between two % signs as a variable, even across arguments"
    # For cmd.exe every quote opens or closes, even one with a backslash before it.
    if found := _OPERATORS.search("".join(line.split('"')[::2])):
        return f"after a quote in an argument, cmd.exe would act on the {found[0]}"
    return None
