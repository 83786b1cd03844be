#!/usr/bin/env python3
"""Tests the report of `optimal-alloc compare` in headless Chromium, found on the PATH or in $CHROMIUM."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

NAME = "<img src=x>&amp;"
INSTANCE = {
    "format": 1,
    "name": NAME,
    "target": {
        "files": {"r": {"count": 2}},
        "moves": [{"name": "mov", "from": "r", "to": "r", "cost": 1}],
        "ops": {"def": {"defs": ["d: r"]}, "use": {"uses": ["a: r"], "cost": 4}},
    },
    "program": {"blocks": [{"code": ["x = def", "use x"]}]},
}
WASTEFUL = [
    {"instruction": 0, "destinations": ["r0"]},
    {"move": "mov", "sources": ["r0"], "destinations": ["r1"]},
    {"instruction": 1, "sources": ["r1"]},
]


def compare(binary: Path, folder: Path) -> str:
    (folder / f"{NAME}.json").write_text(json.dumps(INSTANCE))
    (folder / "answer").write_text(json.dumps({"format": 1, "blocks": [{"steps": WASTEFUL}]}))
    externals = ["--external", "<b>mine=cat answer", "--external", "broken=exit 9"]
    command = [str(binary), "compare", ".", "--out", "out", "--engines", "greedy", *externals]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def test_report(page: Page, report: Path, printed: str) -> None:
    requests: list[str] = []
    complaints: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())

    shown = [row.locator("th, td").all_text_contents() for row in page.locator("#headline tr").all()]
    assert shown == [re.split(r" {2,}", line) for line in printed.split("\n\n")[0].splitlines()], shown
    expect(page.locator("#troubles")).to_contain_text("exit status 9")
    expect(page.locator("#plots svg")).to_have_count(4)
    for plot in page.locator("#plots svg").all():
        expect(plot.get_by_text("<b>mine")).to_be_visible()
    expect(page.locator("img, b:has-text('mine')")).to_have_count(0)

    loss = page.locator("details.loss")
    expect(loss.locator("summary")).to_contain_text(f"25.0% ./{NAME}.json")
    mine, optimum = loss.locator(".side").all()
    expect(mine).to_be_hidden()
    loss.locator("summary").click()
    expect(mine.locator("mark")).to_contain_text("r1 = mov r0")
    expect(optimum.locator("pre")).to_contain_text("optimal: cost 4")
    left, right = (side.locator("svg").bounding_box() for side in (mine, optimum))
    assert left and right and left["y"] == right["y"] and left["x"] + left["width"] <= right["x"], (left, right)
    loss.get_by_label("Charts at full size").check()
    enlarged = mine.locator("svg").bounding_box()
    assert enlarged and enlarged["width"] > left["width"], (enlarged, left)

    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"the page overflows {width} pixels"
    assert requests == [report.as_uri()] and not complaints, (requests, complaints)


def test_plots_stand_alone(page: Page, out: Path) -> None:
    for name in ("excess", "time-size", "proved", "reached"):
        page.goto((out / f"{name}.svg").as_uri())
        assert page.evaluate("[document.documentElement.tagName, !document.querySelector('parsererror')]") == [
            "svg",
            True,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the optimal-alloc to test")
    binary = parser.parse_args().binary.resolve()
    chromium = shutil.which(os.environ.get("CHROMIUM") or "chromium") or sys.exit("install chromium, or set CHROMIUM")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch).resolve()
        printed = compare(binary, folder)
        # Chromium cannot start its sandbox as root.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=chromium, chromium_sandbox=not is_root)
        test_report(browser.new_page(), folder / "out/report.html", printed)
        test_plots_stand_alone(browser.new_page(), folder / "out")
    print("the report passed in Chromium")


if __name__ == "__main__":
    main()
