"""The manual as `make docs` builds it, opened from its folder in a real browser."""

import runpy
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest

from tests.helpers import ROOT, python

pytest.importorskip("zensical")
expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

SITE = ROOT / "site"
PHONE = 390


class Page(HTMLParser):
    """The anchors of a built page, the addresses that it links to, and those that it loads."""

    def __init__(self, path):
        super().__init__()
        self.anchors = set()
        self.links = set()
        self.loads = set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.anchors.add(given.get("id"))
        address = given.get("href") or given.get("src")
        if address:
            (self.links if tag == "a" else self.loads).add(address)


@pytest.fixture(scope="module")
def pages():
    python(ROOT / "docs" / "site" / "build.py")
    return {path: Page(path) for path in SITE.glob("*.html") if path.name != "404.html"}


@pytest.fixture
def tab(browser, pages):
    """The test fails if the page throws, or asks for anything outside the site's folder."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    tab = context.new_page()
    faults = []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("request", lambda request: request.url.startswith(SITE.as_uri()) or faults.append(request.url))
    yield tab
    context.close()
    assert faults == []


def test_every_link_and_picture_leads_somewhere(pages):
    broken = []
    for path, page in pages.items():
        for address in map(urlsplit, page.links | page.loads):
            if address.scheme:
                continue
            target = (SITE / unquote(address.path)).resolve() if address.path else path
            if not target.is_file() or (address.fragment and unquote(address.fragment) not in pages[target].anchors):
                broken.append((path.name, address.geturl()))
    assert broken == []


def test_nothing_is_loaded_from_another_host(pages):
    assert {address for page in pages.values() for address in page.loads if urlsplit(address).netloc} == set()


def test_the_menu_has_every_page(pages):
    in_menu = {address.removeprefix("./") for address in pages[SITE / "glossary.html"].links}
    assert {path.name for path in pages} - in_menu - {"glossary.html"} == set()


@pytest.mark.parametrize(("query", "page"), [("ECE+", "metrics.html"), ("--text-column", "commands.html")])
def test_search_finds_a_metric_and_an_option(tab, query, page):
    tab.goto((SITE / "index.html").as_uri())
    tab.locator(".md-search__button").click()
    box = tab.get_by_role("combobox")
    box.press_sequentially(query, delay=50)
    found = tab.locator(f'ol a[href*="{page}"]').filter(has_text=query).first
    expect(found).to_be_visible(timeout=30_000)
    expect(box).to_have_value(query)
    found.click()
    tab.wait_for_url(f"**/{page}*")
    expect(tab.locator("article")).to_contain_text(query)


def test_code_is_coloured(tab):
    tab.goto((SITE / "metrics.html").as_uri())
    words = tab.locator(".language-python code span")
    assert len(set(words.evaluate_all("(all) => all.map((one) => getComputedStyle(one).color)"))) > 3


def test_a_long_command_is_copied_as_one_line(tab):
    tab.goto((SITE / "start_analyst.html").as_uri())
    block = tab.locator(".highlight", has_text="made predict").first
    block.get_by_title("Copy to clipboard").click()
    assert tab.evaluate("navigator.clipboard.readText()") == block.locator("code").text_content().strip()


@pytest.mark.parametrize("page", ["api", "commands", "results", "start_analyst"])
def test_the_pages_with_the_widest_names_tables_and_pictures_fit_a_phone(tab, page):
    tab.set_viewport_size({"width": PHONE, "height": 800})
    tab.goto((SITE / f"{page}.html").as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE


@pytest.mark.parametrize("name", ["commands", "scripts"])
def test_the_reference_is_what_the_code_says_today(name):
    """If this fails, run `python docs/site/reference.py`."""
    written = runpy.run_path(str(ROOT / "docs" / "site" / "reference.py"))[f"{name}_page"]()
    assert (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") == written
