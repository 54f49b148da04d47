"""A loopback HTTP server that can misbehave."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Server:
    def __init__(self):
        self.files = {}  # path: bytes, or a Path
        self.faults = []  # for the next requests: "drop" halfway, promise a "huge" file, or an HTTP status
        self.requests = []  # path and Range header
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outer.answer(self)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, request):
        path, wanted = unquote(request.path), request.headers["Range"]
        self.requests.append((path, wanted))
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int) or path not in self.files:
            request.send_error(fault if isinstance(fault, int) else 404)
            return
        content = self.files[path]
        content = content if isinstance(content, bytes) else content.read_bytes()
        body = content[int(wanted.removeprefix("bytes=").rstrip("-")) :] if wanted else content
        request.send_response(206 if wanted else 200)
        request.send_header("Content-Length", str(1 << 40 if fault == "huge" else len(body)))
        request.end_headers()
        request.wfile.write(body[: len(body) // 2] if fault == "drop" else body)

    def close(self):
        self._http.shutdown()
        self._http.server_close()
