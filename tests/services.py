"""The real `dayzero serve`, in a process of its own, on a free port of loopback."""

import http.client
import json
import os
import re
import signal
import time

from projects import Project


def wait_until(predicate, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Service:
    def __init__(self, directory, *arguments, **environment):
        self.process = Project(directory, **environment).start(
            "dayzero", "serve", "--port", 0, *arguments
        )
        key = environment.get("DAYZERO_API_KEY")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

        def find_port():
            assert self.process.poll() is None, self.log
            return re.search(r"Listening on http://127.0.0.1:(\d+)", self.log)

        self.port = int(wait_until(find_port, 600)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.process.streams[1].read_text()

    def request(self, method, path, body=None, **headers):
        """The status and the response. Bytes, and iterators of them, are sent as they are."""
        if isinstance(body, list | dict):
            body = json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"Content-Type": "application/json"} | self.headers | headers
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        is_json = response.getheader("Content-Type") == "application/json" and text
        return response.status, json.loads(text) if is_json else text

    def request_ok(self, method, path, body=None):
        status, response = self.request(method, path, body)
        assert status in (200, 204), response
        return response

    def request_error(self, method, path, body=None, **headers):
        status, response = self.request(method, path, body, **headers)
        assert 400 <= status < 500, response
        return response["detail"]

    def get_item_ids(self, path="/recommend", **body):
        return [item["item_id"] for item in self.request_ok("POST", path, body)["items"]]

    def stop(self, number=signal.SIGKILL):
        if self.process.poll() is None:
            os.kill(self.process.pid, number)
        self.process.process.join()
        return self.process.returncode
