"""Starts a server that stores failures, and reads its pages."""

import contextlib
import http.client
import io
import re
import urllib.parse
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import verifyop
from servers import read_address, start_server_process

STORE_TOKEN = "fedcba9876543210"
BEARER = {"Authorization": f"Bearer {STORE_TOKEN}"}


@dataclass
class StoreServer:
    pid: int
    address: str
    metrics_address: str
    http_address: str
    client: verifyop.Client

    @property
    def list_url(self):
        return f"http://{self.http_address}/failures"

    def check_wrong_neg(self, seed=0, size=8, **options):
        """Checks a Neg that returned its input. Each `seed` gives another case."""
        x = np.random.default_rng(seed).standard_normal(size, np.float32)
        return self.client.check(x, verifyop.Op("onnx", "Neg"), [x], **options)

    def list_ids(self, **labels):
        status, _, body = fetch_url(f"{self.list_url}?{urllib.parse.urlencode(labels)}")
        assert status == 200, body
        return re.findall(r'href="\./failures/([\w-]+)"', body.decode())


@contextlib.contextmanager
def start_store_server(*flags, directory="store"):
    token_file = Path(directory).parent / "store-tokens"
    token_file.write_text(STORE_TOKEN)
    flags = ["--store-dir", directory, "--store-token-file", token_file, *flags]
    flags += ["--http-listen", "127.0.0.1:0"]
    with start_server_process(*flags, metrics_address="127.0.0.1:0") as process:
        addresses = [read_address(process, name) for name in ("listening", "metrics", "http")]
        with verifyop.Client(addresses[0]) as client:
            yield StoreServer(process.pid, *addresses, client)


def fetch_url(url, headers=BEARER, method="GET"):
    """Returns the status code, the headers and the body."""
    address, _, path = url.removeprefix("http://").partition("/")
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request(method, f"/{path}", headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def get_case_id(result):
    return result.reply.failure_url.rpartition("/")[2]


def download_case(url):
    """Extracts the case whose page is `url`, and returns its directory."""
    status, _, body = fetch_url(f"{url}.zip")
    assert status == 200, body
    zipfile.ZipFile(io.BytesIO(body)).extractall("downloads")
    return Path("downloads", url.rpartition("/")[2])
