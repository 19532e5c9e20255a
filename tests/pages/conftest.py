import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from lab.explorer import Explorer


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which would upset other packages' tests.
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need Chromium on PATH, or its path in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def teacher():
    with Explorer() as explorer:
        yield explorer
