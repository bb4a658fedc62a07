import errno

import pytest

from t7fast._base.space import require_space


def test_only_what_cannot_fit_is_refused(tmp_path):
    require_space(tmp_path, 1, "the output")
    with pytest.raises(OSError, match=r"the output needs at least .* TB, but only .* is free in") as caught:
        require_space(tmp_path, 2**62, "the output")
    assert caught.value.errno == errno.ENOSPC
