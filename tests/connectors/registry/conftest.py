import orjson
import pytest
from stream_ocsvm_connectors.registry import Decoder, RegistrySettings

from stream_ocsvm import InputError
from tests.connectors.registry.registries import Registry


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def decoder(registry):
    return Decoder(RegistrySettings(schema_registry_url=registry.url))


@pytest.fixture
def read(decoder):
    """Reads one message, whose record must come through JSON unchanged."""

    def read(data):
        [record] = decoder.records([data])
        if isinstance(record, InputError):
            raise record
        assert orjson.loads(orjson.dumps(record)) == record
        return record

    return read
