"""Puts the sheets of one xlsx file in front of those of another, whose parts are copied as they are.

A library that loads and saves a workbook keeps only what it understands: openpyxl drops shapes, slicers, the results
of formulas and much of a chart. So this edits only the lists of sheets, styles and parts in the zip. It uses minidom,
which keeps the namespace prefixes that Excel insists on.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator
from itertools import count
from xml.dom.minidom import Document, Element, parseString
from zipfile import ZipFile

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_BOOK = "xl/workbook.xml"
_LINKS = "xl/_rels/workbook.xml.rels"
_TYPES = "[Content_Types].xml"
_STYLES = "xl/styles.xml"
_FIRST_OWN_FORMAT = 164  # the number formats below it are built in
_MACROS = re.compile("vbaProject", re.IGNORECASE)
_SELECTED = re.compile(rb"""(<(?:\w+:)?sheetView\s[^>]*?)tabSelected=["'](?:1|true)["']""")


def _all(parent: Element, name: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def _children(parent: Element) -> list[Element]:
    return [child for child in parent.childNodes if isinstance(child, Element)]


def _document(element: Element) -> Document:
    assert element.ownerDocument is not None
    return element.ownerDocument


def _child(parent: Element, name: str) -> Element | None:
    return next((child for child in _children(parent) if child.localName == name), None)


def _new(parent: Element, name: str, /, **attributes: str) -> Element:
    """Appends an element in its parent's namespace."""
    tag = f"{parent.prefix}:{name}" if parent.prefix else name
    element = parent.appendChild(_document(parent).createElementNS(parent.namespaceURI, tag))
    for key, value in attributes.items():
        element.setAttribute(key, value)
    return element


def _section(root: Element, name: str, after: tuple[str, ...]) -> Element:
    """Returns a child of the root. A missing one is made where the schema wants it: behind those named in `after`."""
    if (found := _child(root, name)) is not None:
        return found
    following = next((child for child in _children(root) if child.localName not in after), None)
    return root.insertBefore(root.removeChild(_new(root, name)), following)


def _adopt(parent: Element, element: Element, before: Element | None = None) -> Element:
    copy = parent.insertBefore(_document(parent).importNode(element, True), before)
    if parent.prefix:
        copy.setAttribute("xmlns", _MAIN)
    return copy


def _shift(element: Element, attribute: str, by: int) -> None:
    element.setAttribute(attribute, str(int(element.getAttribute(attribute) or 0) + by))


def _parsed(archive: ZipFile, name: str) -> Element:
    [root] = (node for node in parseString(archive.read(name)).childNodes if isinstance(node, Element))
    return root


def _append_styles(theirs: Element, ours: Element) -> int:
    """Appends our cell styles to theirs, and returns the number that our first one gets."""
    order = ("numFmts", "fonts", "fills", "borders", "cellStyleXfs", "cellXfs")
    sections = {name: _section(theirs, name, order[:place]) for place, name in enumerate(order)}
    starts = {name: len(_children(section)) for name, section in sections.items()}
    taken = [int(element.getAttribute("numFmtId")) for element in _all(theirs, "numFmt")]
    formats_shift = max([_FIRST_OWN_FORMAT - 1, *taken]) + 1 - _FIRST_OWN_FORMAT
    for element in (*_all(ours, "numFmt"), *_all(ours, "xf")):
        if int(element.getAttribute("numFmtId")) >= _FIRST_OWN_FORMAT:
            _shift(element, "numFmtId", formats_shift)
    for style in _children(_all(ours, "cellXfs")[0]):
        style.setAttribute("xfId", "0")
        for part in ("font", "fill", "border"):
            _shift(style, f"{part}Id", starts[f"{part}s"])
    for name, section in sections.items():
        added = _child(ours, name)
        # Their named styles stay the only ones.
        if added is not None and not (name == "cellStyleXfs" and starts[name]):
            for element in _children(added):
                _adopt(section, element)
        section.setAttribute("count", str(len(_children(section))))
    return starts["cellXfs"]


class Package:
    """An xlsx or xlsm file that sheets can be added to. Opening one of another form raises LookupError or ValueError.

    Attributes:
        sheet_names: The names of its sheets.
        counts_from_1904: Whether its dates do, as those of old Macs.
        has_macros: Whether it has macros, which an xlsx file cannot keep.
    """

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._roots = {name: _parsed(archive, name) for name in (_BOOK, _LINKS, _TYPES)}
        book = self._roots[_BOOK]
        if book.namespaceURI != _MAIN:
            raise ValueError("it is in the Strict form of xlsx")
        self._links = _children(self._roots[_LINKS])
        self._styles = next(self._linked("styles"), None)
        if self._styles:
            self._roots[self._styles] = _parsed(archive, self._styles)
        self.sheet_names = [sheet.getAttribute("name") for sheet in _children(_all(book, "sheets")[0])]
        self.counts_from_1904 = any(pr.getAttribute("date1904") in ("1", "true") for pr in _all(book, "workbookPr"))
        self.has_macros = any(map(_MACROS.search, archive.namelist()))

    def _linked(self, kind: str) -> Iterator[str]:
        """Yields the members of the zip that the workbook links to as this kind of part."""
        members = {name.lower(): name for name in self._archive.namelist()}
        for link in self._links:
            if link.getAttribute("Type").endswith(f"/{kind}"):
                target = posixpath.normpath(posixpath.join("/xl", link.getAttribute("Target")))
                yield members[target.lstrip("/").lower()]

    def _register(self, kind: str) -> tuple[str, str]:
        """Lists a new part, and returns its name in the zip and the id of its link."""
        links = self._roots[_LINKS]
        taken = {link.getAttribute(key) for link in _children(links) for key in ("Id", "Target")}
        taken |= {posixpath.basename(name) for name in self._archive.namelist()}
        name = next(f"made{n}" for n in count(1) if not {f"made{n}", f"made{n}.xml"} & taken)
        target = f"worksheets/{name}.xml" if kind == "worksheet" else f"{name}.xml"
        _new(links, "Relationship", Id=name, Type=f"{_RELATION}/{kind}", Target=target)
        _new(self._roots[_TYPES], "Override", PartName=f"/xl/{target}", ContentType=f"{_CONTENT}.{kind}+xml")
        return f"xl/{target}", name

    def _list_sheets(self, ours: Element) -> list[str]:
        """Lists our sheets first, and returns the names that they get in the zip."""
        book = self._roots[_BOOK]
        sheets = _section(book, "sheets", ())
        first = _children(sheets)[0]
        last_id = max(int(sheet.getAttribute("sheetId")) for sheet in _children(sheets))
        members = []
        for number, sheet in enumerate(_all(ours, "sheet"), last_id + 1):
            member, link = self._register("worksheet")
            members.append(member)
            listed = _new(sheets, "sheet", name=sheet.getAttribute("name"), sheetId=str(number))
            listed.setAttribute("xmlns:r", _RELATION)
            listed.setAttribute("r:id", link)
            sheets.insertBefore(listed, first)
        # A name such as a print area knows its sheet by position.
        leading = [child.localName or "" for child in _children(book)]
        leading = [*leading[: leading.index("sheets") + 1], "functionGroups", "externalReferences"]
        names = _section(book, "definedNames", tuple(leading))
        for name in _children(names):
            if name.hasAttribute("localSheetId"):
                _shift(name, "localSheetId", len(members))
        for name in _all(ours, "definedName"):
            _adopt(names, name)
        for view in _all(book, "workbookView"):
            view.setAttribute("activeTab", _all(ours, "workbookView")[0].getAttribute("activeTab") or "0")
            view.setAttribute("firstSheet", "0")
        return members

    def _drop_macros(self) -> None:
        for root in (self._roots[_LINKS], self._roots[_TYPES]):
            for element in _children(root):
                if _MACROS.search(element.getAttribute("Target") + element.getAttribute("PartName")):
                    root.removeChild(element)
                elif element.getAttribute("ContentType").endswith(".main+xml"):
                    element.setAttribute("ContentType", f"{_CONTENT}.sheet.main+xml")

    def copy_with_room(self, ours: ZipFile, copy: ZipFile) -> tuple[list[str], int]:
        """Writes a copy that lists the sheets of `ours` first, and has its styles too. It can be called once.

        Args:
            ours: A file from XlsxWriter.
            copy: The empty zip to write to.

        Returns:
            The members that those sheets must yet be written to, and what to add to the numbers of their styles.
        """
        first_style = 0
        if self._styles:
            first_style = _append_styles(self._roots[self._styles], _parsed(ours, _STYLES))
        else:
            self._roots[self._register("styles")[0]] = _parsed(ours, _STYLES)
        members = self._list_sheets(_parsed(ours, _BOOK))
        self._drop_macros()
        their_sheets = {*self._linked("worksheet"), *self._linked("chartsheet")}
        # Programs tell the kind of file by its first member.
        for name in sorted(self._roots):
            copy.writestr(name, _document(self._roots[name]).toxml("utf-8"))
        for name in dict.fromkeys(self._archive.namelist()):
            if name in their_sheets:
                # With two sheets selected, Excel would type into both.
                copy.writestr(name, _SELECTED.sub(rb"\1", self._archive.read(name)))
            elif name not in self._roots and not _MACROS.search(name) and not name.endswith("/"):
                with self._archive.open(name) as part, copy.open(name, "w") as target:
                    shutil.copyfileobj(part, target)
        return members, first_style
