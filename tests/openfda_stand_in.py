"""A loopback server that behaves as openFDA's documentation and source say."""

import base64
import hashlib
import io
import json
import re
import time
import zipfile
from urllib.parse import parse_qs, urlsplit

from tests.servers import Handler, serving


def zipped(records):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        page = {"meta": {"last_updated": "2026-10-14", "results": {"total": len(records)}}, "results": records}
        archive.writestr(zipfile.ZipInfo("part.json"), json.dumps(page, indent=2))
    return buffer.getvalue()


class OpenFdaHandler(Handler):
    """`server.faults` lists, for a part of the path, what goes wrong on its next requests; None is a good reply."""

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        user = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode().rstrip(":")
        server.requests.append({"path": self.path, "time": time.monotonic(), "user": user, **self.headers})
        fault = next((faults.pop(0) for name, faults in server.faults.items() if name in self.path and faults), None)
        if isinstance(fault, int):
            return self.error(fault, "OVER_RATE_LIMIT" if fault == 429 else "SERVER_ERROR", server.fault_headers)
        if address.path == "/download.json":
            return self.listing()
        if address.path == "/device/event.json":
            return self.search(address.query, user, fault)
        if address.path == "/media/192166/download":
            if self.headers["User-Agent"].lower().startswith("python"):
                return self.reply(b"<html>Access denied</html>", 403)
            return self.reply(server.terminology)
        return self.part(address.path.removeprefix("/device/event/"), fault)

    def error(self, status, code, headers=()):
        self.reply({"error": {"code": code, "message": "No."}}, status, headers)

    def listing(self):
        partitions = [
            {
                "file": f"{self.server.url}/device/event/{name}",
                "records": len(own),
                "size_mb": f"{len(zipped(own)) / 2**20:.2f}",
            }
            for name, own in reversed(self.server.parts.items())
        ]
        self.reply({"results": {"device": {"event": {"export_date": self.server.exported, "partitions": partitions}}}})

    def part(self, name, fault):
        data = zipped(self.server.parts[name])
        headers, status = {"ETag": f'"{hashlib.md5(data).hexdigest()}"'}, 200
        if self.headers.get("If-None-Match") == headers["ETag"]:
            return self.reply(b"", 304)
        if fault == "corrupt":
            data = data.replace(b"EVENT", b"EVICT", 1)
        if self.headers.get("Range") and self.headers.get("If-Range") == headers["ETag"]:
            data, status = data[int(self.headers["Range"][6:-1]) :], 206
        return self.reply(data, status, headers, cut_at=len(data) // 2 if fault == "cut" else None)

    def search(self, query, user, fault):
        asked = {name: values[0] for name, values in parse_qs(query).items()}
        limit = int(asked.get("limit", 1))
        if set(asked) - {"search", "sort", "limit", "search_after"}:
            return self.error(400, "BAD_REQUEST")
        if "%2B" in query:
            return self.error(500, "SERVER_ERROR")
        if user == "wrong" or (limit > 999 and not user):
            return self.error(403, "API_KEY_INVALID")
        fields = (
            (one, one["event_type"], one["device"][0]["device_report_product_code"]) for one in self.server.records
        )
        found = [one for one, *values in fields if any(value in asked["search"] for value in values)]
        if dates := re.search(r" AND date_received:\[(\S+) TO (\S+)\]", asked["search"]):
            first, last = (day.replace("-", "") for day in dates.groups())
            found = [one for one in found if first <= one["date_received"] <= last]
        start = int(asked.get("search_after", 0))
        if not (results := found[start : start + limit]):
            return self.error(404, "NOT_FOUND")
        following = f"{re.sub('&search_after=.*', '', self.path)}&search_after={start + limit}"
        links = len(results) == limit < len(found) and "sort" in asked
        page = {"meta": {"last_updated": self.server.exported, "results": {"total": len(found)}}, "results": results}
        headers = {"Link": f'<https://elsewhere.invalid{following}>; rel="next"'} if links else {}
        return self.reply(page, headers=headers, cut_at=50 if fault == "cut" else None)


def serve_openfda(terminology):
    state = {"parts": {}, "records": [], "faults": {}, "fault_headers": {}, "requests": []}
    return serving(OpenFdaHandler, exported="2026-10-14", terminology=terminology.read_bytes(), **state)
