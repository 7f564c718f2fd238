"""Two replicas behind the deployed nginx configuration, with TLS and a token."""

import os
import shutil
import subprocess

from fixtures import (
    DEPLOY,
    get_free_address,
    get_metric_series,
    is_listening,
    make_credentials,
    start_process,
    start_server,
    wait_until,
)


def get_call_count(replica):
    return sum(
        float(line.split()[-1]) for line in get_metric_series(replica, "verifyop_calls_total")
    )


def test_no_check_fails_when_replica_is_killed_under_load(tmp_path):
    make_credentials(tmp_path)
    tls, tokens, address = tmp_path / "tls", tmp_path / "tokens/tokens", get_free_address()
    flags = [f"--tls-cert={tls}/tls.crt", f"--tls-key={tls}/tls.key", f"--token-file={tokens}"]
    environment = {**os.environ, "VERIFYOP_CA": tls / "ca.crt", "VERIFYOP_TOKEN_FILE": tokens}
    with start_server(*flags) as killed_replica, start_server(*flags) as surviving_replica:
        config = shutil.copy(DEPLOY / "kubernetes/proxy/nginx.conf", tmp_path)
        (tmp_path / "listen.conf").write_text(f"listen {address} ssl;")
        (tmp_path / "replicas.conf").write_text(
            f"server {killed_replica.address}; server {surviving_replica.address};"
        )
        with start_process(
            "nginx", "-e", "stderr", "-p", tmp_path, "-c", config, "-g", "user root;"
        ):
            wait_until(lambda: is_listening(address))
            options = {"env": environment, "stdout": subprocess.PIPE}
            with start_process("soak", "5", "24", address, **options) as load:
                wait_until(
                    lambda: (
                        min(get_call_count(killed_replica), get_call_count(surviving_replica)) > 20
                    )
                )
                killed_replica.kill()
                calls_before = get_call_count(surviving_replica)
                table = load.communicate()[0]
        assert load.returncode == 0, table
        assert [row.split()[2] for row in table.splitlines()[1:]] == [
            "0"
        ] * 4  # No check was rejected as busy.
        assert get_call_count(surviving_replica) > calls_before
