import pytest

import foilscope as fs


@pytest.fixture(scope="session")
def truth():
    return fs.simulate.planted(900, seed=3, n_misconceptions=4, sizes=(4, 6))


@pytest.fixture(scope="session")
def found(truth):
    return fs.find_misconceptions(truth.responses)


@pytest.fixture(scope="session")
def option_sets():
    def by_name(found):
        groups = found.options.groupby("misconception", sort=False)
        return {name: frozenset(zip(rows["item"], rows["option"], strict=True)) for name, rows in groups}

    return by_name


@pytest.fixture(scope="session")
def course():
    return fs.simulate.planted_course(500, seed=1, n_misconceptions=2, sizes=(5, 6), n_courses=8, absent=0.15)


@pytest.fixture(scope="session")
def course_found(course):
    known = {"changed": sorted(course.sets[0]), "steady": sorted(course.sets[1])}
    return fs.find_misconceptions(course.responses, known=known)
