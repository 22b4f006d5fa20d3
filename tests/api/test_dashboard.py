"""The dashboard and the rules of deploy/, in a real Prometheus that scrapes a loaded server."""

import contextlib
import http.client
import json
import math
import re
import socket
import subprocess
from urllib.parse import urlencode

from harness import PATIENCE, PIXELS, ROOT, wait_until
from repositories import REST, json_input, peer_path, reload, rest, write, write_gain

DASHBOARD = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
VARIABLES = {"$__rate_interval": "1m", "$model": ".*", "$instance": ".*"}


@contextlib.contextmanager
def prometheus(folder, target):
    """Gives a function that asks its API, and gives None while there is no answer."""
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ROOT / "deploy/prometheus-rules.yaml")],
        "scrape_configs": [{"job_name": "convd", "static_configs": [{"targets": [target]}]}],
    }
    write(folder, {"prometheus.yml": json.dumps(config)})
    # It does not say which port it took. One that is bound here goes to nobody else, and
    # SO_REUSEADDR lets Prometheus listen on it all the same.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"

        def ask(path, **query):
            assert process.poll() is None
            link = http.client.HTTPConnection(address, timeout=PATIENCE)
            with contextlib.closing(link), contextlib.suppress(ConnectionError):
                link.request("GET", f"/api/v1/{path}?{urlencode(query)}")
                reply = link.getresponse()
                assert reply.status in (200, 503), reply.read()
                return json.load(reply)["data"] if reply.status == 200 else None

        command = [peer_path("prometheus"), f"--web.listen-address={address}"]
        with subprocess.Popen(command, cwd=folder) as process:
            try:
                yield ask
            finally:
                process.kill()


def test_every_query_returns_data(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST)
    write(folder, {"gain/2/model.onnx": "no model"})
    reload(server)

    with prometheus(tmp_path, server.http_url.removeprefix("http://")) as ask:

        def has_data(query):
            for x, status in [(PIXELS, 200), (PIXELS[0], 400)]:
                assert (
                    rest(server, "/v2/models/gain/infer", {"inputs": [json_input(x)]})[0] == status
                )
            series = ask("query", query=query)["result"]
            return any(math.isfinite(float(one["value"][1])) for one in series)

        wait_until(lambda: (ask("rules") or {}).get("groups"))
        rules = ask("rules")["groups"][0]["rules"]
        # An alert's query has data only while it fires, so this asks for what it compares.
        queries = [re.sub(r" [<>] [\d.]+$", "", rule["query"]) for rule in rules]
        queries += [rule["name"] for rule in rules if rule["type"] == "recording"]
        queries += [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
        for variable in DASHBOARD["templating"]["list"][1:]:
            queries.append('{}{{{}!=""}}'.format(*re.findall(r"\w+", variable["query"])[1:]))
        assert len(queries) > 25
        for query in queries:
            for name, value in VARIABLES.items():
                query = query.replace(name, value)
            print(query)
            wait_until(lambda query=query: has_data(query))

        for alert in ("ConvdModelFailedToLoad", "ConvdModelErrors"):
            wait_until(lambda a=alert: has_data(f'ALERTS{{alertname="{a}", model="gain"}}'))
