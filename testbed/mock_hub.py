"""The few hub endpoints that reading a model or a dataset uses, served from folders on loopback."""

import base64
import hashlib
import json
import re
import select
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "a1" * 20
# What can go wrong with a download, besides an HTTP status.
BREAKS_OFF = "sends half and closes the connection"
STALLS = "sends half and then nothing, until the client leaves"
DAMAGED = "sends other bytes"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def upload_handler(repositories):
    """`repositories` maps ids to {"private", "files"}, and gains what is created and committed."""

    class Handler(hub_handler({})):
        def do_GET(self):
            found = re.match(r"/api/models/([^/]+/[^/?]+)", self.path)
            if not found or (name := found[1]) not in repositories:
                return self.answer(b"{}", 404)
            siblings = [{"rfilename": each} for each in repositories[name]["files"]]
            return self.answer(
                json.dumps({"id": name, "private": repositories[name]["private"], "siblings": siblings}).encode()
            )

        def do_POST(self):
            body, answer = self.rfile.read(int(self.headers["Content-Length"])), {}
            if self.path == "/api/repos/create":
                name = "{organization}/{name}".format_map(asked := json.loads(body))
                is_private = asked.get("private") or asked.get("visibility") == "private"
                repositories.setdefault(name, {"private": is_private, "files": {}})
                answer = {"url": f"http://{self.headers['Host']}/{name}"}
            elif "/preupload/" in self.path:
                asked = json.loads(body)["files"]
                answer = {"files": [each | {"uploadMode": "regular", "shouldIgnore": False} for each in asked]}
            elif found := re.match(r"/api/models/(.+)/commit/", self.path):
                added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
                repositories[found[1]]["files"] |= {each["path"]: base64.b64decode(each["content"]) for each in added}
                answer = {"commitUrl": f"http://{self.headers['Host']}/{found[1]}/commit/{COMMIT}", "commitOid": COMMIT}
            self.answer(json.dumps(answer).encode())

    return Handler


def hub_handler(repositories, faults=None):
    """`repositories` maps ids such as `team/name` to folders.

    `faults` maps a file's name to what goes wrong with its next downloads, one fault each: an HTTP status, BREAKS_OFF,
    STALLS or DAMAGED. The handler's `downloads` lists each one as (file, first byte), and `requests` every path.
    """
    pending_faults = {name: list(each) for name, each in (faults or {}).items()}

    class Handler(BaseHTTPRequestHandler):
        downloads, requests = [], []

        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            self.requests.append(path)
            match = re.fullmatch(r"(/api)?(?:/models|/datasets)?/([^/]+/[^/]+)(?:/([\w-]+)/[^/]+/?(.*))?", path)
            if not match or match[2] not in repositories:
                return self.answer(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
            _, name, action, inner = match.groups()
            folder = repositories[name]
            entries = [
                {
                    "type": "file",
                    "path": str(file.relative_to(folder)),
                    "size": file.stat().st_size,
                    "oid": self.oid(file),
                }
                for file in sorted(filter(Path.is_file, folder.rglob("*")))
            ]
            if action in (None, "revision"):
                siblings = [{"rfilename": entry["path"]} for entry in entries]
                return self.answer(json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode())
            if action == "paths-info":
                asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
                return self.answer(json.dumps([entry for entry in entries if entry["path"] in asked]).encode())
            if action == "tree" and (folder / inner).is_dir():
                inside = [entry for entry in entries if Path(entry["path"]).parent == Path(inner)]
                return self.answer(json.dumps(inside).encode())
            if action != "resolve" or not (folder / inner).is_file():
                return self.answer(b"{}", 404, {"X-Error-Code": "EntryNotFound"})
            return self.send_file(folder / inner, inner)

        do_HEAD = do_POST = do_GET

        def send_file(self, file, name):
            body, status, first = file.read_bytes(), 200, 0
            is_large = file.suffix in (".bin", ".safetensors")
            headers = {"ETag": f'"{hashlib.sha256(body).hexdigest() if is_large else self.oid(file)}"'}
            if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                first, size = int(span[1]), len(body)
                if first >= size:
                    return self.answer(b"", 416)
                body, status = body[first : int(span[2] or size) + 1], 206
                headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{size}"
            if self.command == "HEAD":
                return self.answer(body, status, headers)
            self.downloads.append((name, first))
            fault = pending_faults[name].pop(0) if pending_faults.get(name) else None
            if isinstance(fault, int):
                return self.answer(b"{}", fault)
            if fault in (BREAKS_OFF, STALLS):
                body, headers = body[: len(body) // 2], headers | {"Content-Length": len(body)}
            self.answer(body[::-1] if fault == DAMAGED else body, status, headers)
            if fault == STALLS:
                select.select([self.connection], [], [], 60)
            return None

        def oid(self, file):
            return hashlib.sha1(b"blob %d\0" % file.stat().st_size + file.read_bytes()).hexdigest()

        def answer(self, body, status=200, headers=None):
            self.send_response(status)
            for key, value in ({"Content-Length": len(body), "X-Repo-Commit": COMMIT} | (headers or {})).items():
                self.send_header(key, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    return Handler
