import pytest
from curves.simulated import truth

import foilscope as fs


@pytest.fixture(scope="session")
def quiz():
    """A simulated test of 20 items, some of them left blank, for 1,200 people."""
    responses, _ = truth("guessing", 7, n_items=20).draw(1_200, 7)
    responses.codes[::17, ::3] = -1
    return responses


@pytest.fixture(scope="session", params=["marginal", "cycle", "nominal"])
def fitted(request, quiz):
    return fs.fit_curves(quiz, request.param)


@pytest.fixture(scope="session")
def swesat(shared):
    folder = shared / "data" / "swesat13b"
    return fs.read(folder / "responses.csv", key=folder / "key.csv")
