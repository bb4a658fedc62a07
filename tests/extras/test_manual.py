"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
import shutil

import pytest
from support.listing import FIXTURES, ROOT
from support.system import run_python

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    for page in PAGES:
        blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
        yield from (pytest.param(block, id=f"{page.name}-{number}") for number, block in enumerate(blocks, 1))


@pytest.fixture
def _scratch_checkout(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_scratch_checkout")
@pytest.mark.parametrize("code", list(examples("python")))
def test_python_examples(code):
    exec(code, {"__name__": "example"})


@pytest.mark.usefixtures("_scratch_checkout")
@pytest.mark.parametrize("session", list(examples("console")))
def test_console_examples(cli, session):
    for command, output in re.findall(r"^\$ t7fast (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
        assert cli(*shlex.split(command))[:2] == (0, output)


@pytest.mark.usefixtures("_scratch_checkout")
@pytest.mark.parametrize("session", list(examples("pycon")))
def test_prompt_examples(session):
    assert not doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(session, {}, "example", None, 0)).failed


def test_the_demo():
    script = (ROOT / "docs/examples/demo.py").read_text(encoding="utf-8")
    assert run_python(script, FIXTURES / "train.t7").startswith("384 training images")


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
