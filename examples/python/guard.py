"""Does work if adaptived allows it, and reports how it ended.

    try:
        with admitted("/search", user):
            return search(query)
    except Refused as refusal:
        return too_many_requests(refusal.answer.get("retry_after_ms"))
"""

import contextlib
import http.client
import json
import logging
import os
import urllib.parse

DAEMON = urllib.parse.urlsplit(os.environ.get("LIMITER_URL", "http://127.0.0.1:7070"))
TIMEOUT = 3  # seconds; must be above the policy's longest max_wait


class Refused(Exception):
    def __init__(self, answer):
        super().__init__(f"refused: {answer['reason']}")
        self.answer = answer


def post(path, **parameters):
    """Returns the status and the body. The status is None if the daemon is down."""
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    try:
        with contextlib.closing(http.client.HTTPConnection(DAEMON.netloc, timeout=TIMEOUT)) as daemon:
            daemon.request("POST", path, urllib.parse.urlencode(parameters), form)
            response = daemon.getresponse()
            if response.status >= 500:
                raise http.client.HTTPException(response.status)
            return response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        logging.warning("adaptived is down: %s", error)
        return None, b""


@contextlib.contextmanager
def admitted(resource, key):
    status, body = post("/allow", resource=resource, key=key, lease="true")
    if status is None:
        yield  # to fail closed, raise Refused({"reason": "down"}) instead
        return
    answer = json.loads(body)
    if status == 429:
        raise Refused(answer)
    if status != 200:  # such as a key that is too long, which must not be a free pass
        raise ValueError(f"bad call: {answer['error']}")

    outcome = "ignored"  # as after Ctrl-C
    try:
        yield
        outcome = "success"
    except Refused:  # of a call inside the block, which must not open this breaker
        raise
    except Exception:
        outcome = "failure"  # catch a caller's own mistakes inside the block
        raise
    finally:
        post("/done", lease=answer["lease"], outcome=outcome)
