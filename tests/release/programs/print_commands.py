"""Print as JSON the commands of the cachelet that Python finds, with what their --help says of each flag."""

import io
import json
import re
import runpy
import sys
from contextlib import redirect_stdout, suppress


def help_of(command):
    sys.argv = ["cachelet", *command, "--help"]
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        runpy.run_module("cachelet", run_name="__main__")
    return text.getvalue()


def entries(text, heading):
    """Each entry under a heading, as its first column and the rest."""
    section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    for entry in re.findall(r"^  (\S.*(?:\n   .*)*)", section, re.MULTILINE):
        first, *rest = re.split(r"\s{2,}", entry)
        yield first, " ".join(rest)


def describe(command):
    text, flags = help_of(command), {}
    for spelling, explanation in entries(text, "Options"):
        words = spelling.replace(",", "").split()
        flag = {"takesValue": not words[-1].startswith("-"), "required": "required]" in explanation}
        for key, pattern in {"default": r"default: ([^];]+)", "variable": r"env var: (\w+)"}.items():
            if match := re.search(r"\[[^]]*" + pattern, explanation):
                flag[key] = match[1].replace(" ", "")  # A long value may have been folded.
        flags |= {word: flag for word in words if word.startswith("-")}
    required = sum("required]" in explanation for _, explanation in entries(text, "Arguments"))
    yield " ".join(["cachelet", *command]), {"flags": flags, "requiredArguments": required}
    for name, _ in entries(text, "Commands"):
        yield from describe([*command, name])


print(json.dumps(dict(describe([]))))
