"""The files of deploy/: their linters, and their flags on a real server."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

import convd
from harness import PATIENCE, ROOT, Code, certify, gain, refused, wait_until
from onnx_files import Net

DEPLOY = ROOT / "deploy"
TOKEN = "0123456789abcdef"
SECRETS = ["--set=tls.secretName=certificate", "--set=tokens.secretName=tokens"]


def helm(command, *flags):
    program = Path(os.environ["CONVD_DEPLOY_TOOLS"]) / "helm"
    return subprocess.run(
        [program, command, DEPLOY / "helm/convd", *flags], capture_output=True, text=True
    )


def test_the_chart_lints_and_demands_its_secrets():
    assert helm("lint", "--strict", *SECRETS).returncode == 0
    assert "tokens.secretName" in helm("template", SECRETS[0]).stderr
    assert "tls.secretName" in helm("template", SECRETS[1]).stderr
    version = (ROOT / "VERSION").read_text().strip()
    assert f'image: "convd:{version}"' in helm("template", *SECRETS).stdout


def test_the_autoscaler_reads_a_metric_that_the_rules_record():
    options = [*SECRETS, "--set=autoscaling.enabled=true", "--set=rest.enabled=true"]
    assert helm("lint", "--strict", *options).returncode == 0
    text = helm("template", *options).stdout
    (metric,) = re.findall(r"metric: \{name: (\w+)\}", text)
    assert f"record: {metric}\n" in (DEPLOY / "prometheus-rules.yaml").read_text()
    assert "averageValue: 20m" in text and "--rest-listen" in text
    # An upgrade would otherwise undo the autoscaler's work.
    assert " replicas:" not in text and " replicas:" in helm("template", *SECRETS).stdout


@pytest.mark.parametrize("source", ["chart", "image"])
def test_the_flags_make_a_guarded_server(start, tmp_path, source):
    if source == "chart":
        text = helm("template", *SECRETS, "--set=models.persistentVolumeClaim.claimName=m").stdout
    else:
        text = (DEPLOY / "Dockerfile").read_text().rpartition("CMD")[2]
    flags = re.findall(r'(?<!-)--[a-z][^\s"]+', text)
    assert "--require-gpu" in flags
    # The harness gives the addresses and the state folder, and there may be no GPU here.
    ours = ("--listen=", "--http-listen=", "--state-dir=", "--require-gpu", "--drain-delay=")
    flags = [f.replace("/etc/convd", str(tmp_path)) for f in flags if not f.startswith(ours)]
    for folder in ("tls", "tokens", "models"):
        (tmp_path / folder).mkdir()
    net = Net()
    onnx.save(net.model(net.Relu("input")), tmp_path / "models/net.onnx")
    cert, _ = certify(tmp_path / "tls", "tls")
    (tmp_path / "tokens/tokens").write_text(TOKEN)

    server = start(*flags)

    for probe in re.findall(r"httpGet: \{path: (\S+),", text):
        wait_until(lambda path=probe: server.http(path)[0] == 200)
    options = {"tls": convd.Tls(ca=cert), "timeout": PATIENCE}
    with convd.Client(server.address, **options) as stranger, refused(Code.UNAUTHENTICATED):
        stranger.models()
    with convd.Client(server.address, token=TOKEN, **options) as client:
        assert [model.name for model in client.models()] == (["net"] if source == "chart" else [])
        if source == "chart":
            with refused(Code.FAILED_PRECONDITION, "--read-only"):
                gain(client, 2, name="diverging")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="this machine has no systemd")
def test_the_unit_verifies(package, tmp_path):
    unit = tmp_path / "convd.service"
    unit.write_text((DEPLOY / "convd.service").read_text().replace("/opt/convd", str(package)))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and "convd.service" not in result.stderr, result.stderr
