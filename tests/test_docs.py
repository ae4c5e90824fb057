"""The Python examples in the docs run, and the links between pages lead somewhere."""

import contextlib
import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rankband
from rankband_ops.local.cluster import temporary_node
from tests import python_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.fixture(scope="module")
def shared_node():
    with temporary_node() as node:
        yield node


@contextlib.contextmanager
def empty_node(program, shared_node):
    """A node without leaderboards. It is a new one if the program concerns the whole cluster."""
    if re.search(r"\.(events|erase|cluster)\(", program):
        with temporary_node() as node:
            yield node
        return
    with rankband.connect(shared_node.address) as client:
        for definition in sorted(client.leaderboards(), key=lambda each: not each.teams):
            client.delete(definition.name)
    yield shared_node


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_python_examples_run(page, shared_node, tmp_path):
    with empty_node(examples(page), shared_node) as node:
        program = examples(page).replace("127.0.0.1:7400", node.address)
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_prints_what_its_guide_shows(example, tmp_path):
    guide = ROOT / re.search(r"docs/[a-z/-]+\.md", example.read_text())[0]
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"$ .venv/bin/python examples/{example.name}\n{done.stdout}```" in guide.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_manual_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = re.findall(r"\]\((.*?)\)", index.read_text())
    assert sorted(index.parent / page for page in listed) == [p for p in PAGES[1:] if p != index]


def test_the_python_reference_is_what_the_docstrings_give():
    assert python_reference.PAGE.read_text() == python_reference.reference(), "run: make reference"


def test_the_reference_refuses_a_field_that_is_not_explained(monkeypatch):
    monkeypatch.setattr(rankband.Page, "__doc__", rankband.Page.__doc__.replace("`next`:", ""))
    with pytest.raises(AssertionError, match="next"):
        python_reference.reference()


def test_the_examples_in_docstrings_hold():
    packages = [ROOT / name for name in ("client", "coordinator", "node", "ops")]
    failed = {
        module: doctest.testmod(importlib.import_module(module)).failed
        for folder in packages
        for path in folder.rglob("*.py")
        if ">>> " in path.read_text()
        and (module := ".".join(path.relative_to(folder).with_suffix("").parts))
    }
    assert failed == dict.fromkeys(failed, 0) != {}
