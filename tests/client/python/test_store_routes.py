"""The routes of the failure store: authentication, filters, bad input and overload."""

import base64
import contextlib
import html
import json
import shutil
import ssl
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from servers import start_http_server, write_certificate
from stores import BEARER, STORE_TOKEN, fetch_url, get_case_id, start_store_server
from test_http import MULTIPART, TOKEN, begin_post, make_body, make_request, post, wait_until
from verifyop import Device

MARKUP = "\"'><script>alert(1)</script>&amp;"


def make_basic_header(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def list_routes(result):
    url = result.reply.failure_url
    return [url.rpartition("/")[0], url, f"{url}.zip"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with start_store_server(directory=tmp_path_factory.mktemp("server") / "store") as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}"}, 401),
        ({"Authorization": "Basic !"}, 401),
        (make_basic_header(f"{STORE_TOKEN}:"), 401),
        (make_basic_header(STORE_TOKEN), 401),
        (BEARER | {"Host": "other.example"}, 403),
        (BEARER | {"Origin": "https://other.example"}, 403),
        (BEARER, 200),
        (make_basic_header(f"anyone:{STORE_TOKEN}"), 200),
    ],
)
def test_every_route_needs_the_token_and_our_origin(store, headers, expected_status):
    for url in list_routes(store.check_wrong_neg()):
        status, reply_headers, body = fetch_url(url, headers)
        assert (status, b"Neg" in body) == (expected_status, expected_status == 200)
        assert reply_headers.get("WWW-Authenticate", "").startswith("Basic") == (status == 401)
        assert status == 403 or reply_headers["Cache-Control"] == "no-store"


def test_missing_case_is_not_revealed_without_the_token(store):
    assert fetch_url(f"{store.list_url}/missing", {})[0] == 401


def test_store_token_and_check_token_are_separate():
    Path("tokens").write_text(TOKEN)
    with start_store_server("--token-file", "tokens") as server:
        assert fetch_url(server.list_url, {"Authorization": f"Bearer {TOKEN}"})[0] == 401
        assert post(server.http_address, make_body(), headers=MULTIPART | BEARER)[0] == 401


def test_check_token_reads_by_default_but_basic_credentials_cannot_check():
    Path("tokens").write_text(TOKEN)
    basic_header = make_basic_header(f":{TOKEN}")
    with start_http_server("--store-dir", "store", "--token-file", "tokens") as address:
        assert fetch_url(f"http://{address}/failures", basic_header)[0] == 200
        assert post(address, make_body(), headers=MULTIPART | basic_header)[0] == 401


def test_curl_downloads_over_tls():
    write_certificate("server")
    Path("tokens").write_text(STORE_TOKEN)
    flags = "--store-dir store --token-file tokens --tls-cert server.pem --tls-key server.key"
    x = np.arange(100_000, dtype=np.float32)
    body = make_body(make_request("Neg", [x], x), [x.tobytes()] * 2)
    context = ssl.create_default_context(cafile="server.pem")
    with start_http_server(*flags.split()) as address:
        url = post(address, body, headers=MULTIPART | BEARER, context=context)[1]["failureUrl"]
        command = f"curl --noproxy * -fsS --cacert server.pem -u :{STORE_TOKEN} -O {url}.zip"
        subprocess.run(command.split(), check=True)
    case_id = url.rpartition("/")[2]
    zipfile.ZipFile(f"{case_id}.zip").extractall()
    assert np.array_equal(np.load(f"{case_id}/input_0.npy"), x)


def test_server_without_a_store_names_the_flag():
    with start_http_server() as address:
        status, _, body = fetch_url(f"http://{address}/failures")
    assert (status, b"--store-dir" in body) == (404, True)


def test_public_url_is_in_links_and_metrics_and_is_an_accepted_host():
    with start_store_server("--public-url", "https://lab.example/verifyop/") as server:
        url = "https://lab.example/verifyop/failures"
        assert server.check_wrong_neg().reply.failure_url.startswith(f"{url}/Neg-")
        assert f'url="{url}"'.encode() in fetch_url(f"http://{server.metrics_address}/metrics")[2]
        assert fetch_url(server.list_url, BEARER | {"Host": "lab.example"})[0] == 200


def test_list_is_filtered_by_the_labels_of_the_metrics():
    long_name = "é" * 50
    with start_store_server() as server:
        phone, tablet, unusual = (
            get_case_id(server.check_wrong_neg(device=Device(model, "1", runtime)))
            for model, runtime in [("a+b & c", "ort"), (long_name, "ort"), ("x\ny", "ggml")]
        )
        for labels, expected_ids in [
            ({"device": "a+b & c", "op": "Neg", "verdict": "MISMATCH"}, {phone}),
            ({"device": long_name[:40]}, {tablet}),
            ({"device": "x\ny"}, {unusual}),
            ({"device": "(other)", "backend": "", "runtime": "ort"}, {phone, tablet}),
            ({"kind": "SHAPE"}, set()),
        ]:
            assert set(server.list_ids(**labels)) == expected_ids


def test_pages_list_every_case_once(store):
    device = Device("paged")
    case_ids = [get_case_id(store.check_wrong_neg(seed, device=device)) for seed in range(55)]
    first, second, beyond = (store.list_ids(device="paged", page=page) for page in (1, 2, 2**63))
    assert (len(first), beyond) == (50, second)
    assert sorted(first + second) == sorted(case_ids)
    assert case_ids[-1] in first and case_ids[0] in second


def test_labels_and_parameters_stay_text(store):
    list_url, case_url, _ = list_routes(store.check_wrong_neg(device=Device(*[MARKUP] * 5)))
    query = "%22'%3E%3Cscript%3Ealert(1)%3C/script%3E%26amp;"
    for url in (list_url, case_url, f"{list_url}?op={query}", f"{list_url}?{query}=1"):
        page = fetch_url(url)[2].decode()
        assert "<script" not in page and MARKUP in html.unescape(page)


@pytest.mark.parametrize(
    ("suffix", "expected_status"),
    [
        ("/", 301),
        ("?page=0", 400),
        ("?page=x", 400),
        ("?op=a&op=b", 400),
        ("?devise=a", 400),
        ("?device=%ff%00", 200),
        ("/.zip", 404),
        ("/..", 404),
        ("/..%2Fstore-tokens", 404),
        ("/.verifyop-staging.zip", 404),
        ("/%00", 404),
        ("/" + "a" * 5000, 404),
        ("x", 404),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_path_or_query_is_refused(store, suffix, expected_status):
    assert fetch_url(store.list_url + suffix)[0] == expected_status


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_store_is_read_only(store, method):
    for url in list_routes(store.check_wrong_neg()):
        assert fetch_url(url, method=method)[0] == 404


def test_damaged_entry_is_an_error_and_others_are_still_listed():
    with start_store_server() as server:
        paths = [Path("store", get_case_id(server.check_wrong_neg(seed))) for seed in range(5)]
    (paths[0] / ".manifest.json").write_text("[1,")
    manifest = json.loads((paths[1] / ".manifest.json").read_text())
    manifest["file_sizes"]["../../store-tokens"] = 16
    (paths[1] / ".manifest.json").write_text(json.dumps(manifest))
    paths[2].symlink_to(Path(shutil.move(paths[2], "elsewhere")).resolve())
    (paths[3] / ".reply.binpb").write_bytes(b"\xff")
    (paths[3] / "input_0.npy").unlink()
    with start_store_server() as server:
        assert set(server.list_ids()) == {paths[3].name, paths[4].name}
        for path in paths[:4]:
            for suffix in ("", ".zip"):
                assert fetch_url(f"{server.list_url}/{path.name}{suffix}")[0] == 404


def test_download_can_be_resumed(store):
    url = store.check_wrong_neg(size=50_000).reply.failure_url + ".zip"
    status, _, tail = fetch_url(url, BEARER | {"Range": "bytes=1000-"})
    assert (status, tail) == (206, fetch_url(url)[2][1000:])


def test_reads_are_refused_as_retryable_while_the_server_is_busy():
    with start_store_server("--max-calls", "1") as server:
        urls = list_routes(server.check_wrong_neg())
        metrics_url = f"http://{server.metrics_address}/metrics"

        def wait_for_call_count(count):
            line = f"\nverifyop_calls_in_progress {count}\n".encode()
            wait_until(lambda: line in fetch_url(metrics_url)[2])

        wait_for_call_count(0)
        with contextlib.closing(begin_post(server.http_address, make_body(), 600)):
            wait_for_call_count(1)
            assert [fetch_url(url)[0] for url in urls] == [503] * 3
        for url in urls:
            wait_for_call_count(0)
            assert fetch_url(url)[0] == 200
