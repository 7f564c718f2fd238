"""Validates the Docker Compose, Grafana and Kubernetes files against their published schemas."""

import json
import re
import subprocess

import kubernetes_validate
import pytest
import yaml
from fixtures import DEPLOY, ROOT, make_credentials, run_tool, start_process, write_store_overlay
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def load_compose_services(*overrides):
    files = [f"--file=docker-compose{name}.yml" for name in ("", *overrides)]
    config = run_tool(
        "docker-compose", *files, "--profile=demo", "config", "--format=json", cwd=ROOT
    )
    return json.loads(config)["services"]


def build_manifests(name):
    return list(yaml.safe_load_all(run_tool("kustomize", "build", DEPLOY / "kubernetes" / name)))


def get_container_spec(name):
    (deployment,) = (
        manifest for manifest in build_manifests(name) if manifest["kind"] == "Deployment"
    )
    return deployment["spec"]["template"]["spec"]["containers"][0]


def get_compose_arguments(*overrides):
    server = load_compose_services(*overrides)["server"]
    return (server.get("entrypoint") or [])[1:] + server["command"]


def get_store_overlay_arguments(directory):
    """Returns the server's arguments, with the variables of its ConfigMap expanded."""
    overlay = write_store_overlay(directory, "base")
    container = get_container_spec(overlay)
    name = container["envFrom"][0]["configMapRef"]["name"]
    (variables,) = (x["data"] for x in build_manifests(overlay) if x["metadata"]["name"] == name)
    assert variables["PUBLIC_URL"] == "https://lab.example"
    return [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], x) for x in container["args"]]


def collect_leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {(path, value)} if value is not None else set()
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(collect_leaves(child, f"{path}/{key}") for key, child in entries))


def test_dashboard_round_trips_through_grafana_model():
    register_default_plugins()
    dashboard = json.loads((DEPLOY / "grafana/dashboards/verifyop.json").read_text())
    round_tripped = json.loads(JSONEncoder().encode(Dashboard.from_json(dashboard)))
    assert collect_leaves(dashboard) - collect_leaves(round_tripped) == set()

    sources = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    )
    used = {value for path, value in collect_leaves(dashboard) if path.endswith("/datasource/uid")}
    assert used == {sources["datasources"][0]["uid"]}


@pytest.mark.parametrize("overrides", [(), (".gpu",), (".store",)])
def test_compose_publishes_only_on_loopback_and_sets_no_password(overrides):
    services = load_compose_services(*overrides)
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4
    assert "password" not in json.dumps(services["grafana"]["environment"]).lower()
    assert ("deploy" in services["server"]) == (".gpu" in overrides)


@pytest.mark.parametrize("name", ["base", "gpu", "proxy", "store"])
def test_manifests_match_kubernetes_schema(name, tmp_path):
    entries = build_manifests(write_store_overlay(tmp_path, "gpu") if name == "store" else name)
    assert {"Deployment", "Service"} <= {manifest["kind"] for manifest in entries}
    for manifest in entries:
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_gpu_overlay_requests_and_requires_gpu():
    server = get_container_spec("gpu")
    assert server["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "--require-gpu" in server["args"]


@pytest.mark.parametrize(
    "arguments",
    [
        lambda _: get_compose_arguments(),
        lambda _: get_compose_arguments(".lab"),
        lambda _: get_compose_arguments(".store"),
        lambda _: get_compose_arguments(".store", ".lab"),
        lambda _: get_container_spec("base")["args"],
        get_store_overlay_arguments,
    ],
    ids=["compose", "lab", "compose store", "lab store", "kubernetes", "kubernetes store"],
)
def test_server_starts_with_deployed_flags(arguments, tmp_path):
    make_credentials(tmp_path)
    flags = []
    for flag in arguments(tmp_path):
        name, _, value = flag.partition("=")
        if value.startswith("0.0.0.0:"):
            flag = f"{name}=127.0.0.1:0"
        elif name == "--store-dir":
            flag = f"{name}={tmp_path}/failures"
        elif "/secrets/" in value:
            (file,) = tmp_path.glob("*/" + value.rsplit("/", 1)[1])
            flag = f"{name}={file}"
        flags.append(flag)
    with start_process("verifyop-server", *flags, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline().startswith("listening on")
        server.kill()
