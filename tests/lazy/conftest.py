import pytest

import t7fast


@pytest.fixture
def opened(tmp_path):
    def save_and_open(value, **options):
        t7fast.save(tmp_path / "value.t7", value)
        return t7fast.open(tmp_path / "value.t7", **options)

    return save_and_open
