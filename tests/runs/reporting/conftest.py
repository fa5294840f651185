from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.runs.reporting.looking")


class Watched:
    """A tab. It notes a fault if its page logs anything, throws, opens a dialog or asks for more than its own file."""

    def __init__(self, browser):
        context = browser.new_context(offline=True, has_touch=True)
        context.set_default_timeout(20_000)
        self.tab = context.new_page()
        self.address = None
        self.faults = []
        self.tab.on("console", lambda message: self.faults.append(f"console: {message.text}"))
        self.tab.on("pageerror", lambda error: self.faults.append(f"error: {error}"))
        self.tab.on("dialog", self._note_dialog)
        self.tab.on("request", self._note_request)

    def _note_request(self, request):
        if request.url.partition("#")[0] not in ("about:blank", self.address):
            self.faults.append(f"request: {request.url}")

    def _note_dialog(self, dialog):
        self.faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def open(self, path, width=1280):
        self.address = Path(path).resolve().as_uri()
        self.tab.set_viewport_size({"width": width, "height": 800})
        self.tab.emulate_media(media="null")
        if self.tab.url.partition("#")[0] == self.address:
            self.tab.goto("about:blank")  # a reload would keep what an earlier test typed
        self.tab.goto(self.address)
        return self.tab

    def require_no_faults(self):
        faults = list(self.faults)
        self.faults.clear()
        assert faults == []


@pytest.fixture(scope="module")
def watched(browser):
    """One for a module, since each new tab starts a process."""
    return Watched(browser)


@pytest.fixture
def visit(watched):
    """Opens a page anew. The test fails if the page has a fault."""
    yield watched.open
    watched.require_no_faults()


@pytest.fixture(scope="module")
def shown(browser, page):
    """The module's `page`, opened once for the tests that only look at it."""
    watched = Watched(browser)
    yield watched.open(page)
    watched.require_no_faults()
