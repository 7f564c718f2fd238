"""Applies the manifests to a real API server, with controllers but no node."""

import json
import secrets
import subprocess

import pytest
from fixtures import (
    DEPLOY,
    find_tool,
    get_free_address,
    make_credentials,
    run_tool,
    start_process,
    wait_until,
    write_store_overlay,
)


class Kubectl:
    def __init__(self, config_path):
        self.flags = [f"--kubeconfig={config_path}", f"--cache-dir={config_path.parent}/cache"]

    def run(self, *arguments):
        return run_tool("kubectl", *self.flags, "--namespace=verifyop", *arguments)

    def try_run(self, *arguments):
        command = [find_tool("kubectl"), *self.flags, "--namespace=verifyop", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def list_objects(self, kind):
        return json.loads(self.run("get", kind, "--output=json"))["items"]


def write_kubeconfig(directory, address, token):
    cluster = {"server": f"https://{address}", "certificate-authority": "tls/ca.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return directory / "kubeconfig"


def create_namespace(kubectl, directory):
    """Runs the commands of docs/deployment.md, in a namespace with the strictest pod security."""
    kubectl.run("create", "namespace", "verifyop")
    labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    kubectl.run("label", "namespace", "verifyop", *labels)
    for name, path in [
        ("verifyop-tls", "tls"),
        ("verifyop-tokens", "tokens/tokens"),
        ("verifyop-store-tokens", "tokens/store-tokens"),
    ]:
        kubectl.run("create", "secret", "generic", name, f"--from-file={directory / path}")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    make_credentials(directory)
    token, address = secrets.token_hex(), get_free_address()
    (directory / "users.csv").write_text(f"{token},admin,admin,system:masters\n")
    kubectl = Kubectl(write_kubeconfig(directory, address, token))
    etcd_url = f"http://{get_free_address()}"
    etcd = f"""etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url}
        --advertise-client-urls={etcd_url} --listen-peer-urls=http://{get_free_address()}"""
    api_server = f"""kube-apiserver --etcd-servers={etcd_url} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --secure-port={address.split(":")[1]}
        --endpoint-reconciler-type=none --tls-cert-file=tls/tls.crt
        --tls-private-key-file=tls/tls.key --token-auth-file=users.csv --authorization-mode=RBAC
        --service-account-key-file=tls/tls.key --service-account-signing-key-file=tls/tls.key
        --service-account-issuer=https://{address} --service-cluster-ip-range=10.96.0.0/24"""
    controllers = """kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false
        --secure-port=0 --controllers=deployment,replicaset,serviceaccount,disruption"""
    with (
        start_process(*etcd.split(), cwd=directory),
        start_process(*api_server.split(), cwd=directory),
    ):
        wait_until(lambda: kubectl.try_run("get", "--raw=/readyz").returncode == 0)
        with start_process(*controllers.split(), cwd=directory):
            create_namespace(kubectl, directory)
            yield kubectl


def list_volume_sources(pod):
    """Yields the kind and name of each object that a volume of `pod` refers to."""
    for volume in pod["spec"]["volumes"]:
        for source in volume.get("projected", {"sources": [volume]})["sources"]:
            for kind in {"secret", "configMap", "persistentVolumeClaim"} & set(source):
                fields = source[kind]
                yield kind, fields.get("name") or fields.get("secretName") or fields["claimName"]


@pytest.mark.parametrize("name", ["base", "gpu", "proxy", "base+store", "gpu+store"])
def test_pods_are_admitted_and_their_volumes_exist(kubectl, name, tmp_path):
    base, _, component = name.partition("+")
    path = write_store_overlay(tmp_path, base) if component else DEPLOY / "kubernetes" / base
    output = kubectl.run("apply", "--validate=strict", "--warnings-as-errors", "-k", path)
    deployment_name = "verifyop-proxy" if name == "proxy" else "verifyop"
    assert f"deployment.apps/{deployment_name} " in output
    deployment = json.loads(kubectl.run("get", "deployment", deployment_name, "--output=json"))
    expected_container = deployment["spec"]["template"]["spec"]["containers"][0]

    def find_pod():
        pods = kubectl.list_objects("pods")
        return next(
            (
                x
                for x in pods
                if x["spec"]["containers"][0].get("args") == expected_container.get("args")
            ),
            None,
        )

    wait_until(find_pod)
    sources = list(list_volume_sources(find_pod()))
    assert (("persistentVolumeClaim", "verifyop-failures") in sources) == bool(component)
    for kind, object_name in sources:
        kubectl.run("get", kind.lower(), object_name)


def test_api_server_rejects_a_pod_without_a_security_context(kubectl):
    process = kubectl.try_run("run", "unconfined", "--image=verifyop")
    assert "violates PodSecurity" in process.stderr
