"""A WSGI app that waits, as one does for a database."""

import time

WORK_SECONDS = 0.040  # as in servers.go


def app(environ, start_response):
    time.sleep(WORK_SECONDS)
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
