"""Read the prompts that hopdiff sends. They are text files here, and nothing else is read."""

from importlib.resources import files

from ...integrity.markdown import code_block


def prompt(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text("utf-8").strip()


def fenced(name: str, text: str) -> str:
    return name + "\n" + code_block(text.removesuffix("\n"))
