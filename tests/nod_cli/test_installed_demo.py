import pytest

from tests.e2e.test_demo import ask_approve_and_get_the_answer


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_demo_works_from_an_installed_copy(installed_nod):
    ask_approve_and_get_the_answer(installed_nod)
