"""The service's messages, as the page words them."""

import ast
import re
from pathlib import Path

import barlens
from tests.support.browser import visit

ROUTE = re.compile(r"\b(?:GET|POST|DELETE) /|\bPUT\b")


def texts_in(node):
    """Its strings but for docstrings, with "name" for whatever is filled in."""
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else "name" for p in parts)
        case ast.Expr(ast.Constant()):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts_in(child)


def in_page_words(page, messages):
    visit(page, "upload", "Upload data")
    script = "async all => all.map((await import('/static/parts/terms.js')).inPageWords)"
    return page.evaluate(script, messages)


def test_no_advice_sends_the_reader_to_a_route(page):
    package = Path(barlens.__file__).parent
    # Those of `api` and `cli` are about how a request or a command was written.
    files = [
        f for f in package.rglob("*.py") if not {"api", "cli"} & {*f.relative_to(package).parts}
    ]
    sources = filter(ROUTE.search, (file.read_text("utf-8") for file in files))
    advice = [text for s in sources for text in texts_in(ast.parse(s)) if ROUTE.search(text)]
    assert len(advice) > 5
    assert list(filter(ROUTE.search, in_page_words(page, advice))) == []


def test_users_own_words_stay_as_they_are(page):
    names = ["a=b", "again with PUT", "`exclude`", "it's a fptree model", "2024-01-02T03:00:00"]
    messages = [f"{name!r} is empty at 2024-01-02T03:00:00: `exclude` it." for name in names]
    assert in_page_words(page, messages) == [
        f"{name!r} is empty at 2024-01-02 03:00: leave it out." for name in names
    ]
