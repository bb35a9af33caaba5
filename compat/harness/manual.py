"""The blocks of code in the docs, for the tests that run them."""

import re

from .install import CHECKOUT

# That page is about the checkout's own suites.
PAGES = [
    CHECKOUT / "README.md",
    *sorted(set(CHECKOUT.glob("docs/*.md")) - {CHECKOUT / "docs/testing.md"}),
]
ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):9092")
BLOCK = re.compile(r'^```(\w*)(?: title="(\S+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
ELSEWHERE = re.compile(r"\b[a-z\d][\w.-]*:\d{4,5}\b")
COMMAND = re.compile(r"(echo [^|]*\| )?klamm (?P<verb>\w+)")
# A synopsis, or a command that needs the reader's files or opens this machine to others.
CANNOT_RUN = re.compile(r"[\[<>$;&]|\.properties|zookeeper|listeners")


def stays_here(example):
    return not ELSEWHERE.search(ADDRESS.sub("", example))


def blocks():
    for page in PAGES:
        text = page.read_text()
        titled = {title: code for _, title, code in BLOCK.findall(text) if title}
        for match in BLOCK.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            yield f"{page.name}:{line}", match[1], match[3], titled


def klamm_lines(code):
    return [line for line in code.replace("\\\n", " ").splitlines() if COMMAND.match(line)]


def runs_anywhere(language, line):
    """It needs nothing but a broker and the files of its page."""
    return language == "sh" and stays_here(line) and not CANNOT_RUN.search(line)
