import pytest
from support.cached_files import KINDS, CachedFile

from t7fast._cache import work
from t7fast._unpack import archives


@pytest.fixture(params=KINDS)
def file(request, tmp_path):
    return CachedFile(request.param, tmp_path)


@pytest.fixture
def gzipped(tmp_path):
    return CachedFile("gzip", tmp_path)


@pytest.fixture
def builds(monkeypatch):
    """The kinds of work that go as far as trying to write an entry."""
    kinds, draft = [], work.Work.draft
    monkeypatch.setattr(work.Work, "draft", lambda self, size: kinds.append(self._kind) or draft(self, size))
    monkeypatch.setattr(archives, "_recent", archives.KeptArchives(0, 0))
    return kinds
