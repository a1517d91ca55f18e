#!/usr/bin/env python3
"""A shop's API to practise on, for docs/guide-api.md. It pages, limits the rate, and sometimes fails.

Usage: shop_api.py [PRODUCTS [PORT]]
"""

import json
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

TOKEN = "open-sesame"
PAGE_SIZE = 200
MOST_IN_A_BATCH = 50
CALLS_IN_A_SECOND = 300
# One request in this many fails the first time that it is made.
FAILURE_ODDS = 20


def price(product: int) -> int:
    return product * 7919 % 10_000


def photo(product: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + product.to_bytes(4, "big") * 2000


class Shop(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, products: int, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.products = products
        self.lock = threading.Lock()
        self.second, self.calls = 0, 0
        self.failed: set[bytes] = set()

    def refusal(self, request: bytes) -> int | None:
        with self.lock:
            now = int(time.monotonic())
            self.second, self.calls = now, self.calls + 1 if now == self.second else 1
            if self.calls > CALLS_IN_A_SECOND:
                return 429
            if zlib.crc32(request) % FAILURE_ODDS == 0 and request not in self.failed:
                self.failed.add(request)
                return 503
        return None

    def answer(self, path: str, query: dict[str, list[str]], body: bytes) -> bytes | None:
        if path == "/products":
            start = int(query.get("after", ["0"])[0])
            end = min(start + PAGE_SIZE, self.products)
            products = [{"id": id, "name": f"product {id}"} for id in range(start, end)]
            return json.dumps({"products": products, "next": str(end) if end < self.products else None}).encode()
        if path == "/prices" and len(ids := json.loads(body)["ids"]) <= MOST_IN_A_BATCH:
            return json.dumps({"prices": [{"product": id, "cents": price(id)} for id in sorted(ids, reverse=True)]}).encode()
        return photo(int(path.removeprefix("/photos/"))) if path.startswith("/photos/") else None

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Shop
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body, url = self.rfile.read(length), urlsplit(self.path)
        if len(body) < length:
            raise ConnectionResetError
        is_known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status = self.server.refusal(self.path.encode() + body) if is_known else 401
        reply = None if status else self.server.answer(url.path, parse_qs(url.query), body)
        self.send_response(status or (400 if reply is None else 200))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(reply or b"")))
        self.end_headers()
        self.wfile.write(reply or b"")

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    products, port = [*map(int, sys.argv[1:3]), *(100_000, 8000)[len(sys.argv) - 1 :]]
    Shop(products, port).serve_forever()
