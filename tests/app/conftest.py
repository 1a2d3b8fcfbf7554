import os
import subprocess
import sys

import pytest


class App:
    """`foilscope app` as a process, with a home folder of its own."""

    def __init__(self, home):
        self.home, self.folder = home, home / "analyses"
        self.start()

    def start(self):
        command = [sys.executable, "-m", "foilscope", "app", str(self.folder), "--no-browser"]
        surroundings = {**os.environ, "HOME": str(self.home), "XDG_CONFIG_HOME": str(self.home)}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=surroundings)
        self.address = self.process.stdout.readline().strip()
        self.origin = self.address.partition("/?")[0]

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("home"))
    yield app
    app.kill()
