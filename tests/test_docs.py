"""Runs the docs' `sh` and `python` blocks, each page in order, with training cut short."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import retina, save, superunet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_snippets_run(page, pairs, tmp_path, monkeypatch):
    shutil.copytree(pairs, "my_data")
    Path("bundles").symlink_to(ROOT / "bundles")
    for name in ("eye.jpg", "photos/a.jpg"):
        save(tmp_path / name, retina())
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "superunet":
                brief = ["--epochs", 1, "--set", "steps_per_epoch=1"] * (
                    words[0] in ("train", "compare")
                )
                assert superunet(*words, *brief, *["--seeds", 1] * (words[0] == "compare"))
            else:
                assert words[:2] == ["-m", "monai.bundle"]
                brief = ["--steps_per_epoch", "1", "--working_size", "96"] * ("training" in words)
                monkeypatch.setattr(sys, "argv", [*words[1:], *brief])
                runpy.run_module("monai.bundle", run_name="__main__")


def test_the_api_reference_matches_the_docstrings():
    """If this fails, run `python docs/write_api.py`."""
    written = runpy.run_path(str(ROOT / "docs" / "write_api.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == written


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "scores", sorted(ROOT.glob("docs/studies/*/scores.csv")), ids=lambda p: p.parent.name
)
def test_the_papers_page_gives_the_committed_scores(scores):
    page = (ROOT / "docs" / "papers.md").read_text()
    table = page.split(f"studies/{scores.parent.name}/")[0].split("```")[-1]
    cases = pd.read_csv(scores, dtype={"variant": str})
    for name, arm in cases.groupby(cases["variant"].fillna(cases["network"])):
        dice = arm.groupby("case")["dice"].mean()
        assert re.search(rf"`{name}`†? \| {dice.mean():.3f} ± {dice.std():.3f} ", table)
