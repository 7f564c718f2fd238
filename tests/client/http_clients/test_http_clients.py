"""Tests the Kotlin client and the Swift client, from projects outside the checkout."""

import functools
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from connection_cases import ConnectionServers, select_cases
from servers import BUILD, ROOT

DIRECTORY = Path(__file__).parent
KOTLIN_PREFIX = ROOT / ".cache/kotlin"
FEATURES = {"kotlin": "http certificate", "swift": "http"}
MODEL_TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
chain (float[4, 6] x) => (float[4, 6] y) {
  [first] a = Tanh(x)
  [second] b = Neg(a)
  [faulty] c = Abs(b)
  [fourth] d = Tanh(c)
  [fifth] y = Neg(d)
}"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ConnectionServers(tmp_path_factory.mktemp("servers")) as connection_servers:
        yield connection_servers


@pytest.fixture(autouse=True)
def _isolate_environment(servers, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("VERIFYOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEST_URL", f"http://127.0.0.1:{servers.get_port('open', 'http')}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def kotlin(tmp_path_factory):
    """Returns a function that gives the command line of one of the tests' programs."""
    directory = tmp_path_factory.mktemp("kotlin")
    java_home = KOTLIN_PREFIX / "lib/jvm"
    # kotlinc finds its files in CONDA_PREFIX.
    environment = {**os.environ, "CONDA_PREFIX": KOTLIN_PREFIX, "JAVA_HOME": java_home}
    run = functools.partial(subprocess.run, env=environment, check=True)
    kotlinc = KOTLIN_PREFIX / "bin/kotlinc"
    library, tests = directory / "verifyop.jar", directory / "tests.jar"
    run([kotlinc, "-Werror", "-Xjdk-release=8", ROOT / "client/kotlin/src", "-d", library])
    classpath = f"{library}:{os.environ.get('JUNIT_CLASSPATH', '/usr/share/java/junit4.jar')}"
    run([kotlinc, "-cp", classpath, DIRECTORY / "kotlin", "-d", tests])
    classpath += f":{tests}:{KOTLIN_PREFIX}/libexec/kotlin/lib/kotlin-stdlib.jar"
    # The heap holds the 100 MB of tensors, but not a copy of them.
    java = [str(java_home / "bin/java"), "-Xmx170m", "-cp", classpath]
    return lambda name: [*java, "org.junit.runner.JUnitCore" if name == "tests" else f"{name}Kt"]


@pytest.fixture(scope="module")
def swift(tmp_path_factory, servers):
    """Returns a function that gives the command line of one of the tests' programs."""
    directory = tmp_path_factory.mktemp("swift")
    shutil.copytree(ROOT / "client/swift", directory / "verifyop")
    shutil.copytree(DIRECTORY / "swift", directory / "tests")
    subprocess.run(["swift", "build", "--build-tests"], cwd=directory / "tests", check=True)
    # URLSession on Linux trusts only the system's authorities, so the program gets others.
    script = 'mount --bind "$0" /etc/ssl/certs/ca-certificates.crt && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    command += [str(servers.directory / "trusted.pem"), "env", "-C", str(directory / "tests")]
    test_command = ["swift", "test", "--skip-build"]
    return lambda name: command + (test_command if name == "tests" else [f".build/debug/{name}"])


def run_program(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def test_kotlin_client_passes_under_junit(kotlin):
    process = run_program(*kotlin("tests"), "ClientTest")
    assert process.returncode == 0, process.stdout


def test_swift_client_passes_under_xctest(swift):
    process = run_program(*swift("tests"), "--filter", "PassingTests")
    assert process.returncode == 0, process.stdout
    output = run_program(*swift("tests"), "--filter", "FailingTests").stdout
    assert "with 2 failures" in output
    assert "onnx ConvTranspose: MISMATCH" in output and "strides" in output
    assert "url must start with http" in output


@pytest.mark.parametrize(
    ("client", "case"),
    [
        pytest.param(client, case, id=f"{client}-{case.name}")
        for client, features in FEATURES.items()
        for case in select_cases(features)
    ],
)
def test_connection_case(client, case, servers, request):
    probe = request.getfixturevalue(client)("ConnectionProbe")
    servers.assert_case_passes(
        case, FEATURES[client], lambda count: run_program(*probe, str(count)).stdout
    )


@pytest.fixture(params=FEATURES)
def run_with_backend(request, servers):
    """Returns a function that runs `verifyop ... --run` on a client, and parses its JSON lines."""
    backend = shlex.join(request.getfixturevalue(request.param)("ModelBackend"))
    flags = [
        "--run",
        backend,
        "--json",
        "--server",
        f"127.0.0.1:{servers.get_port('open', 'grpc')}",
    ]

    def run(*arguments):
        output = run_program(BUILD / "bin/verifyop", *arguments, *flags).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run


def test_model_backend_serves_a_sweep(run_with_backend):
    negation, relu = run_with_backend("sweep", "Neg", "Relu", "--cases", "3")[:2]
    assert (negation["passed"], relu["declined"]) == (3, 3)


def test_model_backend_serves_a_search(run_with_backend):
    onnx.save(onnx.parser.parse_model(MODEL_TEXT), "model.onnx")
    np.save("x.npy", np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6))
    (report,) = run_with_backend("model", "model.onnx", "--input", "x.npy")
    assert [failure["nodes"] for failure in report["failures"]] == [["faulty"]]
