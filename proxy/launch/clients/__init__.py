"""Point the command of `hopdiff run` at the proxy, or refuse it.

A program takes its base URL from variables. A coding agent has settings too, so each has a class
that reads them as the agent does, and overrides them for one session. No user's file is changed.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ....integrity.errors import InputError
from .claude_code import ClaudeCode
from .codex import Codex
from .program import GeminiCli, Program


class _Opencode(Program):
    known_as = r"opencode(-ai)?"

    def read_settings(self) -> None:
        raise InputError(
            "opencode takes its base URLs from its own config, so its calls would not pass "
            "hopdiff; start `hopdiff serve`, and put its URL in provider.ID.options.baseURL"
        )


_AGENTS = (ClaudeCode, Codex, GeminiCli, _Opencode)

# These run a later word of their command line, and leave its variables and arguments alone.
_LAUNCHERS = {"npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "node"}
_LAUNCHERS |= {"nice", "nohup", "time", "timeout", "caffeinate", "stdbuf"}
_LAUNCHER_ARGUMENT = re.compile(r"-.*|[\d.]+[smhd]?|exec|dlx|x")
_SHELLS = {"sh", "bash", "zsh", "dash", "fish"}
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


def client_for(command: Sequence[str], environment: Mapping[str, str]) -> Program:
    """Raises `InputError` if the command's calls cannot be made to pass the proxy."""
    words, environment = _without_env(command, environment)
    index = _program_index(words)
    if agent := _agent_called(words[index], environment):
        return agent(words[: index + 1], words[index + 1 :], environment)
    for word in _wrapped_programs(words[index:]):
        agent = _agent_called(word, environment)
        if agent and not agent([word], [], environment).obeys_variables:
            raise InputError(
                f"{word} needs an argument to pass hopdiff, and {words[index]} is in the way; "
                f"put `hopdiff run --` inside that command, directly before {word}"
            )
    return Program(words[:1], words[1:], environment)


def _without_env(
    command: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """In `env NAME=URL program`, the URL is the destination, and must not override the proxy's."""
    words, variables = list(command), dict(environment)
    while Path(words[0]).name == "env" and len(words) > 1:
        if len(words) > 2 and (found := _ASSIGNMENT.fullmatch(words[1])):
            variables[found[1]] = found[2]
            del words[1]
        elif len(words) > 3 and words[1] == "-u":
            variables.pop(words[2], None)
            del words[1:3]
        elif words[1].startswith("-") or "=" in words[1]:
            break
        else:
            del words[0]
    return words, variables


def _program_index(words: Sequence[str]) -> int:
    """Skip launchers and their own arguments. npm keeps options for itself unless `--` is given."""
    index = 3 if list(words[:3]) == ["npm", "exec", "--"] else 0
    while index < len(words) - 1:
        word = words[index]
        is_argument = index and (
            _LAUNCHER_ARGUMENT.fullmatch(word) or words[index - 1] == "--package"
        )
        is_package = index > 1 and list(words[index - 2 : index]) == ["npx", "-p"]
        if not (Path(word).stem in _LAUNCHERS or is_argument or is_package):
            break
        index += 1
    return min(index, len(words) - 1)


def _agent_called(word: str, environment: Mapping[str, str]) -> type[Program] | None:
    """The word may be a name, a package with a version, a path, or a link with another name."""
    file = shutil.which(word, path=environment.get("PATH"))
    spellings = [word, os.path.realpath(file)] if file else [word]
    for agent in _AGENTS:
        pattern = rf"(.*/)?({agent.known_as})(@[^/]+|\.exe|\.cmd|\.js)?"
        if any(re.fullmatch(pattern, each.replace("\\", "/")) for each in spellings):
            return agent
    return None


def _wrapped_programs(words: Sequence[str]) -> list[str]:
    """Return the words that a shell's `-c`, or a wrapper such as `op run --`, may run."""
    name = Path(words[0]).stem
    if name in ("env", "npm", "sudo", "direnv"):
        return [word for word in words[1:] if not _ASSIGNMENT.fullmatch(word)]
    if name in _SHELLS:
        scripts = [word for option, word in pairwise(words) if re.fullmatch("-[a-z]*c", option)]
        commands = [run for script in scripts for run in _commands_in(script)]
    else:
        commands = [list(words[words.index("--") + 1 :])] if "--" in words else []
    return [run[_program_index(run)] for run in commands if run]


def _commands_in(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # The shell will say what is wrong with its quotes.
        for word in lexer:
            if not word.strip(";&|()"):
                yield words
                words = []
            elif words or not (word in ("exec", "env") or _ASSIGNMENT.fullmatch(word)):
                words.append(word)
    yield words
