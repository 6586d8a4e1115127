"""Running a user's program: its output goes to the log, and it ends when its step must."""

import locale
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from core import processes
from core.errors import BynineError
from core.steps import batch_files
from core.steps.context import StepContext

_MAX_READ = 65_536
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# On Windows, newer programs write UTF-8, and the system's own write the console's code page.
_SYSTEM_ENCODING = "oem" if sys.platform == "win32" else locale.getencoding()


class ExitStatusError(BynineError):
    """The program ran, and failed."""


def run(
    context: StepContext,
    arguments: Sequence[str],
    folder: Path,
    variables: dict[str, str],
    *,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Run the program to its end, calling `meanwhile` several times a second."""
    context.stop.check()
    process = _spawn(arguments, folder, variables)
    last_line: deque[str] = deque(maxlen=1)

    def on_line(line: str) -> None:
        last_line.append(line)
        context.log(line)

    reader = threading.Thread(target=_read, args=(process.stdout, on_line), daemon=True)
    reader.start()
    try:
        context.spawned(process.pid)
        while process.poll() is None:
            context.stop.check()
            meanwhile()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    finally:
        if process.returncode != 0:
            processes.end_tree(process.pid)
        process.wait()
        reader.join(2)  # something that it left running may keep the pipe open
    if status := process.returncode:
        how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise ExitStatusError(" ".join([f"{Path(arguments[0]).name} {how}.", *last_line]))


def _spawn(
    arguments: Sequence[str], folder: Path, variables: dict[str, str]
) -> subprocess.Popen[str]:
    if not folder.is_dir():
        raise BynineError(f"The folder {folder} does not exist.")
    name = arguments[0]
    # Windows would look in this process's folder, and would not try .cmd or .bat.
    program = shutil.which(folder / name if re.search(r"[/\\]", name) else name)
    if program is None:
        raise BynineError(
            f"There is no program '{name}' that can be run. Give its path, or put it on the PATH."
            + (' Give each argument separately: ["python", "refresh.py"].' if " " in name else "")
        )
    command = [program, *arguments[1:]]
    try:
        return subprocess.Popen(
            batch_files.command_line(command) if batch_files.is_batch_file(program) else command,
            cwd=folder,
            env={"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="surrogateescape",
            # In its own process group, it can be ended with its children, and gets no Ctrl-C.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except OSError as error:
        raise BynineError(f"'{name}' could not be started: {error.strerror}.") from None


def _read(output: IO[str], on_line: Callable[[str], None]) -> None:
    is_new_line = True
    with output:
        while piece := output.readline(_MAX_READ):
            if is_new_line and (line := _COLOURS.sub("", piece).rstrip()):
                on_line(_decoded(line))
            is_new_line = piece.endswith("\n")


def _decoded(line: str) -> str:
    raw = line.encode(errors="surrogateescape")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode(_SYSTEM_ENCODING, "replace")
