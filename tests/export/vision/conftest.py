import pytest


@pytest.fixture
def files(photo):
    return [photo(seed, size, "JPEG") for seed, size in enumerate([(50, 70), (83, 70), (141, 60)])]


@pytest.fixture
def labels(tmp_path):
    (path := tmp_path / "labels.txt").write_text("".join(f"LABEL_{n}\n" for n in range(10)))
    return path
