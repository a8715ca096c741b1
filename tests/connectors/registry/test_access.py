import base64
import ssl
from urllib.parse import quote

import pytest
import trustme
from pydantic import ValidationError
from stream_ocsvm_connectors.registry import Decoder, RegistrySettings, RegistryUnavailable

from stream_ocsvm import SettingsError
from tests.connectors.registry.registries import Registry, avro_record

PASSWORD, RECORD = "s3crét/@,:", {"cpu": 1.5}
BASIC = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


def settings_of(**given):
    return RegistrySettings(**{f"schema_registry_{name}": value for name, value in given.items()})


def can_read(registry, broker=None, **given):
    message = registry.avro(avro_record(cpu="double"))(RECORD)
    return Decoder(settings_of(**{"url": registry.url} | given), broker).records([message]) == [RECORD]


def with_credentials(url):
    return url.replace("//", f"//ada:{quote(PASSWORD, safe='')}@")


def test_credentials_come_from_settings_a_file_or_the_url(registry, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\r\n", encoding="utf-8")
    registry.authorization = BASIC
    assert can_read(registry, username="ada", password=PASSWORD)
    assert can_read(registry, username="ada", password_file=tmp_path / "password")
    assert can_read(registry, url=with_credentials(registry.url))
    registry.authorization = "Bearer abc.def"
    assert can_read(registry, token="abc.def")


def test_refused_credentials_are_not_repeated(registry, caplog):
    caplog.set_level("DEBUG")
    registry.authorization, url = "Basic other", with_credentials(registry.url)
    with pytest.raises(RegistryUnavailable, match=f"at {registry.url} refused access") as refusal:
        can_read(registry, url=url)
    shown = f"{refusal.value} {caplog.text} {settings_of(url=url)!r}"
    assert "s3cr" not in shown
    assert BASIC.split()[1] not in shown
    assert PASSWORD in settings_of(url=url).registry_secrets()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"url": "registry:8081"}, "https://host:port"),
        ({"url": "https://ada:s3cr/et@registry"}, "percent-encode"),
        ({"url": "https://ada:1/s3cret@registry"}, "percent-encode"),
        ({"username": "ada", "password": "s3cret"}, "needs schema_registry_url"),
        ({"url": "https://registry", "password": "s3cret"}, "go together"),
        ({"url": "https://registry", "token": "s3cret\nmore"}, "one line"),
        ({"url": "https://registry", "token": "s3cret", "token_file": __file__}, "keep one"),
        ({"url": "http://registry", "ssl_cafile": __file__}, "TLS is off"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        settings_of(**given)
    assert "s3cr" not in str(refusal.value)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("daemon").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    return authority


def serving(authority, name):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.configure_trust(tls)
    return tls


def test_mutual_tls_uses_its_own_files_or_the_brokers(authority, tmp_path):
    tls, files = (
        serving(authority, "127.0.0.1"),
        {"ssl_cafile": tmp_path / "ca.pem", "ssl_certfile": tmp_path / "client.pem"},
    )
    tls.verify_mode = ssl.CERT_REQUIRED
    with Registry(tls) as registry:
        assert can_read(registry, **files)
        assert can_read(registry, broker=files)
        with pytest.raises(RegistryUnavailable, match="schema_registry_ssl_cafile"):
            can_read(registry)
        with pytest.raises(RegistryUnavailable):
            can_read(registry, ssl_cafile=files["ssl_cafile"])
        for name in files:
            with pytest.raises(SettingsError, match=f"schema_registry_{name}"):
                can_read(registry, **{name: __file__})


def test_the_host_name_is_checked_unless_that_is_turned_off(authority, tmp_path):
    with Registry(serving(authority, "another.test")) as registry:
        with pytest.raises(RegistryUnavailable, match="mismatch"):
            can_read(registry, ssl_cafile=tmp_path / "ca.pem")
        assert can_read(registry, ssl_cafile=tmp_path / "ca.pem", ssl_check_hostname=False)
