import logging

import pytest


@pytest.fixture(autouse=True)
def no_unexpected_error(caplog):
    caplog.set_level(logging.DEBUG, "mfnb")
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "mfnb"], caplog.text
