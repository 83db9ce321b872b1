import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import matplotlib
import pooch
import pytest

from pyjags_lite.course import perth

matplotlib.use("agg")


@pytest.fixture(scope="package")
def _server():
    site = SimpleNamespace()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            if site.status is None:
                time.sleep(0.4)
                return
            self.send_response(site.status)
            self.end_headers()
            self.wfile.write(site.body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(perth, "URL", f"http://127.0.0.1:{server.server_port}/weather_perth.csv")
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield site
        server.shutdown()


@pytest.fixture(autouse=True)
def site(_server, tmp_path_factory, monkeypatch):
    """Every download in these tests goes to a server on loopback, and into an empty cache."""
    from matplotlib import pyplot

    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(pooch, "os_cache", lambda _: cache)
    vars(_server).update(status=404, body="", requests=0, cache=cache)
    yield _server
    pyplot.close("all")
