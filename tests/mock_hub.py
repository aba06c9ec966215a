"""The few hub endpoints that reading a model or a dataset uses, served from folders on loopback."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "a1" * 20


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
            name = re.match(r"/api/models/([^/]+/[^/?]+)", self.path)[1]
            siblings = [{"rfilename": each} for each in repositories[name]["files"]]
            self.answer(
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


def hub_handler(repositories):
    """`repositories` maps ids such as `team/name` to folders."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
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
            body, headers = (folder / inner).read_bytes(), {"ETag": f'"{self.oid(folder / inner)}"'}
            if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                return self.answer(body[int(span[1]) : int(span[2]) + 1], 206, headers)
            return self.answer(body, 200, headers)

        do_HEAD = do_POST = do_GET

        def oid(self, file):
            return hashlib.sha1(file.read_bytes()).hexdigest()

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
