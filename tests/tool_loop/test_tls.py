"""Real TLS on loopback. The gateway is its own process, since aiohttp reads SSL_CERT_FILE once, on import."""

import ssl
from datetime import UTC, datetime, timedelta

import openai
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from starlette.responses import Response

from tests.support.gateway import Gateway
from tests.support.mcp_servers import PNG, PNG_BASE64, McpServer
from tests.support.talk import VISION_MODEL, say
from tests.tool_loop.shorthand import calling, outputs, server


class Authority:
    def __init__(self, name):
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        self.pem = self._sign(self._name, self._key, x509.BasicConstraints(True, None), signs_certificates)

    def server_context(self, host, folder):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string("CN=server")
        certificate = self._sign(subject, key, x509.SubjectAlternativeName([x509.DNSName(host)]))
        path = folder / "server.pem"
        path.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context

    def _sign(self, subject, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        identifiers = (  # Python 3.13 and later require them
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)


TRUSTED, UNKNOWN = Authority("Trusted"), Authority("Unknown")


@pytest.fixture
def client(shared_gateways, new_database, sarvam, tmp_path):
    if "tls" not in shared_gateways:
        (tmp_path / "authority.pem").write_bytes(TRUSTED.pem)
        settings = {"SSL_CERT_FILE": tmp_path / "authority.pem", "SMRITI_ALLOWED_HOSTS": "localhost,127.0.0.1"}
        shared_gateways["tls"] = Gateway(tmp_path, new_database("sqlite"), sarvam, **settings).start()
    with shared_gateways["tls"].client(_strict_response_validation=False) as client:
        yield client


def look_at(client, url):
    return say(client, [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}], model=VISION_MODEL)


def test_mcp_and_images_work_over_tls_under_the_name_in_the_url(client, sarvam, tmp_path):
    names = set()
    context = TRUSTED.server_context("localhost", tmp_path)
    context.sni_callback = lambda connection, name, context: names.add(name)
    with McpServer(tls=context) as mcp:
        origin = f"https://localhost:{mcp.port}"
        for transport in ("mcp", "sse"):
            sarvam.script(calling("a__echo", text=transport))
            say(client, "Go", tools=[server(mcp, type=transport, server_url=f"{origin}/{transport}")])
            assert outputs(sarvam.calls[-1]) == [transport]

        mcp.intercept = Response(PNG)
        look_at(client, f"{origin}/dot.png")

    assert sarvam.calls[-1].body["input"][0]["content"][0]["image_url"].endswith(PNG_BASE64)
    assert names == {"localhost"}


@pytest.mark.parametrize(
    ("authority", "certified", "asked"),
    [(TRUSTED, "other.test", "localhost"), (TRUSTED, "localhost", "127.0.0.1"), (UNKNOWN, "localhost", "localhost")],
    ids=["another name", "an address for a name", "an unknown authority"],
)
def test_a_wrong_certificate_gets_no_request(client, tmp_path, authority, certified, asked):
    with McpServer(tls=authority.server_context(certified, tmp_path)) as mcp:
        origin = f"https://{asked}:{mcp.port}"
        for transport in ("mcp", "sse"):
            with pytest.raises(openai.APIStatusError, match=r"424.*certificate could not be verified"):
                say(client, "Go", tools=[server(mcp, type=transport, server_url=f"{origin}/{transport}")])
        with pytest.raises(openai.BadRequestError, match="certificate could not be verified"):
            look_at(client, f"{origin}/dot.png")

    assert mcp.requests == []
