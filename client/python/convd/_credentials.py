"""TLS files and bearer tokens, as editors save them."""

import codecs
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import grpc

from convd._errors import invalid

Token = str | Callable[[], str] | None


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's public authorities are trusted.

    `cert` and `key` are the client's own, for a server that asks for them.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


def _read_pem(path: str | os.PathLike[str] | None) -> bytes | None:
    if not path:
        return None
    try:
        # A bundle that was joined from several files can have a byte order mark for each.
        pem = Path(path).read_bytes().replace(codecs.BOM_UTF8, b"")
    except OSError as error:
        raise invalid(f"tls names a file that cannot be read: {error}") from None
    if b"-----BEGIN " not in pem:
        raise invalid(f"tls names {path}, which is not a PEM file in ASCII or UTF-8")
    return pem


def channel_credentials(tls: Tls) -> grpc.ChannelCredentials:
    if not isinstance(tls, Tls):
        raise invalid(f"tls is {tls!r}, but must be a convd.Tls")
    if (tls.cert is None) != (tls.key is None):
        raise invalid("tls needs both cert and key, or neither")
    return grpc.ssl_channel_credentials(*map(_read_pem, (tls.ca, tls.key, tls.cert)))


def metadata(token: Token) -> list[tuple[str, str]]:
    """The headers of one call. The token may be the text of a file, with comment lines."""
    text = token() if callable(token) else token
    if text is None:
        return []
    if isinstance(text, str):
        uncommented = re.sub(r"(?m)^\s*#.*\n", "", text.removeprefix("\ufeff"))
        if re.fullmatch("[!-~]+", word := uncommented.strip()):
            return [("authorization", f"Bearer {word}")]
    raise invalid("token must be one word of ASCII characters")
