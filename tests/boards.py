"""`ablata board` as a process, and waiting for what it shows."""

import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from studies.store.running import heartbeat_path, write_heartbeats


def eventually(ask, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if answer := ask():
                return answer
        time.sleep(0.1)
    pytest.fail("it never came")


class Board:
    def __init__(self, store, *study):
        self.store = store
        command = [
            Path(sys.executable).with_name("ablata"),
            "board",
            *study,
            "--port",
            "0",
            "--store",
            store.uri,
        ]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http\S+", self.process.stdout.readline())[0]
        self.family = [self.process, *self.process.children(recursive=True)]

    def read(self, path, **query):
        return self.read_bytes(path, **query).decode()

    def read_bytes(self, path, **query):
        with build_opener(ProxyHandler({})).open(f"{self.url}data/{path}?{urlencode(query)}") as reply:
            return reply.read()

    def get(self, path, **query):
        return eventually(lambda: json.loads(self.read(path, **query)))

    def curve(self, run):
        return [point[1:] for point in self.get("plugin/scalars/scalars", run=run, tag="loss")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)


def open_tab(browser, url):
    """Goes into the Study tab's frame."""
    browser.get(url)
    browser.switch_to.frame(eventually(lambda: browser.find_elements("css selector", "iframe"))[0])


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def beat(store, heartbeat, points):
    write_heartbeats(store.disk, heartbeat_path(heartbeat.run_id, "driver"), [(heartbeat, points)])
