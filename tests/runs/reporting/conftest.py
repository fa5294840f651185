from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.runs.reporting.looking")


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(offline=True, has_touch=True)
    context.set_default_timeout(20_000)
    return context


@pytest.fixture
def visit(context):
    """Opens a page. The test fails if it logs anything, throws, opens a dialog or asks for more than its own file."""
    tab = context.new_page()
    opened = {"about:blank"}
    faults = []

    def note_request(request):
        if request.url.partition("#")[0] not in opened:
            faults.append(f"request: {request.url}")

    def note_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    tab.on("console", lambda message: faults.append(f"console: {message.text}"))
    tab.on("pageerror", lambda error: faults.append(f"error: {error}"))
    tab.on("dialog", note_dialog)
    tab.on("request", note_request)

    def open_page(path, width=1280, fragment=""):
        address = Path(path).resolve().as_uri()
        opened.add(address)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(address + fragment)
        return tab

    yield open_page
    tab.close()
    assert faults == []
