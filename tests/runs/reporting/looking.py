"""What a person sees of a page, and the checks that hold for every page."""

import io
from typing import NamedTuple

from pypdf import PdfReader

PHONE = 390
FINGERTIP = 44  # pixels
A4_INSIDE_MARGINS = 703  # pixels

_READ_TABLE = """(table) => {
  const headings = [...table.tHead.querySelectorAll("button")].map((button) => button.textContent);
  const read = (cell) => [
    [...cell.childNodes].filter((node) => !node.matches?.("small, .mark")).map((node) => node.textContent).join(""),
    cell.querySelector("small")?.textContent ?? "",
    cell.querySelector(".mark")?.textContent ?? "",
  ];
  const rows = [...table.rows].filter((row) => row.querySelector("th[scope=row]") && row.checkVisibility());
  return [headings, rows.map((row) => [...row.cells].map(read))];
}"""


class Cell(NamedTuple):
    text: str
    under: str
    mark: str


def _rows(tab, table):
    headings, rows = tab.locator(table).evaluate(_READ_TABLE)
    headings = [name + "'" * headings[:place].count(name) for place, name in enumerate(headings)]
    return [dict(zip(headings, (Cell(*cell) for cell in row), strict=True)) for row in rows]


def rows_of(tab, table):
    """Returns the visible rows by their names. Where two columns have one heading, the second gets a prime."""
    return {(row.get("Model") or next(iter(row.values()))).text: row for row in _rows(tab, table)}


def signals_of(tab, table, model):
    """Returns a model's rows in a table of signals, by the signals' names."""
    return {row["Signal"].text: row for row in _rows(tab, table) if row["Model"].text == model}


def names_in(tab, table):
    return [name for name in rows_of(tab, table) if name != "Highest possible"]


def heading(tab, table, name):
    return tab.locator(f"{table} thead button").get_by_text(name, exact=True)


def assert_markup_is_text(tab):
    assert tab.locator("img").count() == 0
    assert tab.locator("script").count() == 1
    assert tab.title().startswith("MADE")


def assert_fits_a_phone(tab):
    """The page does not scroll sideways, and at the far end of every table a name still stands beside a score."""
    tab.evaluate("document.querySelectorAll('details').forEach((details) => details.open = true)")
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE
    tables = tab.locator(".scroll:visible").evaluate_all("""(frames) => frames.map((frame) => {
      frame.scrollLeft = frame.scrollWidth;
      const row = frame.querySelector("tbody tr");
      const names = [...row.querySelectorAll(".name")].map((cell) => cell.getBoundingClientRect());
      const last = [...row.cells].at(-1).getBoundingClientRect();
      const room = last.left - names.at(-1).right;
      return {name: frame.ariaLabel, moved: frame.scrollLeft, left: names[0].left, room};
    })""")
    assert sum(table["moved"] > 0 for table in tables) >= 3
    assert [table for table in tables if table["left"] < 0 or table["room"] < -1] == []
    _assert_legends_are_by_their_plots(tab)
    targets = tab.locator("th button:visible").evaluate_all("(all) => all.map((one) => one.getBoundingClientRect())")
    assert min(min(box["width"], box["height"]) for box in targets) >= FINGERTIP


def assert_a_tap_sorts_a_half_hidden_column(tab, table, name):
    """Slides a column half under the names, and taps what shows of its heading."""
    button = heading(tab, table, name)
    button.scroll_into_view_if_needed()
    x, y = button.evaluate("""(button) => {
      const frame = button.closest(".scroll");
      const edge = () => frame.querySelector("thead th.name").getBoundingClientRect().right;
      for (const _ of [1, 2]) frame.scrollLeft += button.getBoundingClientRect().right - 16 - edge();
      const box = button.getBoundingClientRect();
      return [edge() + 6, box.top + box.height / 2];
    }""")
    frame = tab.locator(f".scroll:has({table})")
    before = frame.evaluate("(frame) => frame.scrollLeft")
    tab.touchscreen.tap(x, y)
    assert tab.inner_text(f"{table} [aria-sort] button") == name
    assert frame.evaluate("(frame) => frame.scrollLeft") == before


def _assert_legends_are_by_their_plots(tab):
    gaps = tab.locator("figure:visible:has(.drawing)").evaluate_all("""(figures) => figures.map((figure) => {
      const [drawing, name] = [".drawing", ".legend li"].map((part) => figure.querySelector(part));
      return name.getBoundingClientRect().top - drawing.getBoundingClientRect().bottom;
    })""")
    assert len(gaps) >= 3
    assert all(0 <= gap < 30 for gap in gaps)


def printed_on_a4(tab):
    """Checks that no table is cut in print, and returns the text of each sheet."""
    sheets = PdfReader(io.BytesIO(tab.pdf(prefer_css_page_size=True))).pages
    assert round(sheets[0].mediabox.width / 72 * 25.4) == 210
    tab.set_viewport_size({"width": A4_INSIDE_MARGINS, "height": 1000})
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    overflows = "(all) => all.map((one) => one.scrollWidth - one.clientWidth + one.scrollHeight - one.clientHeight)"
    assert set(tab.locator(".scroll:visible").evaluate_all(overflows)) == {0}
    assert tab.evaluate("document.documentElement.scrollWidth") == A4_INSIDE_MARGINS
    if tab.locator("figure").count():
        _assert_legends_are_by_their_plots(tab)
    return ["".join(sheet.extract_text().split()) for sheet in sheets]


def tab_to(tab, target, key="Tab"):
    """Presses a key until an element has the focus, which must then show, and lie under nothing else."""
    for _ in range(40):
        tab.keyboard.press(key)
        if target.evaluate("(element) => element === document.activeElement"):
            assert target.evaluate("""(element) => {
              const box = element.getBoundingClientRect();
              const top = document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2);
              return getComputedStyle(element).outlineStyle === "solid" && element.contains(top);
            }""")
            return
    raise AssertionError(f"{key} does not reach {target}")
