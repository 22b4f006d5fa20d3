"""TLS, tokens, and who may connect."""

import contextlib
import os
import socket
from pathlib import Path

import numpy as np
import pytest

import convd as library
from convd.v1 import service_pb2 as api
from harness import (
    DEVICE,
    LARGE,
    PATIENCE,
    PIXELS,
    Code,
    certify,
    floats,
    gain,
    gain_layer,
    graph_of,
    open_stream,
    refused,
    run_request,
    tensor,
    wait_until,
)

ADMIN, RUNNER, LATER = (f"{role}-0123456789abcdef" for role in ("admin", "runner", "later"))


@pytest.fixture
def tokens(tmp_path):
    file = tmp_path / "tokens"
    # With the byte order mark and the line end that Windows editors write.
    file.write_text(f"{ADMIN}\n\n# For the web servers.\n{RUNNER} run\r\n", "utf-8-sig")
    return file


def connect(server, **options):
    return library.Client(server.address, timeout=PATIENCE, retries=0, **options)


def outcome(server, **options):
    with connect(server, **options) as client:
        try:
            client.models()
        except library.Error as error:
            return error.code
    return Code.OK


def test_tokens(start, tokens, convd):
    server = start("--token-file", tokens, "--verbose")
    for token in (None, "wrong", ADMIN[:-1], f"{ADMIN}0", "#"):
        assert outcome(server, token=token) == Code.UNAUTHENTICATED
    for method in ("Conv", "Run", "Explain", "DeleteModel", "ListDevices"):
        with refused(Code.UNAUTHENTICATED, "Bearer"):
            server.call(method, getattr(api, f"{method}Request")())
    with refused(Code.UNAUTHENTICATED, "Bearer"):
        next(server.call("RunChunked", iter([])))
    reflect = server.channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    with refused(Code.UNAUTHENTICATED):
        next(reflect(iter([b":\x00"]), timeout=PATIENCE))
    assert server.serving() and server.http("/readyz")[0] == 200

    with connect(server, token=ADMIN) as admin, connect(server, token=lambda: RUNNER) as runner:
        gain(admin, 2, name="double")
        np.testing.assert_array_equal(runner.model("double")(PIXELS), 2 * PIXELS)
        np.testing.assert_array_equal(runner.model("double")(LARGE), 2 * LARGE)
        for name in (None, "double"):
            with refused(Code.PERMISSION_DENIED, "only run"):
                gain(runner, 3, name=name)
        with refused(Code.PERMISSION_DENIED):
            runner.delete_model("double")
        engine = Path(f"/proc/{admin.devices()[0].engine_pid}")
    tune = ["tune", "absent", "1x1x2x2", "--server", server.address]
    assert "token" in convd(*tune).stderr
    assert "no model" in convd(*tune, "--token-file", tokens).stderr

    assert server.metric("convd_requests_total", code="PERMISSION_DENIED") == 3
    seen = [server.log, server.http("/metrics")[1]]
    seen += [(engine / name).read_text() for name in ("environ", "cmdline")]
    assert not [text for text in seen if "0123456789abcde" in text]
    assert str(tokens) not in map(os.readlink, (engine / "fd").iterdir())

    # A bad line shuts out its own token alone.
    tokens.write_text(f"{LATER}\n{RUNNER} rnu\n")
    wait_until(lambda: outcome(server, token=LATER) == Code.OK)
    assert outcome(server, token=ADMIN) == outcome(server, token=RUNNER) == Code.UNAUTHENTICATED
    wait_until(lambda: "line 2 of --token-file" in server.log)
    assert RUNNER not in server.log


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def test_a_run_token_neither_tunes_nor_plans_a_graph_of_its_own(start, tokens):
    server = start("--token-file", tokens)
    with connect(server, token=ADMIN) as admin, connect(server, token=RUNNER) as runner:
        tuning = run_request(gain(admin, 2, name="double"), PIXELS)
        tuning.options.tune = True
        own = api.ExplainRequest(graph=graph_of(gain_layer(3)), inputs=[tensor(PIXELS)])
        options = {"metadata": bearer(RUNNER), "timeout": PATIENCE}
        with refused(Code.PERMISSION_DENIED, "a graph of its own"):
            server.rpc("Explain")(own, **options)
        with refused(Code.PERMISSION_DENIED, "tune"):
            server.rpc("Run")(tuning, **options)
        with refused(Code.PERMISSION_DENIED, "tune"):
            next(server.rpc("RunStream")(iter([tuning]), **options))
        with refused(Code.PERMISSION_DENIED, "tune"):
            next(server.rpc("RunChunked")(iter([api.RunChunkedRequest(head=tuning)]), **options))
        assert runner.model("double").explain(PIXELS).algorithm
        assert runner.model("double").profile(PIXELS).device_us > 0
        assert admin.devices()[0].counters.tunings == 0
        assert server.rpc("Explain")(own, metadata=bearer(ADMIN), timeout=PATIENCE).nodes


def test_streams_end_with_their_token(start, tokens):
    tokens.write_text(f"{ADMIN}\n{RUNNER} run\n{LATER}\n")
    server = start("--token-file", tokens)
    with connect(server, token=ADMIN) as admin:
        request = run_request(gain(admin, 2), PIXELS)
    create = api.CreateModelRequest(name="late", graph=graph_of(gain_layer(3)))
    reflect = server.channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    list_services = b":\x00"
    with contextlib.ExitStack() as streams:

        def begin(method, message, token):
            return streams.enter_context(
                open_stream(server, method, message, metadata=bearer(token))
            )

        idle, _ = begin("RunStream", request, RUNNER)
        chunked, _ = begin("RunChunked", api.RunChunkedRequest(head=request), RUNNER)
        reflection, ask = begin(reflect, list_services, RUNNER)
        upload, _ = begin("CreateModel", create, ADMIN)
        kept, send = begin("RunStream", request, LATER)
        for call in (idle, reflection, kept):
            next(call)
        wait_until(lambda: server.metric("convd_queue_requests") == 2)

        tokens.write_text(f"{ADMIN} run\n{LATER}\n")

        for call in (idle, chunked):
            with refused(Code.UNAUTHENTICATED, "not valid"):
                next(call)
        with refused(Code.PERMISSION_DENIED):
            upload.result()
        ask(list_services)
        with refused(Code.CANCELLED):
            next(reflection)
        send(request)
        np.testing.assert_array_equal(floats(next(kept).outputs[0]), 2 * PIXELS)
        assert server.metric("convd_queue_requests") == server.metric("convd_named_models") == 0

        tokens.unlink()
        with refused(Code.UNAUTHENTICATED):
            next(kept)
    assert outcome(server, token=LATER) == Code.UNAUTHENTICATED
    wait_until(lambda: "cannot read" in server.log)
    tokens.write_text(f"{ADMIN} run\n{LATER}\n")
    wait_until(lambda: outcome(server, token=LATER) == Code.OK)


def test_dividers_are_not_tokens_and_the_commands_read_the_file_alike(start, tokens, convd):
    dividers = ["-" * 20, "-=" * 10, "=====production====="]
    lines = ["# Ours.", *dividers, "", f"  {ADMIN}\t", f"\ufeff{RUNNER} run"]
    tokens.write_text("\n".join(lines))
    server = start("--token-file", tokens)
    assert {outcome(server, token=line) for line in dividers} == {Code.UNAUTHENTICATED}
    assert outcome(server, token=ADMIN) == outcome(server, token=RUNNER) == Code.OK

    copy = tokens.with_name("copy")
    command = ["models", "--server", server.address, "--token-file", copy]
    for line_end in ("\n", "\r\n", "\r"):
        copy.write_bytes(line_end.join(lines).encode("utf-8-sig"))
        assert convd(*command).stdout.startswith("NAME")
    for content, words in [
        (b"# Only this.\n", "has no token"),
        (ADMIN.encode("utf-16"), "UTF-16"),
        (f"\n{ADMIN}\u00a0".encode(), "line 2"),
    ]:
        copy.write_bytes(content)
        assert words in convd(*command).stderr


def test_certificates_as_windows_editors_save_them(start, tmp_path, convd):
    (cert, key), (client_cert, client_key) = certify(tmp_path, "own"), certify(tmp_path, "friend")
    for file in (cert, key, client_cert, client_key):
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    # Joined, they have a byte order mark in the middle.
    (both := tmp_path / "both.crt").write_bytes(cert.read_bytes() + client_cert.read_bytes())
    server = start("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", both)
    remote = ["--tls-ca", both, "--tls-cert", client_cert, "--tls-key", client_key]
    assert convd("models", "--server", server.address, *remote).stdout.startswith("NAME")


def test_tls_and_its_rotation(start, tmp_path, tokens, convd):
    (cert, key), (next_cert, next_key) = certify(tmp_path, "first"), certify(tmp_path, "next")
    trusted, trusted_next = (tmp_path / "first.ca", tmp_path / "next.ca")
    trusted.write_bytes(cert.read_bytes())
    trusted_next.write_bytes(next_cert.read_bytes())
    server = start("--tls-cert", cert, "--tls-key", key, "--token-file", tokens)
    with connect(server, tls=library.Tls(ca=trusted), token=ADMIN) as client:
        model = gain(client, 2)
        assert outcome(server, tls=library.Tls(ca=trusted)) == Code.UNAUTHENTICATED
        for tls in (None, library.Tls(), library.Tls(ca=trusted_next)):
            assert outcome(server, tls=tls, token=ADMIN) == Code.UNAVAILABLE
        remote = ["--server", server.address, "--tls-ca", trusted, "--token-file", tokens]
        assert "no model" in convd("tune", "absent", "1x1x2x2", *remote).stderr

        next_cert.replace(cert)
        next_key.replace(key)
        wait_until(
            lambda: outcome(server, tls=library.Tls(ca=trusted_next), token=ADMIN) == Code.OK
        )
        np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_mutual_tls(start, tmp_path):
    own, friend, stranger = (certify(tmp_path, name) for name in ("own", "friend", "stranger"))
    server = start("--tls-cert", own[0], "--tls-key", own[1], "--tls-client-ca", friend[0])
    codes = [
        outcome(server, tls=library.Tls(ca=own[0], cert=cert, key=key))
        for cert, key in (friend, stranger, (None, None))
    ]
    assert codes == [Code.OK, Code.UNAVAILABLE, Code.UNAVAILABLE]


def test_bad_secrets_stop_the_start_and_are_not_shown(convd, tmp_path, state_dir):
    (cert, key), (_, other_key) = certify(tmp_path, "one"), certify(tmp_path, "other")
    (short := tmp_path / "short").write_text("hunter2\n")
    (empty := tmp_path / "empty").touch()
    (wide := tmp_path / "wide").write_text(cert.read_text(), "utf-16")
    (indented := tmp_path / "indented").write_text(f"{cert.read_text()}  {cert.read_text()}")
    for flags, words in [
        (["--token-file", short], "line 1"),
        (["--token-file", empty], "no token"),
        (["--token-file", wide], "UTF-16"),
        (["--tls-cert", wide, "--tls-key", key], "UTF-16"),
        (["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", indented], "only 1"),
        (["--tls-cert", cert], "--tls-key"),
        (["--tls-client-ca", cert], "--tls-cert"),
        (["--tls-cert", cert, "--tls-key", short], "PEM"),
        (["--tls-cert", empty, "--tls-key", key], "PEM"),
        (["--tls-cert", cert, "--tls-key", other_key], "not the key"),
    ]:
        result = convd("serve", "--listen=127.0.0.1:0", "--state-dir", state_dir, *flags)
        assert result.returncode != 0 and words in result.stderr, flags
        assert "hunter2" not in result.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", ""])
def test_beyond_loopback_needs_both_encryption_and_authentication(convd, tmp_path, tokens, host):
    cert, key = certify(tmp_path, "server")
    tls, token = ["--tls-cert", cert, "--tls-key", key], ["--token-file", tokens]
    # The state folder is unusable, so that nothing listens even if the guard is gone.
    command = ["serve", f"--listen={host}:0", "--http-listen=off", "--state-dir", tokens]
    for flags in ([], tls, token):
        assert "--insecure" in convd(*command, *flags).stderr
    for flags in (["--insecure"], [*tls, *token], [*tls, "--tls-client-ca", cert]):
        assert "choose another --state-dir" in convd(*command, *flags).stderr


def test_a_unix_socket_is_its_owners_alone(start, convd, tmp_path, state_dir):
    path = tmp_path / "a %41"
    server = start(listen=f"unix:{path}")
    np.testing.assert_array_equal(gain(server.client, 2)(PIXELS), 2 * PIXELS)
    assert path.is_socket() and path.stat().st_mode & 0o077 == 0
    flags = ["--http-listen=off", "--state-dir", state_dir, "--device", DEVICE]
    assert "another server" in convd("serve", f"--listen=unix:{path}", *flags).stderr
    assert server.serving()


def test_connections_are_bounded_in_number_and_in_age(start):
    server = start("--max-connections=1", "--max-connection-age=0.5")
    address = ("127.0.0.1", int(server.address.rpartition(":")[2]))
    hello = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    with socket.create_connection(address, PATIENCE) as first:
        first.sendall(hello)
        said = first.recv(4096)
        with socket.create_connection(address, PATIENCE) as second:
            assert second.recv(4096) == b""
        while b"max_age" not in said:  # The reason of a GOAWAY.
            more = first.recv(4096)
            assert more
            said += more
