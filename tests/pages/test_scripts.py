"""How a page holds its scripts: as modules that its policy admits one by one."""

import json
import re
from base64 import b64decode

import pytest

from lab.bundle.leaks import Leaks
from lab.explorer.pages import saved_page
from tests.pages.browser import tab

GLOBALS = "Object.getOwnPropertyNames(window)"


@pytest.fixture(params=["report", "explorer"])
def html(request, bench, teacher):
    return bench.lab.report() if request.param == "report" else saved_page(teacher, "the cat")


def saved(html, path):
    path.write_text(html, "utf-8")
    return path.as_uri()


def has_started(page):
    page.get_by_role("button", name="light and dark").click()
    return page.evaluate("document.documentElement.style.colorScheme") == "dark"


def test_the_scripts_leave_no_globals(browser, html, tmp_path):
    with tab(browser, saved("<!doctype html>", tmp_path / "empty.html")) as page:
        built_in = set(page.evaluate(GLOBALS))
    with tab(browser, saved(html, tmp_path / "page.html")) as page:
        assert set(page.evaluate(GLOBALS)) == built_in and has_started(page)


def test_a_script_put_into_the_markup_does_not_run_even_under_a_hash_of_the_pages(browser, html, tmp_path):
    source, admitted = 'src="data:text/javascript,window.ran=true"', re.search(r"sha256-[\w+/]+=", html)[0]
    tags = [
        f"<script {kind} {rest}</script>"
        for kind in ("", 'type="module"')
        for rest in (">window.ran=true", f"{source}>", f'{source} integrity="{admitted}">')
    ]
    with browser.new_page() as page:  # Not a `tab`, since each refusal is logged.
        page.goto(saved(html.replace("</body>", "".join(tags) + "</body>"), tmp_path / "page.html"))
        assert has_started(page) and not page.evaluate("window.ran")


def test_a_secret_that_is_also_a_word_of_the_scripts_does_not_break_a_bundles_report(bench, tmp_path):
    report = bench.lab.report().encode()
    assert Leaks(tmp_path, {"A_PASSWORD": "function"}).redact(report) == (report, [])


def test_each_module_has_its_tag_before_any_that_imports_it(html):
    """Or the policy would refuse an import that is followed before its tag has been read."""
    names = {address: name for name, address in json.loads(re.search(r'importmap">(.*?)<', html)[1])["imports"].items()}
    loaded, followed = set(), set()
    for address in re.findall(r'<script type="module" integrity="\S+" src="(\S+)">', html):
        imported = set(re.findall(r'^import\s[^;"]*"(.+)"', b64decode(address.partition(",")[2]).decode(), re.M))
        assert imported <= loaded
        loaded.add(names[address])
        followed |= imported
    assert len(loaded - followed) == 1  # The one that starts the page.
